"""The actor of one agent's session, on any harness. It runs the turns and answers the agent's requests.

It asks the host for news one batch at a time, so an agent that floods fills its own pipe and no mailbox.
"""

from foundry.actors.base import RuleFollower
from foundry.actors.crew import Crew
from foundry.actors.journal import Journal
from foundry.rules import session as session_rules
from foundry.rules.state import Run
from foundry.rules.steps import Step, Wait


class DroidActor(RuleFollower):
    def __init__(self, crew: Crew, address: str, journal: Journal, agent: str) -> None:
        super().__init__(crew, address, journal, f"droid:{agent}")
        self._agent = agent

    def next_step(self, run: Run) -> Step:
        return session_rules.next_step(run, self._agent)

    def pass_on(self, wait: Wait) -> None:
        self.wake_run()
