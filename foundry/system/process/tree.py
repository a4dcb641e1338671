"""Finding and ending trees of processes.

Keepers load this file on its own, so it imports nothing of Foundry's, and psutil only where needed.
"""

# ruff: noqa: PTH123 (pathlib would slow the start of the keepers' server)

import os
import signal
import sys
import time
from collections.abc import Callable, Iterable

# Holds one mark for each Foundry above a process, since a run's commands may start runs of their own.
MARKER = "FOUNDRY_KEPT_BY"
# How the mark of an agent ends.
AGENT = "/agent/"
GRACE_S = 1.0
# Even SIGKILL does not end another user's process, or one that is stuck in the kernel.
GIVE_UP_S = 6.0


class Process:
    """A row of the process table. No two processes ever share both `pid` and `identity`."""

    def __init__(self, pid: int, parent: int, session: int, identity: str, dead: bool) -> None:
        self.pid = pid
        self.parent = parent
        self.session = session
        self.identity = identity
        self.dead = dead


if sys.platform == "linux":
    with open("/proc/sys/kernel/random/boot_id") as _file:
        _BOOT_ID = _file.read().strip()

    def describe(pid: int) -> Process | None:
        # psutil's create_time() moves when the clock is set. Ticks since boot do not.
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                fields = file.read().rpartition(b")")[2].split()
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return None
        state, parent, session, threads, ticks = (fields[index] for index in (0, 1, 3, 17, 19))
        # A process whose main thread has returned shows as a zombie while its other threads run.
        dead = state in (b"Z", b"X") and int(threads) <= 1
        return Process(pid, int(parent), int(session), f"{_BOOT_ID}:{int(ticks)}", dead)

    def _pids() -> list[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208

else:
    import psutil

    def describe(pid: int) -> Process | None:
        try:
            found = psutil.Process(pid)
            dead = found.status() == psutil.STATUS_ZOMBIE
            # psutil shifts create_time() by any change of the clock since it was imported. The hash is
            # of the pid and the start time as the kernel keeps it.
            return Process(pid, found.ppid(), os.getsid(pid), str(hash(found)), dead)
        except (psutil.Error, ProcessLookupError, PermissionError):
            return None

    def _pids() -> list[int]:
        return psutil.pids()


def living() -> dict[int, Process]:
    return {pid: found for pid in _pids() if (found := describe(pid)) and not found.dead}


def input_pipe(pid: int) -> str | None:
    """Which pipe or socket is the process's stdin. Only Linux tells."""
    try:
        target = os.readlink(f"/proc/{pid}/fd/0")  # noqa: PTH115
    except OSError:
        return None
    return target if target.startswith(("pipe:", "socket:")) else None


def with_descendants(roots: set[int], table: dict[int, Process]) -> list[int]:
    """`roots` and everything below them, each after its parent."""
    children: dict[int, list[int]] = {}
    for process in table.values():
        children.setdefault(process.parent, []).append(process.pid)

    def walk(tops: Iterable[int]) -> list[int]:
        found, unvisited = list(tops), dict(children)
        for pid in found:
            found.extend(unvisited.pop(pid, ()))
        return found

    # One root may lie below another, so the order comes from a second walk, from the true tops.
    members = set(walk(roots))
    return walk(pid for pid in members if pid not in table or table[pid].parent not in members)


class Family:
    """What a process started, as far as its session, its tree and a mark in the environment can tell.

    This misses a daemon that has left the first two and cleared or overwritten its environment.
    `mark` is `RUN/CHILD/` for the family of one child, or `RUN/` for those of a whole run.
    """

    def __init__(self, pid: int, identity: str, mark: str, *, session: int | None) -> None:
        self._known = {(pid, identity)}
        self._mark = mark
        self._session = session

    def members(self) -> list[int]:
        """The living members, each after its parent. Never the caller or its ancestors."""
        table = living()
        spared = os.getpid()
        while spared in table:
            spared = table.pop(spared).parent
        if not any(process.session == self._session for process in table.values()):
            self._session = None  # The id of an empty session is free to go to a stranger.
        members = with_descendants({pid for pid in table if self._includes(table[pid])}, table)
        # A member that outlives its parent drops out of the tree, so it is remembered.
        self._known.update((pid, table[pid].identity) for pid in members)
        return members

    def end(self) -> list[int]:
        """Returns the members that could not be ended."""
        return end_all(lambda: self.members() or None, lambda pids: under_agents(pids, self._mark))

    def _includes(self, process: Process) -> bool:
        return (
            (process.pid, process.identity) in self._known
            or process.session == self._session
            or any(mark.startswith(self._mark) for mark in _marks_of(process.pid))
        )


def _marks_of(pid: int) -> list[str]:
    import psutil

    try:
        return psutil.Process(pid).environ().get(MARKER, "").split()
    except (psutil.Error, OSError):
        return []


def agent_parts(pids: list[int], agent: int, pipe: str | None) -> list[int]:
    """Those in the agent's session, or in that of a process to which a wrapper handed the agent's `pipe`.

    That takes in adapters and engines, and leaves out commands, which get sessions of their own.
    """
    table = [process for pid in pids if (process := describe(pid))]
    sessions = {agent, *(process.session for process in table if pipe and input_pipe(process.pid) == pipe)}
    return [process.pid for process in table if process.session in sessions]


def under_agents(pids: list[int], prefix: str = "") -> list[int]:
    """Agents together with their commands, since only an agent's keeper can tell the two apart."""
    return [pid for pid in pids if any(m.startswith(prefix) and m.endswith(AGENT) for m in _marks_of(pid))]


def end_all(
    find: Callable[[], list[int] | None], agents: Callable[[list[int]], list[int]] = lambda _: []
) -> list[int]:
    """Sends SIGTERM and later SIGKILL, until `find` gives None. Returns the pids that outlasted both.

    `find` lists parents first. SIGTERM goes out once, which leaves a handler free to run commands.
    Those that `agents` picks get SIGKILL before any other is signalled. An agent that had a grace period
    would see its command end, and pay to tell its model.
    """
    started = time.monotonic()
    warned = False
    while (pids := find()) is not None:
        waited = time.monotonic() - started
        if not warned:
            _signal_children_first(pids, signal.SIGTERM, killed_first=agents(pids))
            started, warned = time.monotonic(), True
        elif waited > GRACE_S:
            _signal_children_first(pids, signal.SIGKILL)
            if waited > GIVE_UP_S:
                return pids
        time.sleep(min(0.001 + waited / 4, 0.05))
    return []


def _signal_children_first(pids: list[int], number: int, killed_first: Iterable[int] = ()) -> None:
    # Parents are frozen first, or a shell would see its command die and go on to the next one.
    # The thaw also wakes a process that was already stopped, which could not act on SIGTERM.
    for order, sent in (
        (pids, signal.SIGSTOP),
        (killed_first, signal.SIGKILL),
        (pids[::-1], number),
        (pids[::-1], signal.SIGCONT),
    ):
        for pid in order:
            try:
                os.kill(pid, sent)
            except (ProcessLookupError, PermissionError):
                continue
