"""Books each turn's attempt, model and spend to its phase."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from foundry.events.session import PromptSent, SessionOpened, TurnEnded, UsageReported
from foundry.events.spec import Price
from foundry.events.values import Brief, Usage
from foundry.projections.progress import PhaseProgress
from foundry.rules.spend import priced

_CUT_SHORT = ("died", "silent", "interrupted")


@dataclass(slots=True)
class BookedTurn:
    """`seq` is the event that requested it. `spends` are priced, each with the model that ran."""

    phase: PhaseProgress
    seq: int
    cause: str
    model: str | None = None
    spends: list[tuple[str | None, Usage]] = field(default_factory=list)
    gaps: int = 0
    prompted: bool = False
    reported: bool = False
    ending: str | None = None

    def count_gap(self, change: int) -> None:
        self.gaps += change
        self.phase.tally.gaps += change


class TurnLedger:
    """A prompt opens a gap in its phase's tally, closed by an orderly end with a report, or a recovery."""

    def __init__(self) -> None:
        self.prices: Mapping[str, Price] = {}
        self.turns: list[BookedTurn] = []
        self._turn: BookedTurn | None = None
        self._reports: list[tuple[BookedTurn, str | None, Usage]] = []
        # Both by agent, since one session serves all of an agent's phases.
        self._models: dict[str | None, str] = {}
        self._unrecovered: dict[str | None, BookedTurn] = {}

    def requested(self, phase: PhaseProgress, brief: Brief, seq: int) -> None:
        if self._turn is not None and self._turn.prompted and not self._turn.ending:
            self._unrecovered[self._turn.phase.agent] = self._turn
        self._turn = BookedTurn(phase, seq, brief.cause)
        self.turns.append(self._turn)
        if brief.cause != "denied" and not brief.interrupted:
            phase.attempts += 1

    def opened(self, event: SessionOpened) -> None:
        if self._turn is not None and event.model:
            self._models[self._turn.phase.agent] = event.model

    def prompted(self, _: PromptSent) -> None:
        if (turn := self._turn) is not None and not turn.prompted:
            turn.prompted = True
            turn.count_gap(+1)
            self._unrecovered.pop(turn.phase.agent, None)
            self._ran(turn, self._models.get(turn.phase.agent))

    def reported(self, event: UsageReported) -> None:
        if (turn := self._turn) is None:
            return
        if event.late_from:
            own = (t for t in reversed(self.turns) if t.prompted and t.phase.agent == event.late_from)
            turn = next(own, turn)
            if turn.ending not in (None, *_CUT_SHORT) and not turn.reported:
                turn.count_gap(-1)
        if not event.recovered:
            turn.reported = True
            self._ran(turn, event.model)
        elif turn.phase.agent in self._unrecovered:
            turn = self._unrecovered.pop(turn.phase.agent)
            turn.count_gap(-1)
        self._reports.append((turn, event.model or turn.phase.model, event.usage))
        self._book(*self._reports[-1])

    def reprice(self, prices: Mapping[str, Price]) -> None:
        """Adds to the prices, and books all that was spent anew."""
        self.prices = {**self.prices, **prices}
        for turn in self.turns:
            turn.spends.clear()
            turn.phase.tally.clear_spend()
        for report in self._reports:
            self._book(*report)

    def undercounted(self) -> bool:
        """Whether spend is missing that the run went on without. The last turn's may yet be recovered."""
        partial = any(not usage.complete for *_, usage in self._reports)
        return partial or any(
            turn.gaps and (turn.ending == "completed" or (turn.ending != "error" and turn is not self._turn))
            for turn in self.turns
        )

    def ended(self, event: TurnEnded) -> None:
        if (turn := self._turn) is None or turn.ending or not turn.prompted:
            return
        turn.ending = event.ending
        self._ran(turn, event.model)
        if event.ending in _CUT_SHORT:
            self._unrecovered[turn.phase.agent] = turn
        elif turn.reported:
            turn.count_gap(-1)

    def _book(self, turn: BookedTurn, model: str | None, reported: Usage) -> None:
        usage = priced(reported, model, self.prices)
        turn.spends.append((model, usage))
        turn.phase.tally.add(usage)

    def _ran(self, turn: BookedTurn, model: str | None) -> None:
        if model:
            turn.model = turn.phase.model = self._models[turn.phase.agent] = model
