"""Validation of TOML files, with errors that name the file and the key."""

import difflib
import re
import reprlib
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from foundry.errors import UsageError
from foundry.events.values import Command

_NAMES_SHOWN = 24
_brief = reprlib.Repr()
_brief.maxstring = 100
quoted = _brief.repr

MAX_FILE_BYTES = 1024 * 1024

Table = TypeVar("Table", bound=msgspec.Struct)

_TOML_WORDS = {"object": "table", "array": "list", "str": "string", "int": "integer", "float": "number"}

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|[smhdw]) ?"


@dataclass(frozen=True)
class Where:
    """A file, or a flag, and the key inside it. `where / "key"` goes one level down."""

    file: str = ""
    key: str = ""

    def __truediv__(self, key: str) -> "Where":
        return Where(self.file, f"{self.key}.{key}" if self.key else key)

    def mistake(self, problem: str) -> UsageError:
        return UsageError(": ".join(part for part in (self.file, self.key, problem) if part))

    def unknown(self, what: str, name: str, valid: Iterable[str], advice: str = "") -> UsageError:
        names = sorted(valid)
        sentences = [f"unknown {what} {quoted(name)}."]
        if nearest := difflib.get_close_matches(name[:100].lower(), names, n=1, cutoff=0.5):
            sentences.append(f"Did you mean {nearest[0]!r}?")
        elif names:
            more = ", ..." if len(names) > _NAMES_SHOWN else ""
            sentences.append(f"Choose from: {', '.join(names[:_NAMES_SHOWN])}{more}.")
        return self.mistake(" ".join([*sentences, advice]).rstrip())


def read_file(path: Path, schema: type[Table]) -> Table:
    where = Where(str(path))
    try:
        # Opening a named pipe would block.
        if not path.is_file():
            raise where.mistake("is not a regular file, or a link to one.")
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise where.mistake("is larger than 1 MB, the limit for a configuration file.")
        table = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise where.mistake(f"cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise where.mistake("is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise where.mistake(f"is not valid TOML: {error}.") from None
    except RecursionError:
        raise where.mistake("is nested too deeply.") from None
    return read_table(table, schema, where)


def read_table(table: object, schema: type[Table], where: Where) -> Table:
    """Converts key by key, since msgspec alone stops short of the key's name and the nearest valid one."""
    if not isinstance(table, dict):
        raise where.mistake(f"expected a table, got {quoted(table)}.")
    fields = {field.name: field for field in msgspec.structs.fields(schema)}
    for key in table:
        if key not in fields:
            raise where.unknown("key", key, fields)
    for field in fields.values():
        if field.required and field.name not in table:
            raise where.mistake(f"the key {field.name!r} is required.")
    return schema(**{key: read_value(value, fields[key].type, where / key) for key, value in table.items()})


def read_value(value: object, hint: Any, where: Where) -> Any:
    try:
        return msgspec.convert(value, hint)
    except msgspec.ValidationError as error:
        if choices := list(_choices(hint)):
            raise where.unknown("value", str(value), choices) from None
        problem = str(error).replace(" | null", "").partition(" - at ")[0].replace("`", "")
        problem = re.sub(r"\w+", lambda word: _TOML_WORDS.get(word[0], word[0]), problem)
        raise where.mistake(f"{problem.lower()} (found {quoted(value)}).") from None


def _choices(hint: Any) -> Iterator[str]:
    for member in (hint, *get_args(hint)):
        if get_origin(member) is Literal:
            yield from get_args(member)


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
