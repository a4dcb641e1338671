"""One launch of the engine, and the ways to drive it."""

import threading
from collections.abc import Mapping
from typing import Self

import trio

from foundry.actors.messages import Begin
from foundry.api.detached import detach
from foundry.api.follower import POLL_S
from foundry.api.history import History
from foundry.errors import UsageError
from foundry.events.spec import RunSpec
from foundry.host.loop import Host
from foundry.projections.documents import RunSummary
from foundry.system.threads import in_thread
from foundry.workspace.gates import BUILTIN_GATES, GateFunction


class Job:
    """A run that is ready to start or resume. Drive it once: `run`, `run_async`, `start` or `detach`.

    A run that is rejected, fails or is killed is a result like any other, and raises nothing.
    """

    def __init__(
        self,
        history: History,
        spec: RunSpec,
        begin: Begin,
        gates: Mapping[str, GateFunction],
        env: Mapping[str, str],
    ) -> None:
        self.id = spec.id
        self.spec = spec
        self._begin = begin
        self.finished = threading.Event()
        self._history = history
        self._host = Host(history.repository.store, begin, gates, env)
        self._gates = gates
        self._env = env
        # Off the main thread, trio installs no signal handler.
        self._thread = threading.Thread(target=self._drive, name=f"foundry-{self.id}")
        self._error: BaseException | None = None
        self._driven = False

    def run(self) -> RunSummary:
        """Blocks until the run has ended."""
        return self.start().wait()

    async def run_async(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> RunSummary:
        """The same, for trio. Cancelling it kills the run. `nursery.start` returns once it has begun."""
        await trio.lowlevel.checkpoint()
        self._claim()
        self._thread.start()
        try:
            await in_thread(self._host.opened.wait)
            if not self._host.refused:
                task_status.started()
            while not self.finished.is_set():
                await trio.sleep(POLL_S)
            return await in_thread(self.wait)
        except BaseException:
            self.kill("the program that started this run cancelled it")
            with trio.CancelScope(shield=True):
                await in_thread(self._thread.join)
            raise

    def start(self) -> Self:
        """Drives the run on a thread of this process, and returns once it is in the log."""
        self._claim()
        self._thread.start()
        self._await(self._host.opened)
        if self._host.refused:
            self.wait()
        return self

    def wait(self) -> RunSummary:
        """Waits for a started run. If this is interrupted, as by Ctrl-C, the run is killed first."""
        if self._thread.ident is None:
            raise UsageError(f"{self.id} was not started here. Call `start` first, or follow it by its id.")
        self._await(self.finished)
        self._thread.join()
        if self._error:
            raise self._error
        return self._history.summary(self.id)

    def detach(self) -> str:
        """Hands the run to a process of its own, which outlives this one and knows only the builtin gates."""
        if own := ", ".join(sorted(self._gates.keys() - BUILTIN_GATES.keys())):
            raise UsageError(f"A detached run would lack this program's gates ({own}). Use `start` instead.")
        self._claim()
        detach(self._history.repository.store, self._begin, self._env)
        return self.id

    def kill(self, detail: str = "stopped by the program that started it") -> None:
        """Asks the run to stop, without waiting. Safe from any thread or signal handler."""
        self._host.quit(detail)

    def _claim(self) -> None:
        if self._driven:
            raise UsageError(f"The job for {self.id} has been started already. Prepare a new one.")
        self._driven = True

    def _await(self, event: threading.Event) -> None:
        try:
            event.wait()
        except BaseException:
            self.kill("interrupted")
            self._thread.join()
            raise

    def _drive(self) -> None:
        try:
            trio.run(self._host.serve)
        except BaseException as error:
            self._error = error
        finally:
            self.finished.set()
