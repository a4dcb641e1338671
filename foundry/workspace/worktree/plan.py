"""A plan that is in no commit. It stays in the worktree for the agents, and in the run's folder for good."""

import posixpath
from pathlib import Path

from foundry.events.store import Store
from foundry.events.values import Checkpoint
from foundry.workspace import diffs
from foundry.workspace.files import copy_in, folders_above
from foundry.workspace.worktree import snapshots
from foundry.workspace.worktree.layout import Layout


def folder(store: Store, run_id: str) -> Path:
    return store.run_folder(run_id) / "plan"


def set_aside(layout: Layout, artifacts: tuple[str, ...], before: Checkpoint) -> tuple[list[str], Checkpoint]:
    """A file that the base has is the project's own, so an edit to it stays in the commit."""
    state, named = layout.memory.state, {posixpath.normpath(name) for name in artifacts}
    assert state.checkpoint
    added = (
        d.path for d in diffs.differences(layout.git, before.tree, state.checkpoint.tree) if d.kind == "added"
    )
    state.plan |= {path for path in added if named & {path, *(each[:-1] for each in folders_above(path))}}
    state.plan |= {path for path in named if path in state.left_out}
    state.left_out = {path: mark for path, mark in state.left_out.items() if path not in state.plan}
    layout.memory.save()
    keep(layout)
    snapshots.update_index(layout, state.plan, "--force-remove", "-z", "--stdin")
    return sorted(state.plan), snapshots.record(layout, None)


def keep(layout: Layout) -> None:
    for path in layout.memory.state.plan:
        copy_in(layout.path / path, folder(layout.store, layout.run_id), path)


def put_in(layout: Layout) -> None:
    """For a worktree that is rebuilt, or a fork's."""
    kept = folder(layout.store, layout.run_id)
    for path in _files(kept):
        if not (layout.path / path).exists():
            copy_in(kept / path, layout.path, path)
            layout.memory.state.plan.add(path)


def _files(kept: Path) -> list[str]:
    return [str(path.relative_to(kept)) for path in kept.rglob("*") if path.is_file()]
