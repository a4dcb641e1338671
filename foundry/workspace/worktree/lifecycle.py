"""Making and removing a worktree."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from foundry.errors import GitError
from foundry.events.store import Store
from foundry.events.values import Checkpoint
from foundry.system.locks import hold
from foundry.system.overlap import both
from foundry.workspace import partial_clone, tool_state
from foundry.workspace.environment.neighbours import unlink_neighbours
from foundry.workspace.files import delete, digest, move_out
from foundry.workspace.git import Git, git_dir_of
from foundry.workspace.repository import CHECKOUT_LINK
from foundry.workspace.user_checkout import copy_files
from foundry.workspace.worktree import branch, index_only, ownership, rescue, snapshots, sparse, submodules
from foundry.workspace.worktree.layout import Layout
from foundry.workspace.worktree.left_out import keep_plan, restore_plan
from foundry.workspace.worktree.state_file import TurnStart, WorktreeState


def create(layout: Layout, start: Checkpoint | None) -> Checkpoint:
    if ownership.is_present(layout):
        branch.relink(layout)
        tool_state.link(git_dir_of(layout.shared.folder), layout.git_dir)
        return snapshots.snapshot(layout)[0]
    if not layout.state_file.exists and layout.path.exists():
        raise GitError(f"{layout.path} is in the way of this run's worktree. Move it, then try again.")
    start = start or layout.state.checkpoint
    tip = layout.shared.commit_of(layout.branch_ref) if layout.state_file.exists else None
    head = tip or (start.head if start else layout.place.base.commit)
    tree, conflicts = _carried_over(layout, start, head) if start else (head, [])
    _start_afresh(layout, start)
    layout.inherit_settings()
    with hold(layout.store.lock_file("worktrees")):
        _unregister(layout)
        add = ("worktree", "add", "--quiet", "--no-checkout", "--no-track", "-B", layout.place.branch)
        # With the user's own settings, git copies the patterns of a sparse checkout.
        replace(layout.shared, plain_index=False).run(*add, str(layout.path), head)
    tool_state.link(git_dir_of(layout.shared.folder), layout.git_dir)
    # The snapshots' git is set up meanwhile, since it has the base's folders to list.
    both(partial(sparse.check_out, layout.git, tree, layout.place.base.commit), lambda: layout.snapshot_git)
    layout.git.feed(
        conflicts, "restore", f"--source={head}", "-SW", "--pathspec-from-file=-", "--pathspec-file-nul"
    )
    layout.state.submodules = submodules.fill(layout.git, Path(layout.place.checkout))
    # copy2 keeps the index's own time, which git needs to notice an edit of the same size.
    shutil.copy2(layout.git_dir / "index", layout.index)
    if start:
        layout.git.run("read-tree", "--reset", head)
        index_only.restage(layout)
    _copy_files(layout)
    restore_plan(layout)
    checkpoint = snapshots.record(layout, head)
    layout.state.complete = True
    branch.note_clean_index(layout, head)
    return checkpoint


def remove(layout: Layout, save: bool) -> tuple[str | None, str | None]:
    """Returns the commit that keeps the work, and the checkout for whose sake the branch stays."""
    ownership.require_ours(layout)
    saved = _save(layout) if save or _has_own_commits(layout) else None
    if saved:
        _pack_spare_objects(layout)
    keep_plan(layout)
    rescue.clear_away(layout, saved)
    if layout.state_file.exists:
        layout.state.complete = False
        layout.state_file.save()
    with hold(layout.store.lock_file("worktrees")):
        _unregister(layout)
        if not (borrower := ownership.borrower(layout)):
            layout.shared.run("update-ref", "-d", layout.branch_ref)
        unlink_neighbours(layout.path.parent)
    (layout.private.parent / CHECKOUT_LINK).unlink(missing_ok=True)
    layout.spare.restore()
    delete(layout.private)
    return saved, borrower


def forget(git: Git, store: Store, run_id: str) -> None:
    """Deletes a run's checkpoints and its private folder, but for the files that were kept."""
    refs = git.lines("for-each-ref", "--format=delete %(refname)", f"refs/foundry/{run_id}/")
    git.run("update-ref", "--stdin", stdin="".join(f"{line}\n" for line in refs).encode())
    folder = store.run_folder(run_id)
    for path in folder.glob("*"):
        if path.name != "kept":
            delete(path)
    with suppress(OSError):
        folder.rmdir()


def _pack_spare_objects(layout: Layout) -> None:
    """They go with the worktree, and a prune that is under way leaves a new pack alone."""
    if names := "".join(f"{name}\n" for name in layout.spare.loose()):
        pack = str(layout.spare.folder / "pack" / "pack")
        layout.shared.run("pack-objects", "--quiet", "--window=0", pack, stdin=names.encode())


def _has_own_commits(layout: Layout) -> bool:
    """A person may have committed in the worktree since the run's work was merged."""
    tips = (layout.branch_ref, f"worktrees/{layout.path.name}/HEAD")
    others = (*filter(None, [layout.place.base.commit]), f"--exclude={layout.place.branch}", "--branches")
    return bool(layout.shared.text("rev-list", "-n1", "--ignore-missing", *tips, "--not", *others, "--"))


def _carried_over(layout: Layout, start: Checkpoint, head: str) -> tuple[str, list[str]]:
    """The checkpoint's uncommitted work on top of a person's commits, and the files where they conflict."""
    if head == start.head:
        return start.tree, []
    work = layout.shared.text("commit-tree", "--no-gpg-sign", "-p", start.head, "-m", "Work", start.tree)
    merged = layout.shared.merge_trees(head, work)
    return merged.tree, merged.conflicts


def _start_afresh(layout: Layout, start: Checkpoint | None) -> None:
    layout.store.root.mkdir(mode=0o700, exist_ok=True)
    layout.private.mkdir(parents=True, exist_ok=True)
    if layout.state.complete and layout.path.exists():
        move_out(layout.path.parent, layout.path.name, layout.private.parent / "undone")
    if layout.state.complete or rescue.is_under_way(layout):
        # The git folder of a deleted worktree still has its index, and its submodules' commits.
        rescue.clear_away(layout, start.tree if start else None)
        rescue.listing(layout).unlink()
    layout.state_file.state = WorktreeState(
        checkpoint=start, turn=TurnStart(number=layout.state.turn.number + 1)
    )
    layout.state_file.save()
    delete(layout.path)
    layout.index.with_suffix(".lock").unlink(missing_ok=True)
    with suppress(FileExistsError):
        (layout.private.parent / CHECKOUT_LINK).symlink_to(layout.place.checkout)
    if start:
        layout.pin(trees=start.tree, commits=start.head)


def _unregister(layout: Layout) -> None:
    # `git worktree prune` would also forget the user's worktrees on a disk that is not mounted.
    pointer = layout.git_dir / "gitdir"
    with suppress(FileNotFoundError):
        link = layout.git_dir / os.fsdecode(pointer.read_bytes()).rstrip("\n")
        if link.is_file():
            raise GitError(f"The run's worktree is now at {link.parent}. Move it back to {layout.path}.")
    branch.clear_locks(layout)
    delete(layout.git_dir)


def _copy_files(layout: Layout) -> None:
    state = layout.state
    state.copied |= copy_files(Path(layout.place.checkout), layout.copy, layout.path)
    for file in (layout.path / path for path in state.copied):
        if not (file.is_file() and (size := file.stat().st_size)):
            continue
        # A .env that equals the tracked .env.example is no secret.
        blob = layout.git.text("hash-object", "--", str(file))
        if partial_clone.missing(layout.git, [blob]) or layout.git.lookup("cat-file", "-e", blob) is None:
            state.secret_sizes[digest(file)] = size


def _save(layout: Layout) -> str | None:
    """Keeps all work as one commit. The ref is written before anything is deleted, so a repeat finds it."""
    ref = f"{layout.refs}/saved"
    tip = layout.shared.commit_of(layout.branch_ref)
    state = layout.state
    if ownership.is_present(layout):
        branch.relink(layout)
        last = snapshots.snapshot(layout)[0]
    elif not state.complete and (earlier := layout.shared.commit_of(ref)):
        return earlier
    elif state.checkpoint:
        last = state.checkpoint
    elif tip:
        last = Checkpoint(layout.shared.tree_of(tip), tip)
    else:
        return None
    # The branch is elsewhere if a person left it, or committed and then deleted the worktree.
    parents = list(dict.fromkeys([last.head, *([tip] if tip and not state.turn.open else [])]))
    is_committed = last.tree == layout.shared.tree_of(last.head)
    if is_committed and (len(parents) == 1 or not ownership.is_present(layout)):
        saved = parents[-1]
    else:
        lineage = [word for parent in parents for word in ("-p", parent)]
        message = f"Keep the uncommitted work of {layout.run_id}"
        saved = layout.shared.text("commit-tree", "--no-gpg-sign", *lineage, "-m", message, last.tree)
    (layout.common_dir / f"{ref}.lock").unlink(missing_ok=True)
    layout.shared.run("update-ref", ref, saved)
    return saved
