"""A run's worktree.

Every method blocks, runs none of the user's hooks, and is safe to call again after a crash cut it short.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from foundry.errors import GitError
from foundry.events.spec import Place, Settings
from foundry.events.store import Store
from foundry.events.values import Change, Checkpoint
from foundry.rules.boundary import Boundary
from foundry.workspace import diffs
from foundry.workspace.git import printable
from foundry.workspace.worktree import commits, lifecycle, scratch, snapshots, submodules, turns
from foundry.workspace.worktree.commits import CommitResult
from foundry.workspace.worktree.layout import Layout
from foundry.workspace.worktree.turns import TurnWrites

__all__ = ["TurnWrites", "Worktree"]


class Worktree:
    def __init__(
        self, place: Place, settings: Settings, store: Store, run_id: str, lock_fd: int | None = None
    ) -> None:
        self._arguments = (place, settings, store, run_id, lock_fd)
        self._layout = Layout(*self._arguments)
        self.path = self._layout.path

    def create(self, start: Checkpoint | None = None) -> Checkpoint:
        """Makes the worktree, at the base or at `start`. One that is complete is only snapshotted."""
        with self._working() as layout:
            scratch.erase_if_abandoned(layout.store, layout.place.checkout)
            return lifecycle.create(layout, start)

    def keep(self, checkpoints: Iterable[Checkpoint]) -> None:
        """Holds another run's checkpoints under this run's refs."""
        with self._working() as layout:
            for checkpoint in checkpoints:
                layout.keep(trees=checkpoint.tree, commits=checkpoint.head)

    def snapshot(self) -> Checkpoint:
        """The content, without debris, tool caches and copied files."""
        with self._working() as layout:
            return snapshots.snapshot(layout)[0]

    def set_aside_debris(self) -> Checkpoint:
        """A snapshot, after marking every file that is new since the last one as debris."""
        with self._working() as layout:
            return snapshots.snapshot(layout, new_is_debris=True)[0]

    def settle_check(self, boundary: Boundary) -> TurnWrites:
        """`set_aside_debris`, and any protected file that changed since the last snapshot is put back."""
        with self._working() as layout:
            before = layout.memory.state.checkpoint
            after = snapshots.snapshot(layout, new_is_debris=True)[0]
            if before is None or before.tree == after.tree:
                return TurnWrites(after, (), (), None)
            return turns.put_back_protected(layout, boundary, before)

    def begin_turn(self, boundary: Boundary) -> Checkpoint:
        with self._working() as layout:
            return turns.begin_turn(layout, boundary)

    def end_turn(self, boundary: Boundary, before: Checkpoint, written: tuple[str, ...] = ()) -> TurnWrites:
        """Undoes forbidden changes, and leaves the rest uncommitted on the run's branch.

        `written` holds the absolute paths that the agent wrote with an edit tool, which are never debris.
        """
        with self._working() as layout:
            return turns.TurnEnd(layout, boundary, before).settle(written)

    def changes(self, old_tree: str, new_tree: str) -> tuple[Change, ...]:
        return diffs.as_changes(diffs.differences(self._layout.shared, old_tree, new_tree))

    def patch(self, old: str, new: str) -> str:
        return diffs.patch(self._layout.shared, old, new)

    def read(self, tree_or_commit: str, path: str) -> bytes | None:
        return diffs.read(self._layout.shared, tree_or_commit, path)

    def has_uncommitted(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.tree != commits.tree_of(self._layout, checkpoint.head)

    def work_off_branch(self, accepted: str, tip: str) -> str | None:
        """Describes any work in the worktree that the branch, now at `tip`, does not hold."""
        if not self.path.exists():
            return None
        with self._working() as layout:
            now, status = snapshots.snapshot(layout)
            inside = {edit.path for edit in submodules.edits_inside(layout.snapshot_git, status)}
            if self.has_uncommitted(now) or any(snapshots.is_work(layout, path) for path in inside):
                return f"{self.path} has uncommitted changes. Commit or undo them there, then merge."
            if now.head != tip:
                return (
                    f"{self.path} is no longer on {layout.place.branch}. "
                    "Bring what should land onto that branch and switch to it there, then merge."
                )
            if path := submodules.first_unpublished(layout.git, accepted, tip):
                return f"the submodule {self.path / path} is on a commit that is only there. Push it first."
        return None

    def restore_tracked(self, commit: str) -> None:
        with self._working() as layout:
            layout.git.run("read-tree", "--reset", "-u", commit)

    def prepare_commit(self, checkpoint: Checkpoint, message: str) -> tuple[str, ...]:
        """Stages the checkpoint, and returns the command that commits it through the user's hooks."""
        with self._working() as layout:
            return commits.prepare(layout, checkpoint, message)

    def settle_commit(self, before: Checkpoint, succeeded: bool) -> tuple[CommitResult, Checkpoint]:
        """Judges what that command did. Content that a hook rewrote stays, uncommitted."""
        with self._working() as layout:
            return commits.settle(layout, before, succeeded)

    def remove(self, save: bool) -> str | None:
        """Removes the worktree and its branch. With `save`, returns a kept commit that holds all work."""
        with self._working() as layout:
            scratch.erase_if_abandoned(layout.store, layout.place.checkout)
            saved = lifecycle.remove(layout, save)
        self._layout = Layout(*self._arguments)
        return saved

    @contextmanager
    def _working(self) -> Iterator[Layout]:
        try:
            yield self._layout
        except (GitError, OSError) as error:
            # What is in memory may be ahead of what was saved, so go on as a new process would.
            self._layout = Layout(*self._arguments)
            if isinstance(error, GitError):
                raise
            raise GitError(
                printable(f"Cannot work in {self.path}: {error}. Check the disk and its permissions.")
            ) from error
