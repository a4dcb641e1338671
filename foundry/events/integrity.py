"""What every fold takes for granted about a run's records. Whether they obey the rules is another matter."""

from collections.abc import Sequence

from foundry.errors import LogError
from foundry.events.phase import FeedbackSent
from foundry.events.record import Record, kinds_of, tag_of
from foundry.events.run import RunResumed, RunStarted
from foundry.events.values import Event

_NAMING_NOTHING = {
    kind for kind in kinds_of(Event) if not {"phase", "spec", "to"} & set(kind.__struct_fields__)
}


class Damage(LogError):
    """A run cannot be read past some event. `before` holds what was read up to there."""

    def __init__(self, message: str, before: Sequence[Record] = ()) -> None:
        super().__init__(message)
        self.before = list(before)


def damage_at(run: str, seq: int, fault: str, before: Sequence[Record]) -> Damage:
    advice = f" `foundry replay` tells the run up to event {seq - 1}." if seq > 1 else ""
    return Damage(f"Event {seq} of {run} is damaged: {fault}.{advice} Other runs are not affected.", before)


class Integrity:
    """Takes one run's records from the first on, in batches. `seq` ends the last sound batch."""

    def __init__(self) -> None:
        self.seq = 0
        self._phases: set[str] = set()

    def check(self, records: Sequence[Record]) -> None:
        for seq, record in enumerate(records, self.seq + 1):
            plainly_sound = record.seq == seq != 1 and type(record.event) in _NAMING_NOTHING
            if not plainly_sound and (fault := self._fault(record, seq)):
                raise damage_at(record.run, seq, fault, records[: seq - self.seq - 1])
        self.seq += len(records)

    def _fault(self, record: Record, seq: int) -> str | None:
        event = record.event
        if record.seq != seq:
            return f"it is missing, and event {record.seq} stands in its place"
        if isinstance(event, RunStarted) != (record.seq == 1):
            return f"it is {tag_of(event)}, but a run has one run_started, as its first event"
        named = [getattr(event, "phase", None)]
        if isinstance(event, FeedbackSent):
            named += [event.to, *event.also]
        elif isinstance(event, RunResumed):
            named += [event.to]
        elif isinstance(event, RunStarted):
            if event.spec.id != record.run:
                return f"it starts another run, {event.spec.id}"
            self._phases = {phase.name for phase in event.spec.plan.phases}
            named += [each.phase for each in event.spec.fork.inherited] if event.spec.fork else []
        for name in named:
            if name is not None and name not in self._phases:
                return f"{tag_of(event)} names a phase {name!r} that the pipeline does not have"
        return None
