"""The actor of a run. It sequences the phases, and owns the sessions so that they outlive a phase."""

from foundry.actors.base import RuleFollower
from foundry.actors.crew import Crew
from foundry.actors.droid_actor import DroidActor
from foundry.actors.journal import Journal
from foundry.actors.messages import ToActor, TurnWanted
from foundry.actors.phase_actor import PhaseActor
from foundry.rules import run as run_rules
from foundry.rules.state import Run
from foundry.rules.steps import Step, Wait


class RunActor(RuleFollower):
    def __init__(self, crew: Crew, address: str, journal: Journal) -> None:
        super().__init__(crew, address, journal, "run")

    def next_step(self, run: Run) -> Step:
        return run_rules.next_step(run)

    def handle(self, message: ToActor) -> None:
        if not isinstance(message, TurnWanted):
            super().handle(message)
        elif turn := self.journal.state.turn:
            address = f"{self.address}/droid/{turn.agent}"
            self.crew.hire(DroidActor, address, self.journal, turn.agent)
            self.wake(address)

    def pass_on(self, wait: Wait) -> None:
        run = self.journal.state
        assert run.round is not None, "a run waits only for its supervisor or its phase"
        # `dismiss` goes by prefix, so without the last slash round 1 would take round 10 with it.
        address = f"{self.address}/phase/{run.rounds_started}/"
        self.crew.hire(PhaseActor, address, self.journal, run.round.phase.name, run.rounds_started)
        self.wake(address)
