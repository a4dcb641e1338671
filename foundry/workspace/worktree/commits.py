"""Before and after `git commit`, which the host runs because it starts the user's hooks."""

import os
from pathlib import Path, PurePosixPath
from typing import Literal

from foundry.errors import GitError
from foundry.events.values import Checkpoint
from foundry.text import UNSAFE, without_terminal_codes
from foundry.workspace import diffs
from foundry.workspace.files import copy_in
from foundry.workspace.git import NO_DAEMONS, options
from foundry.workspace.worktree import branch, snapshots
from foundry.workspace.worktree.layout import Layout

CommitResult = Literal["committed", "rewritten", "refused"]


def prepare(layout: Layout, checkpoint: Checkpoint, message: str, amend: bool) -> tuple[str, ...]:
    branch.relink(layout)
    branch.reattach(layout, checkpoint.head)
    branch.set_index(layout, checkpoint.tree)
    text = UNSAFE.sub("", without_terminal_codes(message)).strip() or f"Apply the work of {layout.run_id}"
    message_file = layout.private / "message"
    message_file.write_bytes(os.fsencode(with_trailer(layout, text)))
    inherited = map("=".join, layout.git.inheritance)
    settings = options(*inherited, "i18n.commitEncoding=UTF-8", *_provide_hooks(layout, checkpoint))
    command = ("commit", "--quiet", "--cleanup=verbatim", f"--file={message_file}", *["--amend"] * amend)
    return ("git", "-C", str(layout.path), *NO_DAEMONS, *settings, *command)


def with_trailer(layout: Layout, message: str) -> str:
    """Git knows whether the message ends in trailers already, which this one must join."""
    trailer = (
        "--no-divider",
        "--if-exists=replace",
        "--if-missing=add",
        f"--trailer=Foundry-Run: {layout.run_id}",
    )
    return os.fsdecode(
        layout.shared.run("interpret-trailers", *trailer, stdin=f"{message}\n".encode(errors="replace"))
    )


def settle(layout: Layout, before: Checkpoint, succeeded: bool) -> tuple[CommitResult, Checkpoint]:
    branch.clear_locks(layout)
    status = snapshots.scan(layout)
    head = status.head or before.head
    staged = diffs.differences(layout.git, before.tree, layout.git.text("write-tree"))
    by_hook = [found for found in staged if found.kind != "added" or not layout.is_incidental(found.path)]
    added = {found.path for found in by_hook if found.kind == "added"}
    layout.state_file.set_debris(layout.state_file.debris.union(status.untracked) - added)
    snapshots.stage(layout, status, added)
    # A hook may rewrite the staged content and leave the file alone.
    rewritten = diffs.differences(layout.git, before.tree, snapshots.current_tree(layout))
    on_disk = {found.path for found in rewritten}
    only_staged = [found for found in by_hook if found.path not in on_disk and found.kind != "deleted"]
    snapshots.check_out(layout, [(found.new_mode, found.new_id, found.path) for found in only_staged])
    tree = snapshots.current_tree(layout)
    if tree != before.tree or head == before.head:
        if succeeded and tree == before.tree:
            raise GitError(
                f"git commit succeeded, but {layout.place.branch} did not move. Did a hook reset it?"
            )
        after = snapshots.record(layout, before.head, tree)
        branch.reattach(layout, before.head)
        return ("refused" if tree == before.tree else "rewritten"), after
    if layout.shared.tree_of(head) != tree:
        # A hook's `git add -A` swept in debris or copied files.
        branch.set_index(layout, tree)
        layout.git.run("commit", "--quiet", "--amend", "--no-edit", "--cleanup=verbatim")
        head = layout.git.text("rev-parse", "HEAD")
    branch.reattach(layout, head)
    return "committed", snapshots.record(layout, head, tree)


def _provide_hooks(layout: Layout, checkpoint: Checkpoint) -> tuple[str, ...]:
    """Makes a relative core.hooksPath work in the worktree, and returns any setting that this needs.

    Untracked hooks are copied rather than pointed at, since many find the project from their own path.
    """
    # The last value is the one that Foundry gives every git of its own, to turn hooks off.
    values = layout.shared.fields("config", "-z", "--type=path", "--get-all", "core.hooksPath")[:-1]
    configured = values[-1] if values else None
    if not configured or Path(configured).is_absolute():
        return ()
    checkout = Path(layout.place.checkout)
    folder = PurePosixPath(os.path.normpath(configured))
    if not folder.parts or folder.parts[0] in ("..", ".git"):
        return (f"core.hooksPath={checkout / folder}",)
    if not (checkout / folder).is_dir():
        return ()
    candidates = [str(folder)]
    if len(folder.parts) > 1:
        # Husky's wrappers call the script of the same name one folder up.
        candidates += [str(folder.parent / hook.name) for hook in (checkout / folder).iterdir()]
    tracked = layout.git.fields("ls-tree", "-r", "-z", "--name-only", checkpoint.tree, "--", *candidates)
    hooks = set(layout.shared.fields("ls-files", "-z", "--others", "--", *candidates)).difference(tracked)
    layout.state_file.set_debris(layout.state_file.debris | hooks)
    for path in hooks:
        copy_in(checkout / path, layout.path, path)
    return ()
