"""Between which git trees a run, and each of its phases, did its work."""

from foundry.events.phase import PhaseFinished, PhaseStarted
from foundry.events.record import Record
from foundry.events.run import RunStarted
from foundry.events.values import Checkpoint, Value


class TreePair(Value, frozen=True):
    old: str
    new: str


class Trees(Value, frozen=True):
    """A phase has a span for each round in which the content changed."""

    run: TreePair
    phases: dict[str, tuple[TreePair, ...]]


class TreeSpans:
    def __init__(self) -> None:
        self._base = self._now = ""
        self._phases: dict[str, list[TreePair]] = {}
        self._current: list[TreePair] | None = None

    def apply(self, record: Record) -> None:
        event = record.event
        if isinstance(event, RunStarted):
            self._base = self._now = event.spec.place.base.commit
            self._phases = {phase.name: [] for phase in event.spec.plan.phases}
        if isinstance(checkpoint := getattr(event, "checkpoint", None), Checkpoint):
            self._now = checkpoint.tree
        if isinstance(event, PhaseStarted):
            self._current = self._phases[event.phase]
            self._current.append(TreePair(self._now, self._now))
        elif isinstance(event, PhaseFinished):
            self._current = None
        elif self._current and self._current[-1].new != self._now:
            self._current[-1] = TreePair(self._current[-1].old, self._now)

    def result(self) -> Trees:
        phases = {name: tuple(s for s in spans if s.old != s.new) for name, spans in self._phases.items()}
        return Trees(TreePair(self._base, self._now), phases)
