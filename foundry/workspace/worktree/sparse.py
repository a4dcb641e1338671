"""Checking out as sparsely as the user does, but for the files that the run has changed."""

import os
from collections.abc import Collection

from foundry.errors import GitError
from foundry.text import printable
from foundry.workspace import diffs, partial_clone, tool_state
from foundry.workspace.files import folders_above
from foundry.workspace.git import STAND_INS, Git


def check_out(git: Git, tree: str, base: str) -> None:
    """The checks and later agents need what differs from `base`, wherever it lies."""
    git.run("read-tree", "--reset", "-u", tree)
    if git.is_sparse:
        _add_changed(git, tree, base)
    assert git.git_dir
    tool_state.fill_annexed(git, git.git_dir)


def _add_changed(git: Git, tree: str, base: str) -> None:
    changed = {
        each.path: each.new_id
        for each in diffs.differences(git, base, tree)
        if each.new_mode not in (diffs.ABSENT, diffs.SUBMODULE)
        and not os.path.lexists(git.folder / each.path)
    }
    lacking = partial_clone.missing(git, changed.values())
    paths = [path for path, blob in changed.items() if blob not in lacking]
    git.feed(paths, "update-index", "--no-skip-worktree", "-z", "--stdin")
    git.feed(paths, "checkout-index", "--force", "--index", "-z", "--stdin")


def fetch_attributes(git: Git, paths: Collection[str]) -> None:
    """Those of the files' folders, which say how to store them, and whether to encrypt them."""
    if not (paths and git.is_sparse and partial_clone.is_partial(git)):
        return
    files = {f"{folder}.gitattributes" for path in paths for folder in ("", *folders_above(path))}
    blobs = {entry.id: path for path, entry in git.index_entries().items() if path in files and entry.skipped}
    for blob in sorted(blobs):
        try:
            git.run("cat-file", "blob", blob)
        except GitError as error:
            raise GitError(
                f"The run wrote files that {printable(blobs[blob])} has the rules for, and this partial "
                f"clone lacks that file. Connect to the remote, then resume.\n{error}"
            ) from error
        git.run("update-ref", "-d", STAND_INS + blob)


def skip(git: Git, paths: Collection[str]) -> None:
    git.feed(paths, "update-index", "--skip-worktree", "-z", "--stdin")
