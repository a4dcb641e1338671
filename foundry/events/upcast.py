"""Gives the events that 0.1.0 stored the round and turn that every later event has.

That release ran one phase at a time, so the order of its events says whose each one is.
"""

from msgspec.structs import replace

from foundry.events import phase, run, session
from foundry.events.record import AnyEvent, Record

_OF_THE_RUN = (run.RunOwned, run.RunEnding, run.RunHalted, run.Notified)
_CLOSE_A_ROUND = (phase.PhaseFinished, run.RunFinished, run.RunResumed)
_SPEND = (session.UsageReported, session.ContextReported)


class Upcaster:
    """Takes one run's records in order, in batches."""

    def __init__(self) -> None:
        self._needed = self._in_round = False
        self._round = self._turn = 0
        # Round and turn: of the latest request, and of each agent's latest prompt.
        self._requested = (0, 0)
        self._agent = ""
        self._prompted: dict[str, tuple[int, int]] = {}

    def upcast(self, records: list[Record]) -> list[Record]:
        # A run that began with addresses keeps them, so its first phase tells.
        if not self._needed:
            start = next((each.event for each in records if type(each.event) is phase.PhaseStarted), None)
            if start is None or start.round:
                return records
        for index, record in enumerate(records):
            event = record.event
            if type(event) is phase.PhaseStarted:
                self._needed = not event.round
            if self._needed:
                round, turn = self._address(event)
                if round and not event.round:
                    records[index] = replace(record, event=replace(event, round=round, turn=turn))
        return records

    def _address(self, event: AnyEvent) -> tuple[int, int]:
        match event:
            case phase.PhaseStarted():
                self._in_round = True
                if not event.resumed:
                    self._round, self._turn = self._round + 1, 0
                return self._round, 0
            case phase.TurnRequested():
                self._turn += 1
                self._requested, self._agent = (self._round, self._turn), event.agent
            case session.PromptSent():
                self._prompted[self._agent] = self._requested
            case session.UsageReported(late_from=str(agent)):
                return self._prompted.get(agent, self._requested)
        if isinstance(event, _SPEND):
            return self._requested
        is_inside = self._in_round and not isinstance(event, _OF_THE_RUN)
        if isinstance(event, _CLOSE_A_ROUND):
            is_inside, self._in_round = isinstance(event, phase.PhaseFinished), False
        return (self._round, self._turn) if is_inside else (0, 0)
