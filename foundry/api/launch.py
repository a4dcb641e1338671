"""The ways in which a job gets its work done: by a host of its own, or by waking a paused run."""

import threading
import time
from collections.abc import Mapping
from typing import Protocol

import msgspec
import trio

from foundry.actors.messages import Begin
from foundry.api.answering import ANSWER_PATIENCE_S
from foundry.api.follower import POLL_S
from foundry.api.history import History
from foundry.api.owners import await_release, kill_runs
from foundry.errors import UsageError
from foundry.events.queue import RunWoken
from foundry.events.run import RunEnding, RunResumed, RunStarted
from foundry.events.spec import RunSpec
from foundry.events.values import Value
from foundry.host.loop import Host
from foundry.queue.changes import detach
from foundry.rules.fork import checkpoints_of, inherits_plan
from foundry.system.desktop import staying_awake
from foundry.workspace import attachments
from foundry.workspace.gates import BUILTIN_GATES, GateFunction
from foundry.workspace.worktree import Worktree

_HANDED_OVER = RunEnding("killed", "stopped while paused, to be resumed with changes")


class Order(Value, frozen=True):
    """What a launch is to do. One that `takes_over` first stops the process that holds the run paused."""

    spec: RunSpec
    begin: Begin
    takes_over: bool = False


class Driver(Protocol):
    """`opened` is set once the order is in the log, or is `refused` and never will be."""

    opened: threading.Event

    @property
    def refused(self) -> bool: ...

    def drive(self) -> str:
        """Blocks until all is done, and returns the id of the run that is the result."""

    def quit(self, ending: RunEnding) -> None:
        """Safe from any thread or signal handler, at any time."""

    def detach(self) -> None: ...


class Launch:
    def __init__(
        self, history: History, order: Order, gates: Mapping[str, GateFunction], env: Mapping[str, str]
    ) -> None:
        self.history, self.order, self.gates, self.env = history, order, gates, env
        self._store = history.repository.store
        self._host = Host(self._store, order.begin, gates, env, self._prepare)
        self.opened = self._host.opened

    @property
    def refused(self) -> bool:
        return self._host.refused

    def drive(self) -> str:
        with staying_awake():
            trio.run(self._host.serve)
        return self.order.spec.id

    def quit(self, ending: RunEnding) -> None:
        self._host.quit(ending)

    def detach(self) -> None:
        if own := ", ".join(sorted(self.gates.keys() - BUILTIN_GATES.keys())):
            raise UsageError(f"A detached run would lack this program's gates ({own}). Use `start` instead.")
        order = msgspec.structs.replace(
            self.order, begin=msgspec.structs.replace(self.order.begin, embedded=False)
        )
        detach(self._store, order.spec.id, self.env, msgspec.json.encode(order))

    def _prepare(self) -> None:
        """Before the run is in the log, so that it never depends on a parent's files, or on the person's."""
        spec, opening, store = self.order.spec, self.order.begin.opening, self._store
        if isinstance(opening, RunStarted | RunResumed):
            attachments.keep(
                store, spec.id, (spec if isinstance(opening, RunStarted) else opening).attachments
            )
        if isinstance(opening, RunStarted) and spec.fork:
            worktree = Worktree(spec.place, spec.plan.settings, store, spec.id)
            worktree.pin(checkpoints_of(spec.fork))
            if inherits_plan(spec):
                worktree.inherit_plan(spec.fork.parent)
        if self.order.takes_over and self.history.summary(spec.id).status == "paused":
            with store.open_log() as log:
                kill_runs(store, log, [spec.id], _HANDED_OVER)
                await_release(store, log, spec.id)


class Publishing:
    """Another driver, after which finished work goes to a pull request."""

    def __init__(self, driver: Driver, history: History, env: Mapping[str, str]) -> None:
        self._driver, self._history, self._env = driver, history, env
        self.opened, self.quit, self.detach = driver.opened, driver.quit, driver.detach

    @property
    def refused(self) -> bool:
        return self._driver.refused

    def drive(self) -> str:
        from foundry.api.publishing import publish_ending  # An HTTP client would slow the start of every run.

        run = self._driver.drive()
        publish_ending(self._history, self._env, run)
        return run


class Waking:
    """A paused run goes on in the process that has it, and this one only follows."""

    refused = False

    def __init__(self, history: History, run: str) -> None:
        self.opened = threading.Event()
        self._history, self._run = history, run
        self._ending: RunEnding | None = None

    def drive(self) -> str:
        try:
            self.detach()
        finally:
            self.opened.set()
        store = self._history.repository.store
        with self._history.follower(self._run) as follower, store.open_log() as log:
            while follower.poll() or follower.summary.live:
                if self._ending:
                    kill_runs(store, log, [self._run], self._ending)
                time.sleep(POLL_S)
        return self._run

    def quit(self, ending: RunEnding) -> None:
        self._ending = ending

    def detach(self) -> None:
        """Returns once the pause is over, unless its process is suspended."""
        with self._history.follower(self._run) as follower, self._history.repository.store.open_log() as log:
            follower.poll()
            if (pause := follower.summary.resumes_at) is None:
                return
            log.post(self._run, RunWoken("person"))
            deadline = time.monotonic() + ANSWER_PATIENCE_S
            while follower.summary.resumes_at == pause and time.monotonic() < deadline:
                time.sleep(POLL_S)
                follower.poll()
