"""The actor of one round of a phase. It holds that round's state, and lives until the round has finished."""

from foundry.actors.base import Actor
from foundry.actors.messages import Recorded, ToActor
from foundry.rules import phase


class PhaseActor(Actor):
    _round: phase.Round | None = None

    def handle(self, message: ToActor) -> None:
        assert isinstance(message, Recorded)
        if isinstance(message.state, phase.Round):
            self._round = message.state
        for news in message.news:
            self._round = phase.evolve(self._round, news)
        assert self._round
        self.propose(message.seq, phase.next_step(self._round))
