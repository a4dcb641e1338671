"""The tables of `foundry catalog`."""

from collections.abc import Mapping, Sequence
from typing import Any

from foundry.views.listing import table

_NO_MODELS = "No file names a model, so each harness uses its own. Choose one with `model` or --model."


def show_catalog(lists: Mapping[str, Sequence[Any]]) -> str:
    return "\n\n".join(_table(kind, items) for kind, items in lists.items())


def _table(kind: str, items: Sequence[Any]) -> str:
    if kind == "models" and not items:
        return _NO_MODELS
    columns = ("source", "harness", "description") if kind == "models" else ("source", "description")
    header = [title.upper() for title in (kind, *columns)]
    rows = [[item.name, *(getattr(item, column) or "" for column in columns)] for item in items]
    return table(header, rows, whole=header[:1])
