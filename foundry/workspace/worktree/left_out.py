"""Files that an agent wrote but that no commit will hold: ignored files, debris, and the plan.

What an edit tool wrote always counts. What the agent's shell wrote counts unless it looks like a tool's
output, or a later command writes it anew. The plan stays in the worktree for the agents, and in the run's
folder for good.
"""

import os
import posixpath
from collections.abc import Collection
from pathlib import Path

from foundry.events.store import Store
from foundry.events.values import Checkpoint
from foundry.workspace import diffs, untracked
from foundry.workspace.files import copy_in, digest, folders_above, obstacle, stamp
from foundry.workspace.status import Status
from foundry.workspace.worktree import snapshots
from foundry.workspace.worktree.layout import Layout

_BY_EDIT_TOOL = ""


def debris_marks(layout: Layout) -> dict[str, str | None]:
    return {path: _mark(layout, path) for path in layout.state_file.debris if not untracked.is_output(path)}


def note(layout: Layout, status: Status, edited: Collection[str]) -> None:
    """Remembers those of the turn that is ending. `edited` is what it wrote with an edit tool."""
    state, ignored = layout.state, set(status.ignored)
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
    state = layout.state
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
    return digest(file) if path in layout.state_file.debris else str(file.stat().st_mtime_ns)


def _is_readable(file: Path) -> bool:
    return os.access(file, os.R_OK) and file.is_file() and not file.is_symlink()


def _is_text(file: Path) -> bool:
    if not _is_readable(file):
        return False
    with file.open("rb") as content:
        return b"\0" not in content.read(8000)


def plan_folder(store: Store, run_id: str) -> Path:
    return store.run_folder(run_id) / "plan"


def set_plan_aside(
    layout: Layout, artifacts: tuple[str, ...], before: Checkpoint
) -> tuple[list[str], Checkpoint]:
    """A file that the base has is the project's own, so an edit to it stays in the commit."""
    state, named = layout.state, {posixpath.normpath(name) for name in artifacts}
    assert state.checkpoint
    found = diffs.differences(layout.git, before.tree, state.checkpoint.tree)
    added = (each.path for each in found if each.kind == "added")
    state.plan |= {path for path in added if named & {path, *(each[:-1] for each in folders_above(path))}}
    state.plan |= {path for path in named if path in state.left_out}
    state.left_out = {path: mark for path, mark in state.left_out.items() if path not in state.plan}
    layout.state_file.save()
    keep_plan(layout)
    snapshots.update_index(layout, state.plan, "--force-remove", "-z", "--stdin")
    return sorted(state.plan), snapshots.record(layout, None)


def keep_plan(layout: Layout) -> None:
    for path in layout.state.plan:
        copy_in(layout.path / path, plan_folder(layout.store, layout.run_id), path)


def restore_plan(layout: Layout) -> None:
    """For a worktree that is rebuilt, or a fork's."""
    kept = plan_folder(layout.store, layout.run_id)
    for path in _files(kept):
        if not (layout.path / path).exists():
            copy_in(kept / path, layout.path, path)
            layout.state.plan.add(path)


def _files(kept: Path) -> list[str]:
    return [str(path.relative_to(kept)) for path in kept.rglob("*") if path.is_file()]
