"""A worktree's content as a tree, by way of a private index.

One `git status` says what changed, and only that is hashed. So debris and copied files never become
objects, and an unchanged worktree costs one process.
"""

import os
from collections.abc import Collection
from functools import partial

from foundry.events.values import Checkpoint, DiffStat
from foundry.system.overlap import both
from foundry.system.secret_detection import TEMPLATE_FILE
from foundry.workspace import diffs, partial_clone
from foundry.workspace.files import digest, folders_above, is_folder, is_special, stamp
from foundry.workspace.status import Status, read_status
from foundry.workspace.worktree import backups, index_only, letter_case, sparse
from foundry.workspace.worktree.layout import Layout
from foundry.workspace.worktree.submodules import edits_inside

_EMPTY_BLOB = ("hash-object", "-w", "--stdin")


def snapshot(layout: Layout) -> tuple[Checkpoint, Status]:
    status = catch_up(layout, scan(layout))
    return record(layout, status.head), status


def catch_up(layout: Layout, status: Status, *, new_is_debris: bool = False) -> Status:
    """Stages what changed between turns, without making it a checkpoint yet."""
    if new_is_debris:
        inside = [edit.path for edit in edits_inside(layout.snapshot_git, status) if not edit.in_head]
        layout.state_file.set_debris(layout.state_file.debris.union(status.untracked, inside))
    committed = _committed_by_hand(layout, status)
    for found in committed:
        layout.state.setup_edits.pop(found.path, None)
    # Files that a person or command committed are tracked from then on, even ignored ones.
    added = [found.path for found in committed if found.kind == "added" and not layout.was_copied(found.path)]
    if layout.git.is_sparse:
        added = [path for path in added if os.path.lexists(layout.path / path)]
    return stage(layout, status, added)


def scan(layout: Layout, *, refresh_index: bool = True) -> Status:
    layout.index.with_suffix(".lock").unlink(missing_ok=True)
    index_only.follow(layout)
    status = read_status(layout.snapshot_git, refresh_index=refresh_index)
    if layout.ignores_case and (entries := letter_case.renames(layout, status)):
        _set_entries(layout, entries)
        return read_status(layout.snapshot_git)
    return status


def stage(layout: Layout, status: Status, wanted: Collection[str] = ()) -> Status:
    """Brings the private index up to date. `wanted` paths go in even if they look like debris."""
    opened: set[str] = set()
    state = layout.state
    state.setup_edits = {p: then for p, then in state.setup_edits.items() if is_as_setup_left_it(layout, p)}
    while True:
        changed = {
            entry.path: entry
            for entry in status.tracked
            if entry.differs_on_disk and entry.path not in state.setup_edits
        }
        gone = {
            path
            for path, entry in changed.items()
            if entry.states[1] == "D"
            or (entry.disk_mode == diffs.SUBMODULE != entry.index_mode)
            or is_special(layout.path / path)
        }
        new = [path for path in status.untracked if is_work(layout, path)]
        if duplicates := _duplicates_of_copied(layout, new).difference(wanted):
            state.copied |= duplicates
            layout.state_file.save()
            new = [path for path in new if path not in duplicates]
        # A submodule that was committed by hand stays one.
        new = [path for path in new if path.removesuffix("/") not in wanted]
        nested = {path for path in new if path.endswith("/")}
        present = [*(changed.keys() - gone), *(path for path in new if path not in nested), *wanted]
        sparse.fetch_attributes(layout.snapshot_git, present)
        update_index(layout, gone, "--force-remove", "-z", "--stdin")
        update_index(layout, present, "--add", "--remove", "--replace", "-z", "--stdin")
        if unopened := nested - opened:
            # Git lists a nested repository's files only once the index has an entry below it. This
            # entry names no file, so the next pass drops it.
            blob = layout.git.text(*_EMPTY_BLOB)
            stand_ins = [f"100644 {blob}\t{folder}.foundry-stand-in" for folder in unopened]
            update_index(layout, stand_ins, "-z", "--index-info")
            opened |= unopened
        elif not any(is_folder(layout.path / path) for path in gone):
            status.untracked = list(dict.fromkeys([*status.untracked, *opened]))
            return status
        status, wanted = scan(layout), ()


def update_index(layout: Layout, records: Collection[str], *arguments: str) -> None:
    if not records:
        return
    if not layout.state.index_moved:
        layout.state.index_moved = True
        layout.state_file.save()
    layout.snapshot_git.feed(records, "update-index", *arguments)


def check_out(layout: Layout, entries: Collection[tuple[str, str, str]]) -> None:
    """Sets each (mode, id, path) in the private index and on disk. An absent mode only leaves the index."""
    _set_entries(layout, entries)
    files = {path: name for mode, name, path in entries if mode != diffs.ABSENT}
    if layout.git.is_sparse and (lacking := partial_clone.missing(layout.git, files.values())):
        sparse.skip(layout.snapshot_git, [path for path in files if files[path] in lacking])
        files = {path: name for path, name in files.items() if name not in lacking}
    layout.snapshot_git.feed(files, "checkout-index", "--force", "--index", "-z", "--stdin")


def _set_entries(layout: Layout, entries: Collection[tuple[str, str, str]]) -> None:
    update_index(layout, [f"{mode} {name}\t{path}" for mode, name, path in entries], "-z", "--index-info")


def current_tree(layout: Layout) -> str:
    state = layout.state
    if state.checkpoint and not state.index_moved:
        return state.checkpoint.tree
    return layout.snapshot_git.text("write-tree")


def record(layout: Layout, head: str | None, tree: str | None = None) -> Checkpoint:
    """The private index as a checkpoint, which is kept reachable."""
    state = layout.state
    last = state.checkpoint
    if last and state.turn.open:
        # An agent's commits are about to be dropped, and may hold a copied file.
        head = last.head
    head = head or (last.head if last else layout.place.base.commit)
    tree = tree or current_tree(layout)
    if last is None or (last.tree, last.head) != (tree, head):
        _, stat = both(partial(layout.pin, trees=tree, commits=head), partial(_stat, layout, tree, head))
        last = Checkpoint(tree, head, stat)
    if state.index_moved or last != state.checkpoint:
        state.checkpoint, state.index_moved = last, False
        layout.state_file.save()
    return last


def _stat(layout: Layout, tree: str, head: str) -> DiffStat:
    last, base = layout.state.checkpoint, layout.place.base.commit
    if last and last.tree == tree:
        return last.stat
    # The first checkpoint is that of a commit which was just checked out.
    return DiffStat() if last is None and head == base else diffs.stat(layout.git, base, tree)


def was_only_unignored(layout: Layout, path: str) -> bool:
    """Whether a file is not new, but shows because the ignore rules changed during this turn."""
    turn = layout.state.turn
    if not turn.open or turn.ignored.isdisjoint((path, *folders_above(path))):
        return False
    changed = stamp(layout.path / path)
    return path in turn.ignored or changed is None or changed[0] < turn.began_ns


def is_as_setup_left_it(layout: Layout, path: str) -> bool:
    edits = layout.state.setup_edits
    return path in edits and edits[path] == backups.inspect(layout, path)


def is_work(layout: Layout, path: str) -> bool:
    return not (layout.is_incidental(path) or was_only_unignored(layout, path))


def _duplicates_of_copied(layout: Layout, paths: list[str]) -> set[str]:
    """A copied file stays out of git under another name too, as after `mv .env .env.bak`.

    A name such as `.env.example` is meant for git, so that file is work, and is searched for secrets.
    """
    secrets = layout.state.secret_sizes
    if not secrets:
        return set()
    paths = [path for path in paths if not TEMPLATE_FILE.search(path.rpartition("/")[2])]
    files = {path: file for path in paths if (file := layout.path / path).is_file() and not file.is_symlink()}
    sizes = set(secrets.values())
    return {path for path, file in files.items() if file.stat().st_size in sizes and digest(file) in secrets}


def _committed_by_hand(layout: Layout, status: Status) -> list[diffs.Difference]:
    state = layout.state
    if state.turn.open or not state.checkpoint or not status.head:
        return []
    return diffs.differences(layout.git, state.checkpoint.head, status.head)
