"""Putting runs in the queue, starting those whose turn has come, and taking runs out."""

import json
import os
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from foundry.errors import FoundryError, UsageError, describe
from foundry.events.log import Log
from foundry.events.record import AnyEvent, Record
from foundry.events.run import RunEnding, RunFinished, RunHalted
from foundry.events.store import Store
from foundry.queue import LOCK
from foundry.queue.state import QueueState
from foundry.rules.run import SUPERVISOR
from foundry.system import locks
from foundry.system.clock import now_ms

OPENED = b"opened"
# `clean` may hold a run's lock for a moment.
_TRIES = 3

# A run's id, its last `seq`, and its new events.
Addition = tuple[str, int, Sequence[AnyEvent]]


def append(log: Log, additions: Iterable[Addition]) -> None:
    """For runs that have no actor. All are stored or none, and are on disk when this returns."""
    now = now_ms()
    numbered = ((run, each) for run, last, events in additions for each in enumerate(events, last + 1))
    log.append([Record(run, seq, now, SUPERVISOR, event) for run, (seq, event) in numbered])
    log.flush()


def withdraw(log: Log, runs: Collection[str] | None, ending: RunEnding) -> list[str]:
    """Ends those of `runs` that are queued, or all that are, and returns them. Hold the queue's lock."""
    chosen = [each for each in log.queued() if runs is None or each.run in runs]
    events = ending, RunHalted(), RunFinished(ending.status, ending.detail, ending.cause)
    if chosen:
        append(log, ((each.run, each.seq, events) for each in chosen))
    return [each.run for each in chosen]


def start_next(store: Store, env: Mapping[str, str]) -> None:
    """Returns once each run that has a slot is in a process of its own, which gets `env`."""
    failures = 0
    with store.open_log() as log, locks.hold(store.lock_file(LOCK)):
        # Looked at anew each time, since a run may fail as it starts, and that may hold the rest.
        while runs := QueueState(store, log).next_runs():
            with ThreadPoolExecutor() as threads:
                starts = {run: threads.submit(detach, store, run, env) for run in runs}
            errors = [(run, error) for run, start in starts.items() if (error := start.exception())]
            failures += bool(errors)
            if failures == _TRIES:
                run, error = errors[0]
                # Not bad usage, which would say that nothing was queued and invite queueing it twice.
                raise FoundryError(
                    f"{run} stays queued, since it could not be started: {describe(error)}\n"
                    "Put that right, then: foundry queue"
                ) from error


def detach(store: Store, run: str, env: Mapping[str, str], order: bytes = b"") -> None:
    """Has a process of its own carry out the encoded `order`, or else take a queued run's turn.

    Returns once that is in the log, so that the run's id can be used at once.
    """
    named = {name: os.environ[name] for name in ("GIT_DIR", "GIT_WORK_TREE") if os.environ.get(name)}
    told = subprocess.run(
        [sys.executable, "-Xutf8", "-P", "-m", "foundry.api.detached", store.root, run],
        # Unlike msgspec, json can carry a variable whose bytes are not UTF-8.
        input=json.dumps(dict(env)).encode() + b"\n" + order,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        # These may be relative to this folder.
        env=os.environ | {name: os.path.realpath(path) for name, path in named.items()},
        # The folder that the queue was filled from may be gone by morning.
        cwd=None if order else store.root,
    ).stdout
    if not told.endswith(OPENED):
        raise UsageError(told.decode(errors="replace").strip() or "The run's process ended before it began.")
