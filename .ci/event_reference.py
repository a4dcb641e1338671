"""Rewrites the end of docs/reference/events.md from the structs: python .ci/event_reference.py"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import inspect as types

from foundry.events.record import AnyEvent
from foundry.events.values import Addressed

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "events.md"
MARK = "<!-- The rest is written by .ci/event_reference.py. -->\n"
_SIMPLE = {
    types.StrType: "string",
    types.IntType: "integer",
    types.FloatType: "number",
    types.BoolType: "boolean",
    types.NoneType: "null",
    types.AnyType: "any",
}


def page() -> str:
    values: list[types.StructType] = []
    lines = ["", "## Events"]
    for event in types.multi_type_info(get_args(AnyEvent)):
        lines += _section(event, str(event.tag), values)
    lines += ["", "## Values"]
    for value in values:  # Describing one may add more.
        lines += _section(value, value.cls.__name__, values)
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


def _section(struct: types.StructType, title: str, values: list[types.StructType]) -> Iterator[str]:
    yield from ("", f"### {title}")
    if struct.cls.__doc__:
        yield from ("", inspect.cleandoc(struct.cls.__doc__))
    # The page says once that every event has these.
    fields = [field for field in struct.fields if field.name not in Addressed.__struct_fields__]
    if fields:
        yield ""
    if struct.tag_field not in (None, "type"):
        yield f'- `{struct.tag_field}`: `"{struct.tag}"`'
    for field in fields:
        yield f"- `{field.encode_name}`: {_name(field.type, values)}{_default(field)}"


def _default(field: types.Field) -> str:
    if field.required:
        return ""
    default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    if isinstance(default, msgspec.Struct):
        return " (default: its own defaults)"
    return f" (default `{msgspec.json.encode(default).decode()}`)"


def _name(kind: types.Type, values: list[types.StructType]) -> str:
    match kind:
        case types.StructType():
            if all(kind.cls is not known.cls for known in values):
                values.append(kind)
            return f"[{kind.cls.__name__}](#{kind.cls.__name__.lower()})"
        case types.UnionType():
            return " or ".join(_name(each, values) for each in kind.types)
        case types.LiteralType():
            return " or ".join(f'`"{each}"`' for each in kind.values)
        case types.CollectionType():
            return f"array of {_name(kind.item_type, values)}"
        case types.DictType():
            return f"object of {_name(kind.value_type, values)}"
    return _SIMPLE[type(kind)]


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
