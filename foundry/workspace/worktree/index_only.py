"""Content that the disk cannot show, and that only git's index has.

A sparse checkout leaves files out, and with `core.fileMode` or `core.symlinks` off, git believes no mode on
disk. For these the private index follows the worktree's own, which agents, commands and people change.
"""

import os
from collections.abc import Mapping

from foundry.workspace.diffs import ABSENT, SUBMODULE
from foundry.workspace.files import stamp
from foundry.workspace.git import Entry, Git
from foundry.workspace.worktree import sparse
from foundry.workspace.worktree.layout import Layout

_PLAIN_FILE = "100644"


def matters(layout: Layout) -> bool:
    return layout.git.is_sparse or not layout.trusts_modes


def follow(layout: Layout) -> None:
    """Takes what changed in the worktree's index into the private one."""
    state, index = layout.state, layout.git_dir / "index"
    if not matters(layout) or stamp(index) in (None, state.clean_index, state.followed_index):
        return
    ours, theirs = _entries(layout.snapshot_git), _entries(layout.git)
    taken = _unseen(layout, theirs, ours)
    for path, entry in ours.items():
        if entry.skipped and not (path in theirs and theirs[path].skipped):
            taken.setdefault(path, entry._replace(mode=ABSENT, skipped=False))
    if taken:
        state.index_moved = True
        layout.state_file.save()
        _put(layout.snapshot_git, taken)
    state.followed_index = stamp(index)
    layout.state_file.save()


def restage(layout: Layout) -> None:
    """After the worktree's index was reset, it gets back the work that would otherwise be nowhere."""
    if matters(layout):
        _put(layout.git, _unseen(layout, _entries(layout.snapshot_git), _entries(layout.git)))


def _unseen(layout: Layout, new: Mapping[str, Entry], old: Mapping[str, Entry]) -> dict[str, Entry]:
    """The entries of `new` that differ in a way that the disk does not show."""
    found = {}
    for path, entry in new.items():
        before = old.get(path)
        if entry == before:
            continue
        modes = {entry.mode, before.mode if before else _PLAIN_FILE}
        has_new_mode = len(modes) > 1 and SUBMODULE not in modes and not layout.trusts_modes
        if entry.skipped or (
            has_new_mode
            and os.path.lexists(layout.path / path)
            and (before or not layout.is_incidental(path))
        ):
            found[path] = entry
    return found


def _entries(git: Git) -> dict[str, Entry]:
    """In a sparse checkout, git lists a file as skipped only if it is not on disk."""
    entries = git.index_entries()
    return entries if git.is_sparse else {path: Entry(each.mode, each.id) for path, each in entries.items()}


def _put(git: Git, entries: Mapping[str, Entry]) -> None:
    records = (f"{each.mode} {each.id}\t{path}" for path, each in entries.items())
    git.feed(records, "update-index", "--add", "--replace", "-z", "--index-info")
    sparse.skip(git, [path for path, each in entries.items() if each.skipped])
