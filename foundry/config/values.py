"""Checks of values that their type alone does not settle: durations, commands and path patterns."""

import re

from foundry.config.mistakes import Where, quoted
from foundry.events.values import Command

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|[smhdw]) ?"


def parse_duration(value: str | float, where: Where) -> float:
    """Seconds. A unit is required: 30 could as well mean days, as in `retention`, as seconds."""
    if not isinstance(value, str) or not re.fullmatch(f"(?:{_PART})+", value.strip()):
        raise where.mistake(
            f'{quoted(value)} is not a duration. Write a number and a unit, as in "90s", "1h30m" or "30d".'
        )
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_PART, value))


def parse_timeout(value: str | float, where: Where) -> float:
    if seconds := parse_duration(value, where):
        return seconds
    raise where.mistake("a timeout must be longer than zero.")


def is_blank(command: Command) -> bool:
    return not "".join(command).strip()


def check_command(command: Command, where: Where) -> Command:
    # The shell runs an empty string with success, which would make a check that cannot fail.
    if is_blank(command if isinstance(command, str) else command[:1]):
        raise where.mistake("the command is empty.")
    if "\0" in "".join(command):
        raise where.mistake("a command cannot hold a NUL character.")
    return command


def check_patterns(patterns: tuple[str, ...], where: Where) -> None:
    """Also refuses patterns that git accepts but that match nothing, since they would protect nothing."""
    from pathspec import GitIgnoreSpec  # Slow to import, and most runs have no pattern to check.

    for pattern in patterns:
        if {".", ".."} & set(pattern.removeprefix("!").split("/")):
            raise where.mistake(
                f"{quoted(pattern)} matches nothing. Write it from the repository's root, "
                'without "." or "..", as in "/src/".'
            )
        try:
            usable = any(each.include is not None for each in GitIgnoreSpec.from_lines([pattern]).patterns)
        except (ValueError, re.error):
            usable = False
        if not usable or "\n" in pattern:
            raise where.mistake(f'{quoted(pattern)} is not a gitignore pattern, such as "src/" or "*.md".')
