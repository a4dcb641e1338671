"""What runs can use, and where each thing is defined. Nothing is executed to find out."""

import contextlib
import inspect
from collections.abc import Iterable
from pathlib import Path

from foundry.config.catalog import Catalog, load_catalog
from foundry.errors import UsageError
from foundry.events.values import Value
from foundry.workspace.gates import BUILTIN_GATES
from foundry.workspace.repository import Repository


class Item(Value, frozen=True):
    name: str
    source: str
    description: str


def list_catalog(path: Path, kinds: Iterable[str]) -> dict[str, list[Item]]:
    """Outside a repository, there are still the builtins and the user's own."""
    checkout = None
    with contextlib.suppress(UsageError):
        checkout = Repository.discover(path).checkout
    catalog = load_catalog(checkout)
    return {kind: _items(catalog, kind) for kind in kinds}


def _items(catalog: Catalog, kind: str) -> list[Item]:
    if kind in ("agents", "pipelines"):
        entries = catalog.entries("agents" if kind == "agents" else "pipelines")
        return [Item(entry.name, entry.source, entry.description) for entry in entries]
    if kind == "gates":
        gates = {
            name: (inspect.getdoc(gate) or "").partition("\n")[0] for name, gate in BUILTIN_GATES.items()
        }
        gates["command_passes"] = "The command in `run` exits with 0."
        return [Item(name, "builtin", description) for name, description in sorted(gates.items())]
    return [
        Item(catalog.models.get(name, "(its default)"), "builtin", f"on {name}") for name in catalog.harnesses
    ]
