"""Reading other tools' files, where anything missing, broken or of the wrong shape counts as empty."""

import json
import os
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path
from typing import Any

VENDORED = frozenset({"node_modules", "third_party", "third-party", "vendor", "vendored", "_vendor", "venv"})
_LARGEST = 1_000_000


def read_text(path: Path, *, whole: bool = False) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(-1 if whole else _LARGEST)
    except OSError:
        return ""


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except ValueError:
        return {}


def read_json(path: Path) -> dict[str, Any]:
    try:
        return table(json.loads(read_text(path)))
    except ValueError:
        return {}


def read_yaml(path: Path) -> dict[str, Any]:
    if not (text := read_text(path)):
        return {}
    import yaml  # Slow to import, and few projects have such a file.

    try:
        return table(yaml.safe_load(text))
    except yaml.YAMLError:
        return {}


def table(value: object, *keys: str) -> dict[str, Any]:
    """The table that `keys` lead to."""
    for key in keys:
        value = table(value).get(key)
    return value if isinstance(value, dict) else {}


def strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def has_lock(root: Path, lock: Path) -> bool:
    """A lock file that git ignores will not be in a worktree, so it does not count."""
    ignored = False
    for folder in reversed(lock.relative_to(root).parents):
        spellings = (lock.name, str(lock.relative_to(root / folder)), f"/{lock.relative_to(root / folder)}")
        for line in read_text(root / folder / ".gitignore").splitlines():
            pattern = line.strip().removeprefix("!").removeprefix("**/")
            if any(fnmatchcase(spelling, pattern) for spelling in spellings):
                ignored = not line.startswith("!")
    return not ignored and bool(read_text(lock))


def files_below(folder: Path, *patterns: str) -> Iterator[Path]:
    """The files with such a name at any depth, outside hidden folders and other people's code."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in VENDORED]
        yield from (Path(parent, name) for name in files if any(fnmatchcase(name, p) for p in patterns))


def is_member(workspace: dict[str, Any], root: Path, folder: Path) -> bool:
    """Whether the `members` and `exclude` of a Cargo or uv workspace in `root` take in `folder`."""

    def lists(key: str, path: Path) -> bool:
        return any((root / path).match(f"{escape(str(root))}/{glob}") for glob in strings(workspace.get(key)))

    path = folder.relative_to(root)
    return lists("members", path) and not any(lists("exclude", part) for part in (path, *path.parents[:-1]))
