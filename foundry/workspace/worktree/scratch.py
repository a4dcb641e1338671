"""The worktree in which a merge checks its result. Merges take turns, so a repository has at most one.

A note says where it is for as long as it may exist, so that anyone can remove it after a crash.
"""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from foundry.errors import GitError
from foundry.events.spec import Base, Place, Settings
from foundry.events.store import Store
from foundry.system import locks
from foundry.workspace.files import write_atomically
from foundry.workspace.worktree import lifecycle
from foundry.workspace.worktree.layout import Layout

# Added to the names of the run's worktree and branch.
SCRATCH = "-merge"


def reserve(store: Store, run: Place, commit: str) -> Place:
    """A place beside the run's, for the holder of the merge lock."""
    place = replace(
        run, worktree=run.worktree + SCRATCH, branch=run.branch + SCRATCH, base=Base(commit, commit, None)
    )
    write_atomically(_note(store), msgspec.json.encode(place).decode())
    return place


def name_of(place: Place) -> str:
    return Path(place.worktree).name


def erase(store: Store, checkout: str, lock_fd: int) -> None:
    """Removes all trace of it, if there is one. `lock_fd` holds the merge lock."""
    if not _note(store).exists():
        return
    place = replace(msgspec.json.decode(_note(store).read_bytes(), type=Place), checkout=checkout)
    layout = Layout(place, Settings(), store, name_of(place), lock_fd)
    lifecycle.remove(layout, save=False)
    lifecycle.forget(layout.shared, store, layout.run_id)
    _note(store).unlink()


def erase_if_abandoned(store: Store, checkout: str) -> None:
    if _note(store).exists() and (lock := locks.claim(store.lock_file("merge"))):
        try:
            # This must not fail an unrelated run. The next merge tries again, and reports the error.
            with suppress(GitError, OSError):
                erase(store, checkout, lock.fd)
        finally:
            lock.release()


def _note(store: Store) -> Path:
    return store.root / "merge-worktree.json"
