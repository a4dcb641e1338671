"""From a TOML file to checked tables."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from foundry.config.mistakes import Where, quoted

MAX_FILE_BYTES = 1024 * 1024

Table = TypeVar("Table", bound=msgspec.Struct)

_TOML_WORDS = {"object": "table", "array": "list", "str": "string", "int": "integer", "float": "number"}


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
