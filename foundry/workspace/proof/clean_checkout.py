"""A throwaway checkout of one tree, beside the run's worktree, in which a check runs.

While it may exist, a locked note in the store says where it is. Anyone who can take that lock knows that
its owner is gone, and may remove it.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from foundry.errors import GitError
from foundry.events.spec import Place
from foundry.events.store import Store
from foundry.events.values import Checkpoint
from foundry.system import locks
from foundry.workspace import tool_state
from foundry.workspace.files import copy_in, delete, obstacle
from foundry.workspace.git import SPARSE_PATTERNS, Git, git_dir_of
from foundry.workspace.sandbox.scratch_git import ScratchGit
from foundry.workspace.status import read_status
from foundry.workspace.user_checkout import copy_files
from foundry.workspace.worktree import sparse, submodules
from foundry.workspace.worktree.layout import inherited_file
from foundry.workspace.worktree.ownership import linked_to


class CleanCheckout:
    """`private` is a folder of its own outside it, for its virtualenv and its test results."""

    def __init__(self, place: Place, store: Store, label: str, lock_fd: int) -> None:
        self.path = Path(f"{place.worktree}-{label.replace('_', '-')}")
        self.private = _private(store, self.path.name)
        self._store = store
        self._users = Path(place.checkout)
        self._shared = Git(self._users, (lock_fd,))
        self._base, run = place.base.commit, Path(place.worktree).name
        self._git_dir, self._runs_git_dir = _git_dir(store, self.path.name), _git_dir(store, run)
        inherited = inherited_file(store, run)
        self._git = replace(self._shared, folder=self.path, git_dir=self._git_dir, inherited=inherited)
        self.scratch_git = ScratchGit(self._git, self.private)
        self._commit = ""
        self._lock: locks.Lock | None = None

    def create(
        self, content: Checkpoint, copy: tuple[str, ...], submodules_from: Path, base: str = ""
    ) -> None:
        """It is on a commit with that content, so git sees no change there, as in CI.

        A sparse one also has the files that differ from `base`, which by default is the run's.
        """
        note = _notes(self._store) / self.path.name
        self._lock = self._lock or locks.acquire(note)
        note.write_bytes(os.fsencode(self.path))
        _erase(self._store, self.path)
        self.private.mkdir(mode=0o700, parents=True)
        self._commit = content.head
        if content.tree not in (content.head, self._shared.tree_of(content.head)):
            commit = ("commit-tree", "--no-gpg-sign", "-p", content.head, "-m", "Check the work")
            self._commit = self._shared.text(*commit, content.tree)
        with locks.hold(self._store.lock_file("worktrees")):
            add = ("worktree", "add", "--quiet", "--force", "--no-checkout", "--detach")
            replace(self._shared, plain_index=False).run(*add, str(self.path), self._commit)
        tool_state.link(git_dir_of(self._users), self._git_dir)
        if self._runs_git_dir.is_dir():
            # Git has copied the user's patterns, which may have changed since the run began.
            (self._git_dir / SPARSE_PATTERNS).unlink(missing_ok=True)
            if (patterns := self._runs_git_dir / SPARSE_PATTERNS).exists():
                (self._git_dir / "info").mkdir(exist_ok=True)
                shutil.copyfile(patterns, self._git_dir / SPARSE_PATTERNS)
        sparse.check_out(self._git, self._commit, base or self._base)
        submodules.fill(self._git, submodules_from)
        copy_files(self._users, copy, self.path)

    def restore_tracked(self) -> None:
        """What setup or an earlier command rewrote would not be committed, so it must not help a check."""
        self._git.run("read-tree", "--reset", "-u", "--no-sparse-checkout", self._commit)

    def edited(self) -> list[str]:
        """The tracked files that a command changed or deleted."""
        return [entry.path for entry in read_status(self._git).tracked if entry.head_mode.startswith("100")]

    def copy_to(self, worktree: Path, paths: list[str]) -> None:
        for path in paths:
            if (self.path / path).is_file():
                copy_in(self.path / path, worktree, path)
            elif not obstacle(worktree, path):
                delete(worktree / path)

    def remove(self) -> None:
        if lock := self._lock:
            self._lock = None
            try:
                _erase(self._store, self.path)
                (_notes(self._store) / self.path.name).unlink(missing_ok=True)
            finally:
                lock.release()


def abandoned(store: Store) -> list[Path]:
    """The checkouts that crashed runs and merges have left."""
    return [_noted(note) for note in sorted(_notes(store).glob("run_*")) if not locks.is_held(note)]


def erase_abandoned(store: Store) -> None:
    for note in _notes(store).glob("run_*"):
        if lock := locks.claim(note):
            # This must not fail an unrelated run. The note stays, so the next one tries again.
            with suppress(GitError, OSError):
                _erase(store, _noted(note))
                note.unlink()
            lock.release()


def _erase(store: Store, path: Path) -> None:
    git_dir, owner = _git_dir(store, path.name), linked_to(path)
    # A copy of a repository has copies of the notes, which name the original's checkouts.
    is_ours = owner is None or owner.name != path.name or owner == git_dir.resolve() or not owner.is_dir()
    if is_ours and path.is_absolute():
        delete(path)
    delete(_private(store, path.name))
    with locks.hold(store.lock_file("worktrees")):
        delete(git_dir)


def _noted(note: Path) -> Path:
    """A crash can leave a note empty, but only before there is anything to find."""
    path = Path(os.fsdecode(note.read_bytes()))
    return path if path.name == note.name else Path(note.name)


def _notes(store: Store) -> Path:
    return store.root / "checkouts" / "notes"


def _private(store: Store, name: str) -> Path:
    return store.root / "checkouts" / name


def _git_dir(store: Store, name: str) -> Path:
    return store.root.parent / "worktrees" / name
