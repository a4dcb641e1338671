"""Errors meant for people. Each message names the cause and the fix."""

from foundry.text import encodable


class FoundryError(Exception):
    """Something went wrong that is not a fault in Foundry, so it is shown without a traceback."""


class UsageError(FoundryError):
    """Bad usage or configuration. Nothing was started."""


class RefusedRepository(UsageError):
    """There is a repository, and git will not work in it."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix

    def __str__(self) -> str:
        return f"{self.cause}\n{self.fix}"


class LogError(FoundryError):
    """The event log, or one run in it, cannot be read or written."""


class GitError(FoundryError):
    """A git command failed where it had no reason to."""


def describe(error: BaseException) -> str:
    """An error as encodable text. One that nobody expected also says where it came from."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = str(error)
    if not isinstance(error, FoundryError | OSError):
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        place = f" at {trace.tb_frame.f_globals.get('__name__')}:{trace.tb_lineno}" if trace else ""
        text = f"a fault in Foundry{place}: {type(error).__name__}: {text}"
    return encodable(text)
