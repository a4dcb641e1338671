"""Taking a base that has moved into the worktree, and finding the conflict markers that this may leave."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path

from foundry.errors import GitError
from foundry.events.values import Checkpoint
from foundry.workspace import diffs, partial_clone
from foundry.workspace.git import Git, MergedTree
from foundry.workspace.worktree import branch, commits, snapshots, sparse, submodules
from foundry.workspace.worktree.layout import Layout

# An attribute can make markers longer. A longer row of `=` is far more likely to underline a heading.
_MARKERS = [
    re.compile(rb"^(?:%s)(?: |\r?$)" % each, re.M) for each in (b"<{7,}", b">{7,}", rb"\|{7,}", b"={7}")
]


def take_in(layout: Layout, message: str) -> tuple[Checkpoint, list[str]]:
    """Returns the new checkpoint, and the files that conflict.

    The branch gets a merge commit with the base's side of those files, and their markers stay uncommitted.
    So no commit holds a marker, and whoever resets the worktree cannot undo the base's changes by that.
    """
    base, git = layout.place.base, layout.git
    assert base.joins
    now, _ = snapshots.snapshot(layout)
    merged = _merge(layout.shared, base.joins, base.commit)
    if not git.contains(now.head, base.commit):
        branch.come_back(layout, now.head)
        if now.head != base.joins:
            merged = _merge(layout.shared, now.head, base.commit)
        # Edits that are there already are kept. They may be this step's own, from before a crash.
        sides = (_commit(git, tree, now.head) for tree in (merged.tree, now.tree))
        layout.state.index_moved = True
        layout.state_file.save()
        sparse.check_out(layout.snapshot_git, layout.shared.merge_trees(*sides).tree, base.commit)
        branch.set_index(layout, merged.tree)
        git.feed(
            merged.conflicts, "reset", "-q", base.commit, "--pathspec-from-file=-", "--pathspec-file-nul"
        )
        layout.state.submodules = submodules.fill(git, Path(layout.place.checkout))
        text = commits.with_trailer(layout, message)
        head = git.commit_merge(git.text("write-tree"), (now.head, base.commit), text)
        branch.reattach(layout, head)
        now = snapshots.record(layout, head)
    layout.state.checkpoint = Checkpoint(now.tree, now.head, diffs.stat(git, base.commit, now.tree))
    layout.state_file.save()
    return layout.state.checkpoint, merged.conflicts


def take_in_commits(layout: Layout, theirs: str, shared: str) -> list[str]:
    git = layout.git
    tip = git.text("rev-parse", layout.branch_ref)
    if tip != shared and git.contains(tip, theirs):
        return []
    # With nothing of ours beyond what they knew, theirs stands even if they have rewritten the history.
    if tip != shared and not git.contains(theirs, tip):
        if not (merged := git.merge_trees(tip, theirs)).clean:
            return merged.conflicts or ["the tree"]
        message = commits.with_trailer(layout, "Merge the pull request's new commits")
        theirs = git.commit_merge(merged.tree, (tip, theirs), message)
    branch.come_back(layout, tip)
    git.run("update-index", "-q", "--refresh")
    git.run("reset", "--quiet", "--keep", theirs)
    return []


def marked_files(git: Git, tree: str, parents: tuple[str, str]) -> list[str]:
    """The files of `tree` that have more conflict markers than they had in the two `parents` together."""
    ours, theirs = ({each.path: each for each in diffs.differences(git, parent, tree)} for parent in parents)
    marked = []
    for path in sorted(ours.keys() & theirs.keys()):
        now = ours[path]
        before = [each.old_id for each in (now, theirs[path]) if each.old_mode.startswith("100")]
        if before and now.new_mode.startswith("100"):
            if partial_clone.missing(git, [now.new_id, *before]):
                continue
            text, *old = (diffs.content(git, path, blob) for blob in (now.new_id, *before))
            if any(len(kind.findall(text)) > len(kind.findall(b"\n".join(old))) for kind in _MARKERS):
                marked.append(path)
    return marked


def _merge(git: Git, ours: str, theirs: str) -> MergedTree:
    """In the user's checkout, where merge drivers are found.

    Git merges blobs. For an encrypted file that leaves one side and no marker, so its text is merged anew.
    """
    merged, entries = git.merge_trees(ours, theirs), []
    ancestor = git.lookup("merge-base", ours, theirs) if merged.conflicts else None
    for path in merged.conflicts:
        if git.attribute("filter", [path])[path] not in ("unspecified", "unset"):
            mine, other = (diffs.read(git, side, path) for side in (ours, theirs))
            old = (ancestor and diffs.read(git, ancestor, path)) or b""
            if mine is not None and other is not None and (text := _merge_text(git, mine, old, other)):
                blob = git.run("hash-object", "-w", f"--path={path}", "--stdin", stdin=text).decode().strip()
                entries.append((git.tree_entries(ours, "--", path)[path].mode, blob, path))
    return merged._replace(tree=diffs.edited(git, merged.tree, entries)) if entries else merged


def _merge_text(git: Git, ours: bytes, old: bytes, theirs: bytes) -> bytes | None:
    """None for binary files."""
    sides = {"ours": ours, "base": old, "theirs": theirs}
    if any(b"\0" in content for content in sides.values()):
        return None
    with tempfile.TemporaryDirectory(prefix="foundry-merge-") as folder:
        files = [Path(folder, name) for name in sides]
        for file in files:
            file.write_bytes(sides[file.name])
        with suppress(GitError):  # Its status is the number of conflicts.
            git.run("merge-file", *(word for name in sides for word in ("-L", name)), *map(str, files))
        return files[0].read_bytes()


def _commit(git: Git, tree: str, parent: str) -> str:
    return git.text("commit-tree", "--no-gpg-sign", "-p", parent, "-m", "Work", tree)
