"""New files that a tool probably left behind. People commit these too, so they are named, not left out."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from foundry.events.values import Change

_MANIFEST_OF_LOCK = {
    **dict.fromkeys(("package-lock.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock"), "package.json"),
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock"), "pyproject.toml"),
    "Pipfile.lock": "Pipfile",
    "Cargo.lock": "Cargo.toml",
}


def byproducts(changes: Iterable[Change]) -> list[str]:
    """The first lock files of projects that did without one."""
    added = {PurePosixPath(change.path) for change in changes if change.kind == "added"}
    locks = (path for path in added if path.name in _MANIFEST_OF_LOCK)
    return sorted(str(lock) for lock in locks if lock.with_name(_MANIFEST_OF_LOCK[lock.name]) not in added)
