"""Errors meant for people. Each message names the cause and the fix."""


class FoundryError(Exception):
    """Something went wrong that is not a fault in Foundry, so it is shown without a traceback."""


class UsageError(FoundryError):
    """Bad usage or configuration. Nothing was started."""


class LogError(FoundryError):
    """The event log, or one run in it, cannot be read or written."""


class GitError(FoundryError):
    """A git command failed where it had no reason to."""
