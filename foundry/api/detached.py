"""The process of a run that is detached or queued. `queue.changes.detach` starts it."""

import json
import os
import sys
from pathlib import Path

import msgspec

from foundry.actors.messages import Begin
from foundry.api.contest import launch_for
from foundry.api.history import History
from foundry.api.job import Job
from foundry.api.launch import Order
from foundry.api.resuming import plan_dequeue
from foundry.api.signals import killed_by_signals
from foundry.errors import FoundryError, describe
from foundry.events.run import RunEnding
from foundry.events.store import Store
from foundry.queue.changes import OPENED, withdraw
from foundry.rules.machines import replay
from foundry.workspace.gates import BUILTIN_GATES
from foundry.workspace.repository import place_today


def main() -> None:
    store, run = Store(Path(sys.argv[1])), sys.argv[2]
    env, given = json.loads(sys.stdin.buffer.readline()), sys.stdin.buffer.read()
    # The parent waits for this process, so the run goes on in a child that nobody has to reap.
    if os.fork():
        os._exit(0)
    parent = sys.stderr.fileno()
    try:
        parent = _leave_parents_pipe(store, run)
        if (order := msgspec.json.decode(given, type=Order) if given else _turn_of(store, run)) is None:
            _let_go(parent)
            return
        history = History(place_today(order.spec.place, store).checkout)
        job = Job(history, order.spec, launch_for(history, order, BUILTIN_GATES, env))
        with killed_by_signals(job.end):
            job.start()
            # The queue knows of its runs in any case.
            if not _let_go(parent) and given:
                job.kill("stopped before it had detached")
            parent = sys.stderr.fileno()
            job.wait()
    except (FoundryError, OSError) as error:
        os.write(parent, f"{describe(error)}\n".encode())
        sys.exit(1)


def _turn_of(store: Store, run: str) -> Order | None:
    """None if the run cannot start, and has failed for that. The parent holds the queue's lock."""
    with store.open_log() as log:
        try:
            state = replay(log.read(run)).run
            return Order(state.spec, Begin(run, plan_dequeue(store, log, state), embedded=False))
        except FoundryError as error:
            withdraw(log, [run], RunEnding("failed", describe(error), "config"))
    return None


def _leave_parents_pipe(store: Store, run: str) -> int:
    """Returns a copy that no child inherits. The parent reads until every copy has closed."""
    store.open_log().close()
    folder = store.run_folder(run)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "detached.log").open("ab") as own_output:
        parent = os.dup(sys.stdout.fileno())
        for stream in (sys.stdout, sys.stderr):
            os.dup2(own_output.fileno(), stream.fileno())
    return parent


def _let_go(parent: int) -> bool:
    """False if the parent is gone, and so has told nobody of the run."""
    try:
        return bool(os.write(parent, OPENED))
    except BrokenPipeError:
        return False
    finally:
        os.close(parent)


if __name__ == "__main__":
    main()
