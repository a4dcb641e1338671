"""Starter files for a person to edit. None is ever overwritten."""

import json
from pathlib import Path
from typing import get_args

from foundry.config.catalog import BUILTINS, CONFIG_FILE, Kind, find_entries, load_catalog
from foundry.config.detect import detect_project
from foundry.config.harnesses import BUILTIN_HARNESSES, locate
from foundry.config.packages import PROJECT_FOLDER
from foundry.config.validation import Where
from foundry.errors import UsageError
from foundry.events.values import Command

_CONFIG = """\
# Every key is optional. `foundry doctor` checks this file.

# The agent program: {harnesses}.
{harness}

# Runs in each new worktree, before any agent. "" runs nothing.
{setup}

# merge = "ask"          # ask (wait for `foundry merge`), auto or never
# autonomy = "medium"    # how much agents may do without asking: low, medium or high
# protected = ["ci/"]    # gitignore patterns that no agent may change
# copy = [".env"]        # ignored files that each worktree needs
# writable = ["~/data"]  # paths outside the worktree that the sandbox opens

[commands]
# A string runs in sh; a list is argv. Pipelines with a test phase need `test`.
{test}
"""


def write_config(checkout: Path, package: str = "") -> Path | None:
    """Returns the new file, or None if there is one already."""
    path = checkout / package / PROJECT_FOLDER / CONFIG_FILE
    if path.exists() or path.is_symlink():
        return None
    project = detect_project(checkout, package=package, from_package=True)
    harness = load_catalog(checkout).harness
    # A harness from the user's own configuration would be unknown to the rest of their team.
    is_builtin = harness.name in BUILTIN_HARNESSES
    # In a package, the line would override whatever the top of the repository chooses later.
    name = harness.name if is_builtin and not package and locate(harness, checkout) else None
    text = _CONFIG.format(
        harnesses=", ".join(BUILTIN_HARNESSES),
        harness=_line("harness", name, harness.name if is_builtin else "droid"),
        setup=_line("setup", project.setup, "make install"),
        test=_line("test", project.test, "make test"),
    )
    return path if _create(path, text.encode()) else None


def copy_builtin(checkout: Path, name: str) -> Path:
    """`name` is that of an agent or pipeline. Where it is both, "agents/NAME" or "pipelines/NAME" decides."""
    builtins = [
        entry for kind in get_args(Kind) for entry in find_entries(kind, {"builtin": BUILTINS}).values()
    ]
    matches = [entry for entry in builtins if name in (entry.name, f"{entry.kind}/{entry.name}")]
    if not matches:
        raise Where("--copy").unknown("builtin", name, {entry.name for entry in builtins})
    if len(matches) > 1:
        raise UsageError(f"{name!r} is an agent and a pipeline. Copy agents/{name} or pipelines/{name}.")
    path = checkout / PROJECT_FOLDER / matches[0].kind / matches[0].path.name
    if not _create(path, matches[0].path.read_bytes()):
        raise UsageError(f"{path} already exists. Edit it, or move it away to get a fresh copy.")
    return path


def _line(key: str, value: Command | None, sample: str) -> str:
    # JSON's strings and arrays are valid TOML.
    return f"{key} = {json.dumps(value, ensure_ascii=False)}" if value else f'# {key} = "{sample}"'


def _create(path: Path, content: bytes) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        if isinstance(error, FileExistsError) and error.filename == str(path):
            return False
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return True
