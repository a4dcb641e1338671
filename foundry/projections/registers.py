"""A run's tool calls, gates, sessions and processes, a row each, in order.

`seq` is the event that opened a row. Times are Unix milliseconds by the run's clock, so a span that a sweep
closes hours later ends when the run did. What is not known yet is None.
"""

from typing import Any

from msgspec.structs import asdict

from foundry.events import phase, run, session
from foundry.events.record import Record
from foundry.projections.clock import RunClock

Row = dict[str, Any]


class _Register:
    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._clock = RunClock()
        self._turn: Row = {"phase": None, "agent": None, "turn": None}
        self._now = 0
        self._finished = False

    def apply(self, record: Record) -> None:
        event = record.event
        self._clock.tick(record)
        if isinstance(event, run.RunFinished | run.RunResumed):
            self._finished = isinstance(event, run.RunFinished)
        elif isinstance(event, phase.TurnRequested):
            self._turn = {"phase": event.phase, "agent": event.agent, "turn": record.seq}
        # A merge or a notifier runs after the finish, when the run's clock stands still.
        self._now = record.at if self._finished else self._clock.at
        self._note(record)

    def result(self) -> list[Row]:
        return [dict(row) for row in self._rows]

    def _note(self, record: Record) -> None:
        raise NotImplementedError

    def _add(self, record: Record, **fields: object) -> Row:
        self._rows.append({"seq": record.seq, **fields})
        return self._rows[-1]


class _Spans(_Register):
    def __init__(self) -> None:
        super().__init__()
        self._open: dict[object, Row] = {}

    def _begin(self, key: object, record: Record, **fields: object) -> None:
        self._open[key] = self._add(record, **fields, started_at=self._now, ended_at=None, duration_ms=None)

    def _end(self, key: object, **fields: object) -> None:
        if row := self._open.pop(key, None):
            row.update(fields, ended_at=self._now, duration_ms=max(self._now - row["started_at"], 0))


class ToolCalls(_Spans):
    def _note(self, record: Record) -> None:
        match record.event:
            case session.ToolStarted() as call:
                self._begin(call.id, record, **self._turn, **asdict(call), ok=None, output=None)
            case session.ToolFinished() as call:
                self._end(call.id, ok=call.ok, output=call.output)


class ProcessSpans(_Spans):
    def _note(self, record: Record) -> None:
        match record.event:
            case run.ProcessStarted() as process:
                self._begin(process.pid, record, **asdict(process), exit_code=None)
            case run.ProcessEnded() as process:
                self._end(process.pid, exit_code=process.exit_code)


class GateRuns(_Register):
    def _note(self, record: Record) -> None:
        if isinstance(record.event, phase.GatesRun):
            for result in record.event.results:
                self._add(record, **self._turn, **asdict(result))


class Sessions(_Register):
    """A session that is reloaded keeps its row."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: dict[str | None, Row] = {}

    def _note(self, record: Record) -> None:
        event, agent = record.event, self._turn["agent"]
        row = self._latest.get(agent)
        match event:
            case session.SessionOpened(reloaded=True) if row:
                row.update(id=event.session_id, model=event.model or row["model"], reloads=row["reloads"] + 1)
            case session.SessionOpened():
                self._latest[agent] = self._add(
                    record,
                    id=event.session_id,
                    agent=agent,
                    model=event.model,
                    phases=(),
                    turns=0,
                    reloads=0,
                    last_ending=None,
                    context=None,
                )
            case session.PromptSent() if row:
                phases = tuple(dict.fromkeys([*row["phases"], self._turn["phase"]]))
                row.update(phases=phases, turns=row["turns"] + 1, last_ending=None)
            case session.ContextReported() if row:
                row.update(context=asdict(event))
            case session.TurnEnded() if row:
                row.update(last_ending=event.ending, model=event.model or row["model"])
