"""Putting git's own state back, whatever commands ran in the worktree. No file of the work is touched."""

import os
import shutil
from pathlib import Path

from foundry.errors import GitError
from foundry.workspace.files import delete, is_folder, move_out, stamp
from foundry.workspace.git import link_to
from foundry.workspace.status import Status
from foundry.workspace.worktree import index_only
from foundry.workspace.worktree.layout import Layout
from foundry.workspace.worktree.ownership import linked_to

_OPERATION_REFS = ("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "AUTO_MERGE", "ORIG_HEAD")
_OPERATION_FILES = ("MERGE_*", "SQUASH_MSG", "BISECT_*", "rebase-merge", "rebase-apply", "sequencer")


def relink(layout: Layout) -> None:
    """Repairs the links between the worktree and the repository."""
    link = layout.path / ".git"
    # git-annex makes it a symlink.
    is_linked = link.is_symlink() and link.resolve() == layout.git_dir.resolve()
    if is_folder(link) or (link.is_symlink() and not is_linked):
        move_out(layout.path, ".git", layout.store.run_folder(layout.run_id) / "undone")
    if not is_linked and linked_to(layout.path) != layout.git_dir.resolve():
        link.write_bytes(link_to(layout.git_dir))
    if not (layout.git_dir / "HEAD").exists():
        layout.git_dir.mkdir(parents=True, exist_ok=True)
        (layout.git_dir / "commondir").write_text("../..\n")
        (layout.git_dir / "gitdir").write_bytes(os.fsencode(f"{link}\n"))
        (layout.git_dir / "HEAD").write_text(f"ref: {layout.branch_ref}\n")
        if (layout.common_dir / "reftable").is_dir():
            (layout.git_dir / "reftable").mkdir(exist_ok=True)
            layout.git.run("symbolic-ref", "HEAD", layout.branch_ref)


def is_undisturbed(layout: Layout, status: Status, head: str) -> bool:
    state = layout.state
    return (
        (status.branch, status.head, state.clean_at) == (layout.place.branch, head, head)
        and state.clean_index == stamp(layout.git_dir / "index")
        and not _leftovers(layout)
    )


def reattach(layout: Layout, head: str) -> None:
    """Leaves HEAD on the run's branch at `head`, with a clean index and no operation under way."""
    for leftover in _leftovers(layout):
        delete(leftover)
    if not _head_file_names_branch(layout):
        layout.git.run("symbolic-ref", "HEAD", layout.branch_ref)
    updates = [f"update {layout.branch_ref} {head}", *(f"delete {name}" for name in _OPERATION_REFS)]
    layout.git.run("update-ref", "--no-deref", "--stdin", stdin="\n".join([*updates, ""]).encode())
    _empty_reflogs(layout)
    set_index(layout, head)
    index_only.restage(layout)
    note_clean_index(layout, head)


def come_back(layout: Layout, head: str) -> None:
    """If a command or a person left the run's branch, brings it and HEAD together at `head`."""
    if (
        _head_file_names_branch(layout)
        or layout.git.lookup("symbolic-ref", "-q", "HEAD") == layout.branch_ref
    ):
        return
    tip = layout.git.commit_of(layout.branch_ref)
    if tip and not layout.git.contains(head, tip):
        raise GitError(
            f"{layout.path} has left {layout.place.branch}, and lacks commits of it. "
            "Switch back to that branch there, then resume."
        )
    reattach(layout, head)


def set_index(layout: Layout, tree: str) -> None:
    # The private index has fresh file times, and none of the flags that an agent may have set.
    draft = layout.git_dir / "index.lock"
    shutil.copy2(layout.index, draft)
    draft.replace(layout.git_dir / "index")
    layout.git.run("read-tree", "--reset", tree)


def note_clean_index(layout: Layout, head: str) -> None:
    layout.state.clean_at = head
    layout.state.clean_index = stamp(layout.git_dir / "index")
    layout.state_file.save()


def clear_locks(layout: Layout) -> None:
    for lock in _locks(layout):
        lock.unlink()


def _head_file_names_branch(layout: Layout) -> bool:
    """Spares a process. With reftable it never does, and only git can tell."""
    head = layout.git_dir / "HEAD"
    return head.is_file() and head.read_bytes() == os.fsencode(f"ref: {layout.branch_ref}\n")


def _empty_reflogs(layout: Layout) -> None:
    expire, refs = ("reflog", "expire", "--expire=all"), ("HEAD", layout.branch_ref)
    try:
        layout.git.run(*expire, *refs)
    except GitError:  # With core.logAllRefUpdates off, a ref may have none.
        for ref in refs:
            if layout.git.lookup("reflog", "exists", ref) is not None:
                layout.git.run(*expire, ref)


def _locks(layout: Layout) -> list[Path]:
    branch_lock = layout.common_dir / f"{layout.branch_ref}.lock"
    return [*layout.git_dir.glob("*.lock"), *([branch_lock] if branch_lock.exists() else [])]


def _leftovers(layout: Layout) -> list[Path]:
    return [*_locks(layout), *(path for pattern in _OPERATION_FILES for path in layout.git_dir.glob(pattern))]
