"""A run on its time axis. Times are the milliseconds that it had worked, so a resume leaves no gap."""

from collections import Counter
from copy import deepcopy
from typing import Literal

from msgspec import Struct

from foundry.events import phase, run, session
from foundry.events.record import Record
from foundry.events.values import Event
from foundry.projections.clock import RunClock

_RETRIES = ("envelope", "boundary", "secret", "gates")


class Mark(Struct):
    """A stretch of a lane: an attempt that was `retried`, a `wait` for a person, or a tool call."""

    kind: Literal["retried", "wait", "tool", "tool-failed"]
    start: int
    end: int


class Lane(Struct):
    """One round of a phase, or the setup if `phase` is None. It is `open` until it has a verdict."""

    phase: str | None
    round: int
    start: int
    end: int
    status: Literal["open", "success", "fail"] = "open"
    marks: list[Mark] = []


class Lanes:
    """Folds a run into its lanes, in the order in which they began."""

    def __init__(self) -> None:
        self._clock = RunClock()
        self._lanes: list[Lane] = []
        self._rounds: Counter[str] = Counter()
        self._lane: Lane | None = None
        self._attempt_began = 0
        self._open: dict[tuple[str, str], Mark] = {}

    def apply(self, record: Record) -> None:
        self._clock.tick(record)
        now = self._clock.ms
        for span in filter(None, (self._lane, *self._open.values())):
            span.end = now
        match event := record.event:
            case run.ProcessStarted(role="setup") if not self._rounds:
                self._begin(Lane(None, 1, now, now))
            case phase.PhaseStarted():
                last = self._lanes[-1] if self._lanes else None
                if event.resumed and last and last.phase == event.phase:
                    self._lane = last
                else:
                    self._rounds[event.phase] += 1
                    self._begin(Lane(event.phase, self._rounds[event.phase], now, now))
            case run.RunResumed():
                self._lane = None
                self._open.clear()
            case _ if self._lane is not None:
                self._in_lane(self._lane, event, now)

    def result(self) -> tuple[Lane, ...]:
        return tuple(deepcopy(self._lanes))

    def _begin(self, lane: Lane) -> None:
        self._lanes.append(lane)
        self._lane, self._attempt_began = lane, lane.start

    def _in_lane(self, lane: Lane, event: Event, now: int) -> None:
        match event:
            case phase.CommandFinished(purpose="setup") if lane.phase is None:
                lane.status, self._lane = "success" if event.exit_code == 0 else "fail", None
            case phase.PhaseFinished():
                lane.status, self._lane = "open" if event.stopped else event.status, None
                self._open.clear()
            case phase.TurnRequested(brief=brief) if brief.cause in _RETRIES and not brief.interrupted:
                lane.marks.append(Mark("retried", self._attempt_began, now))
                self._attempt_began = now
            case session.ToolStarted():
                lane.marks.append(Mark("tool", now, now))
                self._open["tool", event.id] = lane.marks[-1]
            case session.ToolFinished() if mark := self._open.pop(("tool", event.id), None):
                mark.kind = "tool" if event.ok else "tool-failed"
            case run.QuestionAsked():
                lane.marks.append(Mark("wait", now, now))
                self._open["wait", event.id] = lane.marks[-1]
            case run.QuestionAnswered():
                self._open.pop(("wait", event.id), None)
            case session.TurnEnded():
                self._open.clear()
