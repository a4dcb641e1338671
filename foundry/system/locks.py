"""File locks, which the kernel frees however their holder dies.

These are `flock` locks. They belong to an open file, not to a process, so two runs in one process
exclude each other, and a child that inherits the descriptor holds the lock too.

A lock file may be unlinked by whoever holds it: anyone who then wins the old file starts again.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

# A probe lasts microseconds, unless its process was suspended in the middle.
PROBE_PATIENCE_S = 5.0


class Lock:
    """A lock that is held while any copy of `fd` is open."""

    def __init__(self, fd: int) -> None:
        self.fd = fd

    def release(self) -> None:
        """Closes our descriptor. Processes that inherited it go on holding the lock."""
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)


def claim(path: Path) -> Lock | None:
    """Takes the lock, or returns None if it has a holder."""
    deadline = time.monotonic() + PROBE_PATIENCE_S
    while time.monotonic() < deadline:
        with ExitStack() as cleanup:
            fd = _create(path)
            cleanup.callback(os.close, fd)
            if _try_lock(fd, fcntl.LOCK_EX):
                if _is_still_at(path, fd):
                    cleanup.pop_all()
                    return Lock(fd)
            # Only a holder refuses a shared lock. If this one is granted, a probe was in the way.
            elif not _try_lock(fd, fcntl.LOCK_SH):
                return None
        time.sleep(0.001)
    return None


def is_held(path: Path) -> bool:
    """Probes with a shared lock, so that two probes never take each other for a holder."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _try_lock(fd, fcntl.LOCK_SH)
    finally:
        os.close(fd)


def try_once(path: Path, *, shared: bool = False) -> Lock | None:
    """For locks that several may hold at once, and that are therefore never probed."""
    return _take(path, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def acquire(path: Path) -> Lock:
    """Waits for the lock."""
    while (lock := _take(path, fcntl.LOCK_EX)) is None:
        continue
    return lock


@contextmanager
def hold(path: Path) -> Iterator[None]:
    """Waits for the lock, and holds it for the length of the block."""
    lock = acquire(path)
    try:
        yield
    finally:
        lock.release()


def _take(path: Path, how: int) -> Lock | None:
    with ExitStack() as cleanup, suppress(BlockingIOError):
        fd = _create(path)
        cleanup.callback(os.close, fd)
        fcntl.flock(fd, how)
        if _is_still_at(path, fd):
            cleanup.pop_all()
            return Lock(fd)
    return None


def _create(path: Path) -> int:
    # No higher, which would make the folders of a repository again after it was moved.
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


def _try_lock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_still_at(path: Path, fd: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(fd))
    except FileNotFoundError:
        return False
