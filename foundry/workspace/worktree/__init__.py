"""A run's worktree.

Every method blocks, runs none of the user's hooks, and is safe to call again after a crash cut it short.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from foundry.errors import GitError, UsageError
from foundry.events.spec import Place, Settings
from foundry.events.store import Store
from foundry.events.values import Change, Checkpoint
from foundry.rules.boundary import Boundary
from foundry.system import locks
from foundry.text import listed_paths, printable
from foundry.workspace import diffs, git_config
from foundry.workspace.files import copy_in, delete, move_out
from foundry.workspace.git import SPARSE_PATTERNS
from foundry.workspace.sandbox.scratch_git import ScratchGit
from foundry.workspace.worktree import (
    branch,
    commits,
    left_out,
    lifecycle,
    moved_base,
    ownership,
    relocation,
    snapshots,
    submodules,
    turn_writes,
)
from foundry.workspace.worktree.commits import CommitResult
from foundry.workspace.worktree.layout import Layout
from foundry.workspace.worktree.left_out import plan_folder, set_plan_aside
from foundry.workspace.worktree.turn_writes import TurnWrites

__all__ = ["TurnWrites", "Worktree"]


class Worktree:
    def __init__(
        self, place: Place, settings: Settings, store: Store, run_id: str, lock_fd: int | None = None
    ) -> None:
        self._arguments = (place, settings, store, run_id, lock_fd)
        self._layout = Layout(*self._arguments)
        self.path = self._layout.path
        self.kept = self._layout.kept
        self.plan = plan_folder(store, run_id)
        self.scratch_git = ScratchGit(self._layout.git, self._layout.private)
        self._notices: list[str] = []

    def take_notices(self) -> list[str]:
        """What a person should hear of the calls so far."""
        notices, self._notices = self._notices, []
        return notices

    def users_settings(self) -> list[git_config.Entry]:
        """Git's settings in the user's checkout, which are read once for each launch."""
        return self._layout.users_entries

    def is_present(self) -> bool:
        return ownership.is_present(self._layout)

    def sparse_patterns(self) -> bytes | None:
        return (self._layout.git_dir / SPARSE_PATTERNS).read_bytes() if self._layout.git.is_sparse else None

    def was_begun(self) -> bool:
        return self._layout.state_file.exists

    def borrower(self) -> str | None:
        """The checkout, other than the worktree, that is on the run's branch."""
        with locks.hold(self._layout.store.lock_file("worktrees")):
            return ownership.borrower(self._layout)

    def require_ours(self, *, branch_too: bool) -> None:
        ownership.require_ours(self._layout)
        if branch_too and (checkout := self.borrower()):
            raise UsageError(
                f"{self._layout.place.branch} is checked out in {checkout}. "
                "Switch to another branch there, then try again."
            )

    def create(self, start: Checkpoint | None = None) -> Checkpoint:
        """Makes the worktree, at the base or at `start`. One that is complete is only snapshotted.

        A rebuilt one keeps later commits of its branch, which win where they conflict with `start`.
        """
        with self._working(may_be_gone=True) as layout:
            if not ownership.is_present(layout):
                delete(self.scratch_git.scratch)
            return lifecycle.create(layout, start)

    def pin(self, checkpoints: Iterable[Checkpoint]) -> None:
        """Holds another run's checkpoints under this run's refs."""
        with self._working(may_be_gone=True) as layout:
            for checkpoint in checkpoints:
                layout.pin(trees=checkpoint.tree, commits=checkpoint.head)

    def snapshot(self) -> Checkpoint:
        """The content, without debris, tool caches and copied files."""
        with self._working() as layout:
            return snapshots.snapshot(layout)[0]

    def begin_setup(self) -> None:
        """The next `settle_check` keeps edits to tracked files out of the work too."""
        with self._working() as layout:
            layout.state.setting_up = True
            layout.state_file.save()

    def guard(self, boundary: Boundary) -> TurnWrites:
        """A snapshot, after putting back any protected file that changed since the last one."""
        with self._working() as layout:
            return turn_writes.settle_between_turns(layout, boundary, new_is_debris=False)[0]

    def settle_check(self, boundary: Boundary) -> TurnWrites:
        """`guard`, and every file that is new since the last snapshot is marked as debris."""
        with self._working() as layout:
            return turn_writes.settle_between_turns(layout, boundary, new_is_debris=True)[0]

    def begin_turn(self, boundary: Boundary) -> Checkpoint:
        """`guard`, whose warning becomes a notice, and a note of how all that git ignores stands."""
        with self._working() as layout:
            writes, status = turn_writes.settle_between_turns(layout, boundary, new_is_debris=False)
            self._notices += writes.warnings()
            turn_writes.begin_turn(layout, boundary, snapshots.scan(layout) if writes.undone else status)
            return writes.checkpoint

    def end_turn(
        self, boundary: Boundary, before: Checkpoint, written: tuple[str, ...] = (), *, shared: bool = False
    ) -> TurnWrites:
        """Undoes forbidden changes, and leaves the rest uncommitted on the run's branch.

        `written` holds the absolute paths that the agent wrote with an edit tool, which are never debris.
        If the turn is `shared`, other read-only agents are still at work, and are held to the same start.
        """
        with self._working(may_be_gone=True) as layout:
            writes = turn_writes.end_turn(layout, boundary, before, written)
            if shared:
                turn = layout.state.turn
                turn.number, turn.open, turn.undone = turn.number + 1, True, {}
                layout.state_file.save()
            return writes

    def left_out(self) -> list[str]:
        """Files that agents wrote and that no commit holds. `remove` leaves copies of them in `kept`."""
        with self._working(may_be_gone=True) as layout:
            return left_out.current(layout)

    def changes(self, old_tree: str, new_tree: str) -> tuple[Change, ...]:
        return diffs.as_changes(diffs.differences(self._layout.shared, old_tree, new_tree))

    def patch(self, old: str, new: str) -> str:
        return diffs.patch(self._layout.shared, old, new)

    def read(self, tree_or_commit: str, path: str) -> bytes | None:
        return diffs.read(self._layout.shared, tree_or_commit, path)

    def has_uncommitted(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.tree != self._layout.shared.tree_of(checkpoint.head)

    def work_off_branch(self, accepted: str, tip: str) -> str | None:
        """Describes any work in the worktree that the branch, now at `tip`, does not hold."""
        if not self.is_present():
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

    def set_plan_aside(self, artifacts: tuple[str, ...], before: Checkpoint) -> tuple[list[str], Checkpoint]:
        with self._working() as layout:
            return set_plan_aside(layout, artifacts, before)

    def take_in_base(self, message: str) -> tuple[Checkpoint, list[str]]:
        with self._working() as layout:
            return moved_base.take_in(layout, message)

    def take_in_commits(self, theirs: str, shared: str) -> list[str]:
        """Adds someone's commits to the branch, which they knew up to `shared`, or lists the conflicts."""
        with self._working() as layout:
            return moved_base.take_in_commits(layout, theirs, shared)

    def marked_files(self, tree: str) -> list[str]:
        """Those with conflict markers. There are none to fear unless the base was moved."""
        base = self._layout.place.base
        return (
            moved_base.marked_files(self._layout.shared, tree, (base.joins, base.commit))
            if base.joins
            else []
        )

    def is_merging(self) -> bool:
        """Whether a person has left a `git merge` unfinished there."""
        return (self._layout.git_dir / "MERGE_HEAD").exists()

    def inherit_plan(self, parent: str) -> None:
        with self._working(may_be_gone=True) as layout:
            copy_in(plan_folder(layout.store, parent), self.plan.parent, self.plan.name)

    def return_to_branch(self, checkpoint: Checkpoint) -> None:
        with self._working() as layout:
            branch.come_back(layout, checkpoint.head)

    def prepare_commit(self, checkpoint: Checkpoint, message: str, amend: bool = False) -> tuple[str, ...]:
        """Stages the checkpoint, and returns the command that commits it through the user's hooks."""
        with self._working() as layout:
            return commits.prepare(layout, checkpoint, message, amend)

    def settle_commit(self, before: Checkpoint, succeeded: bool) -> tuple[CommitResult, Checkpoint]:
        """Judges what that command did. Content that a hook rewrote stays, uncommitted."""
        with self._working() as layout:
            return commits.settle(layout, before, succeeded)

    def remove(self, save: bool) -> str | None:
        """Removes the worktree and its branch. With `save`, returns a kept commit that holds all work.

        A branch that has a `borrower` stays.
        """
        with self._working(may_be_gone=True) as layout:
            saved, borrower = lifecycle.remove(layout, save)
        if self.kept.exists():
            self._notices.append(f"Files that only the worktree had are kept in {printable(str(self.kept))}.")
        if borrower:
            self._notices.append(f"{layout.place.branch} is kept, because it is checked out in {borrower}.")
        self._layout = Layout(*self._arguments)
        return saved

    def _take_git_back(self) -> None:
        """An agent's commits become uncommitted work. Those of a command or a person stay."""
        layout = self._layout
        keep_index = self.scratch_git.is_lent and not layout.trusts_modes
        if made := self.scratch_git.take_back(adopt=not layout.state.turn.open, keep_index=keep_index):
            layout.kept.mkdir(exist_ok=True)
            keep = Path(tempfile.mkdtemp(prefix="throwaway-", dir=layout.kept))
            move_out(self.scratch_git.scratch, "git", keep)
            self._notices.append(
                f"These were made in the run's throwaway git folder, and are not in your repository: "
                f"{listed_paths(made)}. You can `git fetch` them from {keep / 'git'}. "
                "A command that should change the repository needs `sandbox = false` on its phase."
            )

    @contextmanager
    def _working(self, *, may_be_gone: bool = False) -> Iterator[Layout]:
        try:
            if self._layout.shared.pass_fds:
                self._layout.store.require_in_place(self._layout.run_id)
            ownership.require_ours(self._layout)
            relocation.follow_move(self._layout)
            self._layout.spare.restore()
            if not may_be_gone:
                ownership.require_present(self._layout)
            self._layout.inherit_settings()
            self._take_git_back()
            yield self._layout
            self._layout.spare.restore()
        except (GitError, OSError) as error:
            # What is in memory may be ahead of what was saved, so go on as a new process would.
            self._layout = Layout(*self._arguments)
            if isinstance(error, GitError):
                raise
            raise GitError(
                printable(f"Cannot work in {self.path}: {error}. Check the disk and its permissions.")
            ) from error
