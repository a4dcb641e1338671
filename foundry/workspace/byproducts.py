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
# Source packages are called `coverage` too, so the folder must hold one of these.
_COVERAGE_REPORTS = {"sorter.js", "lcov.info", "coverage-final.json", "cobertura-coverage.xml", "clover.xml"}


def byproducts(changes: Iterable[Change]) -> list[str]:
    """Coverage report folders, and first lock files of projects that did without one."""
    added = {PurePosixPath(change.path) for change in changes if change.kind == "added"}
    found = set()
    for path in added:
        if (manifest := _MANIFEST_OF_LOCK.get(path.name)) and path.with_name(manifest) not in added:
            found.add(str(path))
        elif path.name in _COVERAGE_REPORTS:
            found.update(f"{folder}/" for folder in path.parents if folder.name == "coverage")
    return sorted(found)
