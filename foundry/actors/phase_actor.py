"""The actor of one round of a phase. It judges the round, and retires when that is done."""

from foundry.actors.base import RuleFollower
from foundry.actors.crew import Crew
from foundry.actors.journal import Journal
from foundry.actors.messages import TurnWanted
from foundry.rules import phase as phase_rules
from foundry.rules.state import Run
from foundry.rules.steps import Step, Wait


class PhaseActor(RuleFollower):
    def __init__(self, crew: Crew, address: str, journal: Journal, phase: str, round_number: int) -> None:
        super().__init__(crew, address, journal, f"phase:{phase}")
        self._round_number = round_number

    def next_step(self, run: Run) -> Step:
        # A wake can still be in the mailbox when the next round, which has its own actor, has begun.
        return phase_rules.next_step(run) if run.rounds_started == self._round_number else Wait("run")

    def pass_on(self, wait: Wait) -> None:
        if wait.on == "droid":
            self.crew.tell(self.journal.run_id, TurnWanted())
        else:
            self.crew.dismiss(self.address)
            self.wake_run()
