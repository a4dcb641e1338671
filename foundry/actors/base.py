"""What all actors share: encoded mail, a crash that is never silent, and the loop that follows the rules.

Every method of an actor runs on that actor's own thread, and blocks on nothing but the log.
"""

from abc import abstractmethod
from types import TracebackType

import pykka

from foundry.actors.crew import SUPERVISOR, Crew
from foundry.actors.journal import Journal
from foundry.actors.messages import Abort, ActorCrashed, StepDone, ToActor, Wake, decode_for_actor
from foundry.errors import LogError, describe
from foundry.rules.state import Run
from foundry.rules.steps import Step, Wait, Work


class Actor(pykka.ThreadingActor):
    """Does no work as it starts, since pykka skips `on_failure` for an error in `on_start`."""

    def __init__(self, crew: Crew, address: str) -> None:
        super().__init__()
        self.crew = crew
        self.address = address

    def on_start(self) -> None:
        self.crew.enlist_thread()

    def on_receive(self, message: bytes) -> None:
        self.handle(decode_for_actor(message))

    def on_failure(
        self,
        exception_type: type[BaseException] | None,
        exception_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        assert exception_value is not None
        if isinstance(exception_value, LogError):
            self.crew.tell_host(Abort(str(exception_value)))
        else:
            self.report_crash(describe(exception_value))

    @abstractmethod
    def handle(self, message: ToActor) -> None: ...

    @abstractmethod
    def report_crash(self, error: str) -> None: ...


class RuleFollower(Actor):
    """An actor of one run. It records what came of its last step, then asks the rules for the next."""

    def __init__(self, crew: Crew, address: str, journal: Journal, name: str) -> None:
        super().__init__(crew, address)
        self.journal = journal
        self.name = name
        self._awaited_step: int | None = None

    @abstractmethod
    def next_step(self, run: Run) -> Step: ...

    @abstractmethod
    def pass_on(self, wait: Wait) -> None:
        """Wakes the actor whose move it is, where that is not the supervisor."""

    def handle(self, message: ToActor) -> None:
        with self.journal.lock:
            if isinstance(message, StepDone) and message.step_id == self._awaited_step:
                self._awaited_step = None
                self.journal.record(self.name, message.events)
            if self._awaited_step is None:
                self._advance()

    def report_crash(self, error: str) -> None:
        self.crew.tell(SUPERVISOR, ActorCrashed(self.journal.run_id, self.name, error))

    def wake(self, address: str) -> None:
        self.crew.tell(address, Wake(self.journal.run_id))

    def wake_run(self) -> None:
        """The address of a run's actor is the run's id."""
        self.wake(self.journal.run_id)

    def _advance(self) -> None:
        while not isinstance(step := self.next_step(self.journal.state), Work | Wait):
            self.journal.record(self.name, [step])
        if self.journal.state.unannounced or step == Wait("supervisor"):
            self.wake(SUPERVISOR)
        if not isinstance(step, Wait):
            self._awaited_step = self.crew.perform(self.journal.run_id, step, self.address)
        elif step.on != "supervisor":
            self.pass_on(step)
