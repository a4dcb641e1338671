"""Pointing a worktree at its repository again, after that was moved or renamed."""

import os
from pathlib import Path

from foundry.workspace.git import link_to, named_by
from foundry.workspace.repository import CHECKOUT_LINK
from foundry.workspace.sandbox.scratch_git import ScratchGit
from foundry.workspace.worktree import branch
from foundry.workspace.worktree.layout import Layout


def follow_move(layout: Layout) -> None:
    """The worktree's own link comes last, so that a repeat after a crash still finds it dangling."""
    named = named_by(layout.path)
    if named is None or named.exists() or not layout.git_dir.is_dir():
        return
    for folder, _, files in os.walk(layout.path):
        if ".git" in files:
            _relink_submodule(layout, Path(folder))
    checkout = layout.private.parent / CHECKOUT_LINK
    if checkout.is_symlink():
        checkout.unlink()
        checkout.symlink_to(layout.place.checkout)
    # Git may have written this as a relative path.
    (layout.git_dir / "gitdir").write_bytes(os.fsencode(f"{layout.path / '.git'}\n"))
    if not ScratchGit(layout.git, layout.private).follow_move(named):
        branch.relink(layout)


def _relink_submodule(layout: Layout, folder: Path) -> None:
    named = os.path.normpath(named_by(folder) or "")
    _, inside, name = named.partition(f"/worktrees/{layout.path.name}/modules/")
    if inside and (git_dir := layout.git_dir / "modules" / name).is_dir():
        layout.shared.run("config", f"--file={git_dir / 'config'}", "core.worktree", str(folder))
        (folder / ".git").unlink()
        (folder / ".git").write_bytes(link_to(git_dir))
