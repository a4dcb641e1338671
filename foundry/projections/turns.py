"""Books each turn's attempt, model and spend to its phase."""

from collections.abc import Mapping
from dataclasses import dataclass

from foundry.events.session import PromptSent, SessionOpened, TurnEnded, UsageReported
from foundry.events.spec import Price
from foundry.events.values import Brief
from foundry.projections.progress import PhaseProgress
from foundry.rules.spend import priced

_CUT_SHORT = ("died", "silent", "interrupted")


@dataclass(slots=True)
class _Turn:
    phase: PhaseProgress
    prompted: bool = False
    reported: bool = False
    over: bool = False


class TurnLedger:
    """A prompt opens a gap in its phase's tally, closed by an orderly end with a report, or a recovery."""

    def __init__(self) -> None:
        self.prices: Mapping[str, Price] = {}
        self._turn: _Turn | None = None
        # Both by agent, since one session serves all of an agent's phases.
        self._models: dict[str | None, str] = {}
        self._unrecovered: dict[str | None, PhaseProgress] = {}

    def requested(self, phase: PhaseProgress, brief: Brief) -> None:
        if self._turn is not None and self._turn.prompted and not self._turn.over:
            self._unrecovered[self._turn.phase.agent] = self._turn.phase
        self._turn = _Turn(phase)
        if brief.cause != "denied" and not brief.interrupted:
            phase.attempts += 1

    def opened(self, event: SessionOpened) -> None:
        if self._turn is not None and event.model:
            self._models[self._turn.phase.agent] = event.model

    def prompted(self, _: PromptSent) -> None:
        if (turn := self._turn) is not None and not turn.prompted:
            turn.prompted = True
            turn.phase.tally.gaps += 1
            self._unrecovered.pop(turn.phase.agent, None)
            self._ran(turn.phase, self._models.get(turn.phase.agent))

    def reported(self, event: UsageReported) -> None:
        if (turn := self._turn) is None:
            return
        phase = turn.phase
        if not event.recovered:
            turn.reported = True
            self._ran(phase, event.model)
        elif phase.agent in self._unrecovered:
            phase = self._unrecovered.pop(phase.agent)
            phase.tally.gaps -= 1
        phase.tally.add(priced(event.usage, event.model or phase.model, self.prices))

    def ended(self, event: TurnEnded) -> None:
        if (turn := self._turn) is None or turn.over or not turn.prompted:
            return
        turn.over = True
        self._ran(turn.phase, event.model)
        if event.ending in _CUT_SHORT:
            self._unrecovered[turn.phase.agent] = turn.phase
        elif turn.reported:
            turn.phase.tally.gaps -= 1

    def _ran(self, phase: PhaseProgress, model: str | None) -> None:
        if model:
            phase.model = self._models[phase.agent] = model
