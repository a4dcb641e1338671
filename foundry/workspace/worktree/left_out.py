"""Files that an agent wrote but that no commit will hold, because git ignores them or they are debris.

What an edit tool wrote always counts. What the agent's shell wrote counts unless it looks like a tool's
output, or a later command writes it anew.
"""

import os
from collections.abc import Collection
from pathlib import Path

from foundry.workspace import untracked
from foundry.workspace.files import digest, folders_above, obstacle, stamp
from foundry.workspace.status import Status
from foundry.workspace.worktree.layout import Layout

_BY_EDIT_TOOL = ""


def debris_marks(layout: Layout) -> dict[str, str | None]:
    return {path: _mark(layout, path) for path in layout.memory.debris if not untracked.is_output(path)}


def note(layout: Layout, status: Status, edited: Collection[str]) -> None:
    """Remembers those of the turn that is ending. `edited` is what it wrote with an edit tool."""
    state, ignored = layout.memory.state, set(status.ignored)
    by_shell = [path for path, then in state.turn.debris.items() if _mark(layout, path) != then]
    for path in untracked.files_in(layout.path, ignored, skip=untracked.is_output):
        if (changed := stamp(layout.path / path)) and changed[0] >= state.turn.began_ns:
            by_shell.append(path)
    for path in by_shell:
        if state.left_out.get(path) != _BY_EDIT_TOOL and _is_text(layout.path / path):
            state.left_out[path] = _mark(layout, path)
    for path in edited:
        if not (ignored.isdisjoint((path, *folders_above(path))) or untracked.is_cache(path)):
            state.left_out[path] = _BY_EDIT_TOOL


def current(layout: Layout) -> list[str]:
    state = layout.memory.state
    paths = {
        path
        for path, then in state.left_out.items()
        if (now := _mark(layout, path)) and then in (_BY_EDIT_TOOL, now) and not layout.is_copy_path(path)
    }
    if paths and state.checkpoint:
        paths -= set(layout.shared.fields("ls-tree", "-r", "-z", "--name-only", state.checkpoint.tree))
    return sorted(paths)


def _mark(layout: Layout, path: str) -> str | None:
    """Checks touch their debris all the time, so for that only the content tells."""
    file = layout.path / path
    if obstacle(layout.path, path) or not _is_readable(file):
        return None
    return digest(file) if path in layout.memory.debris else str(file.stat().st_mtime_ns)


def _is_readable(file: Path) -> bool:
    return os.access(file, os.R_OK) and file.is_file() and not file.is_symlink()


def _is_text(file: Path) -> bool:
    if not _is_readable(file):
        return False
    with file.open("rb") as content:
        return b"\0" not in content.read(8000)
