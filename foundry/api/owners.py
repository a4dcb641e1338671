"""Dealing with the process that owns a run: waiting for it to let go, or making it."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Collection, Iterator

from foundry.api.follower import live_runs
from foundry.errors import FoundryError, LogError
from foundry.events.integrity import Damage
from foundry.events.log import Log
from foundry.events.run import RunEnding, RunFinished, RunOwned
from foundry.events.store import Store
from foundry.rules.machines import replay
from foundry.system.locks import claim, is_held
from foundry.system.process import pids

POLL_S = 0.05
# An owner reads its inbox several times a second, unless it is suspended (Ctrl-Z) or stuck.
ROUND_S = 1
GIVE_UP_AFTER_S = 10
WIND_DOWN_PATIENCE_S = 120
# Long enough for both notifiers to time out.
RELEASE_PATIENCE_S = 25

KILL = RunEnding("killed", "stopped with `foundry kill`")


def await_release(store: Store, log: Log, run_id: str) -> None:
    """Waits out a lock that is about to go: the run is ending, or only its keepers or a sweep hold it."""

    def settled() -> bool:
        if not is_held(store.lock_file(run_id)):
            return True
        owner, letting_go = _owner(log, run_id)
        return owner is not None and not letting_go

    _wait(settled, RELEASE_PATIENCE_S)


@contextlib.contextmanager
def holding(store: Store, run_id: str) -> Iterator[bool]:
    """Holds the lock of a run that has ended, which needs no actor. False if some process has the run."""
    with store.open_log() as log:
        await_release(store, log, run_id)
    lock = claim(store.lock_file(run_id))
    try:
        yield lock is not None
    finally:
        if lock:
            lock.release()


def kill_runs(store: Store, log: Log, run_ids: Collection[str], ending: RunEnding = KILL) -> None:
    """Returns when each run has finished or lost its owner. In the second case a sweep is due."""
    live = set(run_ids)

    def all_ended() -> bool:
        busy = (run_id for run_id in live if is_held(store.lock_file(run_id)) and _is_asked(log, run_id))
        live.intersection_update({*live_runs(store, log), *busy})
        return not live

    # Asked anew each round: an owner can be suspended again, and one that is just opening drops old kills.
    rounds = 0
    while not all_ended():
        if rounds * ROUND_S >= WIND_DOWN_PATIENCE_S:
            raise FoundryError(
                f"{', '.join(sorted(live))} is still ending, most likely inside a slow git command. "
                "It ends when that does, and starts nothing new. See `foundry watch`."
            )
        try:
            _ask_to_stop(log, live, ending)
        except LogError as error:
            # A full disk or a locked log must not keep an agent running.
            for owner in _owners(log, live):
                if not owner.embedded:
                    _signal(owner, signal.SIGKILL)
            _wait(all_ended, GIVE_UP_AFTER_S)
            outcome = f"{', '.join(sorted(live))} is still live" if live else "Stopped, but not recorded"
            raise LogError(f"{outcome}. {error}") from error
        _wait(all_ended, ROUND_S)
        rounds += 1
        if rounds * ROUND_S >= GIVE_UP_AFTER_S:
            for run_id in live:
                _end_deaf_owner(log, run_id)


def _is_asked(log: Log, run_id: str) -> bool:
    """Whether a run that has finished is being merged, discarded or tried."""
    try:
        run = replay(log.read(run_id)).run
    except LogError:
        return False
    return run.is_asked


def _ask_to_stop(log: Log, run_ids: Collection[str], ending: RunEnding) -> None:
    # All are woken first, since one that was suspended in the middle of a write keeps the log locked.
    for owner in _owners(log, run_ids):
        _signal(owner, signal.SIGCONT)
    for run_id in run_ids:
        if ending not in log.inbox(run_id).values():
            log.post(run_id, ending)


def _end_deaf_owner(log: Log, run_id: str) -> None:
    owner, letting_go = _owner(log, run_id)
    if owner is None or letting_go:
        return
    if owner.embedded:
        raise FoundryError(
            f"{run_id} is driven by another program (pid {owner.pid}), which does not respond. "
            "The run will stop when it does, or when that program is ended."
        )
    _signal(owner, signal.SIGKILL)


def _signal(owner: RunOwned, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(owner.pid, number)


def _owners(log: Log, run_ids: Collection[str]) -> Iterator[RunOwned]:
    return filter(None, (_owner(log, run_id)[0] for run_id in run_ids))


def _owner(log: Log, run_id: str) -> tuple[RunOwned | None, bool]:
    """The run's latest owner if it is still alive, and whether it has begun to end the run."""
    try:
        records = log.stored(run_id)
    except Damage as damage:
        records = damage.before
    letting_go = False
    for record in reversed(records):
        event = record.event
        if isinstance(event, RunOwned):
            return event if pids.identity(event.pid) == event.identity else None, letting_go
        letting_go |= isinstance(event, RunEnding | RunFinished)
    return None, letting_go


def _wait(condition: Callable[[], bool], patience_s: float) -> None:
    deadline = time.monotonic() + patience_s
    while not condition() and time.monotonic() < deadline:
        time.sleep(POLL_S)
