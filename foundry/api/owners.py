"""Dealing with the process that owns a run: waiting for it to let go, or making it."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Callable, Collection

from foundry.errors import FoundryError
from foundry.events.log import Log
from foundry.events.run import RunEnding, RunFinished, RunOwned
from foundry.events.store import Store
from foundry.system import procs
from foundry.system.locks import is_held

POLL_S = 0.05
# An owner reads its inbox several times a second, unless it is suspended (Ctrl-Z) or stuck.
WAKE_AFTER_S = 1
GIVE_UP_AFTER_S = 10
# Long enough for both notifiers to time out.
RELEASE_PATIENCE_S = 25


def await_release(store: Store, log: Log, run_id: str) -> None:
    """Waits out a lock that is about to go: the run is ending, or only its keepers or a sweep hold it."""

    def settled() -> bool:
        if not is_held(store.lock_file(run_id)):
            return True
        owner, letting_go = _owner(log, run_id)
        return owner is not None and not letting_go

    _wait(settled, RELEASE_PATIENCE_S)


def kill_runs(store: Store, log: Log, run_ids: Collection[str]) -> None:
    """Returns when each run has finished or lost its owner. In the second case a sweep is due."""

    def live() -> list[str]:
        return [run for run in log.unfinished() if run in run_ids and is_held(store.lock_file(run))]

    for run_id in run_ids:
        log.post(run_id, RunEnding("killed", "stopped with `foundry kill`"))
    for patience_s, number in ((WAKE_AFTER_S, signal.SIGCONT), (GIVE_UP_AFTER_S, signal.SIGKILL)):
        _wait(lambda: not live(), patience_s)
        for run_id in live():
            _signal_owner(log, run_id, number)
    _wait(lambda: not live(), math.inf)


def _signal_owner(log: Log, run_id: str, number: signal.Signals) -> None:
    owner, letting_go = _owner(log, run_id)
    if owner is None or (number == signal.SIGKILL and letting_go):
        return
    if number == signal.SIGKILL and owner.embedded:
        raise FoundryError(
            f"{run_id} is driven by another program (pid {owner.pid}), which does not respond. "
            "The run will stop when it does, or when that program is ended."
        )
    with contextlib.suppress(ProcessLookupError):
        os.kill(owner.pid, number)


def _owner(log: Log, run_id: str) -> tuple[RunOwned | None, bool]:
    """The run's latest owner if it is still alive, and whether it has begun to end the run."""
    letting_go = False
    for record in reversed(log.read(run_id)):
        event = record.event
        if isinstance(event, RunOwned):
            return event if procs.identity(event.pid) == event.identity else None, letting_go
        letting_go |= isinstance(event, RunEnding | RunFinished)
    return None, letting_go


def _wait(condition: Callable[[], bool], patience_s: float) -> None:
    deadline = time.monotonic() + patience_s
    while not condition() and time.monotonic() < deadline:
        time.sleep(POLL_S)
