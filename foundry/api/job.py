"""One launch of the engine, and the ways to drive it."""

import threading
from typing import Self

import trio

from foundry.api.follower import POLL_S
from foundry.api.history import History
from foundry.api.launch import Driver
from foundry.errors import UsageError
from foundry.events.run import RunEnding
from foundry.events.spec import RunSpec
from foundry.projections.documents import RunSummary
from foundry.system.threads import in_thread


class Job:
    """A run that is ready to start or resume. Drive it once: `run`, `run_async`, `start` or `detach`.

    A run that is rejected, fails or is killed is a result like any other, and raises nothing. Of rival
    attempts, `id` is the first one's, and the result is the winner's.
    """

    def __init__(self, history: History, spec: RunSpec, driver: Driver) -> None:
        self.id = spec.id
        self.spec = spec
        self.finished = threading.Event()
        self.was_killed = False
        self._history = history
        self._driver = driver
        # Off the main thread, trio installs no signal handler.
        self._thread = threading.Thread(target=self._drive, name=f"foundry-{self.id}")
        self._result = spec.id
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
            await in_thread(self._driver.opened.wait)
            if not self._driver.refused:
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
        self._await(self._driver.opened)
        if self._driver.refused:
            self.wait()
        return self

    def wait(self) -> RunSummary:
        """Waits for a started run. If this is interrupted, as by Ctrl-C, the run is killed first."""
        if self._thread.ident is None:
            raise UsageError(f"{self.id} was not started here. Call `start` first, or follow it by its id.")
        self._await(self.finished)
        self._thread.join()
        if not (self._driver.refused or self._history.has(self.id)):
            self._history.repository.store.require_in_place(self.id)
        if self._error:
            raise self._error
        return self._history.summary(self._result)

    def detach(self) -> str:
        """Hands the run to a process of its own, which outlives this one and knows only the builtin gates."""
        self._claim()
        try:
            self._driver.detach()
        except UsageError:
            self._driven = False
            raise
        return self.id

    def kill(self, detail: str = "stopped by the program that started it") -> None:
        """Asks the run to stop, without waiting. Safe from any thread or signal handler."""
        self.end(RunEnding("killed", detail))

    def end(self, ending: RunEnding) -> None:
        self.was_killed = True
        self._driver.quit(ending)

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
            self._result = self._driver.drive()
        except BaseException as error:
            self._error = error
        finally:
            self.finished.set()
