"""Ownership checks: whether a run's worktree and branch are still there, and still the run's to change."""

import os
from pathlib import Path

from foundry.errors import GitError, UsageError
from foundry.text import printable
from foundry.workspace.git import named_by
from foundry.workspace.repository import checkouts
from foundry.workspace.sandbox.scratch_git import real_folder
from foundry.workspace.worktree.layout import Layout


def is_present(layout: Layout) -> bool:
    """A folder that lost its `.git` and most of its files was deleted, and made again by a later write."""
    state = layout.state
    if not (state.complete and state.checkpoint and layout.path.is_dir()):
        return False
    if (layout.path / ".git").is_file():
        return True
    names = layout.shared.fields("ls-tree", "-z", "--name-only", state.checkpoint.tree)
    return 2 * sum(os.path.lexists(layout.path / name) for name in names) >= len(names)


def require_present(layout: Layout) -> None:
    if not is_present(layout):
        raise GitError(
            f"The worktree {layout.path} was deleted. "
            f"`foundry resume {layout.run_id}` rebuilds it from the last checkpoint."
        )


def linked_to(folder: Path) -> Path | None:
    """The git folder that a worktree's `.git` file names, or that a throwaway one there stands in for."""
    named = named_by(folder)
    return real_folder(named).resolve() if named else None


def require_ours(layout: Layout) -> None:
    """A copy of a repository has a copy of the log, which names the original's worktrees."""
    if (named := named_by(layout.path)) and named.is_relative_to(layout.common_dir):
        return
    owner = linked_to(layout.path)
    if owner and owner.name == layout.path.name and owner != layout.git_dir.resolve() and owner.is_dir():
        raise UsageError(
            f"The worktree of {layout.run_id} belongs to another repository, "
            f"{printable(str(owner.parent.parent))}. Run this command there."
        )


def borrower(layout: Layout) -> str | None:
    """The checkout, other than the worktree, that is on the run's branch."""
    for path, fields in checkouts(layout.shared).items():
        if path != layout.path and f"branch {layout.branch_ref}" in fields:
            return printable(str(path))
    return None
