"""Reading other tools' files, where anything missing, broken or of the wrong shape counts as empty."""

import json
import tomllib
from pathlib import Path
from typing import Any

_LARGEST = 1_000_000


def read_text(path: Path) -> str:
    try:
        if not path.is_file():
            return ""
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LARGEST)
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


def table(value: object, *keys: str) -> dict[str, Any]:
    """The table that `keys` lead to."""
    for key in keys:
        value = table(value).get(key)
    return value if isinstance(value, dict) else {}


def strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def has_lock(folder: Path, name: str) -> bool:
    """A lock file that git ignores will not be in a worktree, so it does not count."""
    ignored = {line.strip().removeprefix("/") for line in read_text(folder / ".gitignore").splitlines()}
    return name not in ignored and bool(read_text(folder / name))
