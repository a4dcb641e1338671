"""When each part of a run worked, and what the run is doing now."""

from dataclasses import dataclass, field, replace
from typing import Literal

from foundry.events import phase, proof, run, session
from foundry.events.record import Record
from foundry.events.values import Event
from foundry.projections.clock import RunClock

# Phases are named by their pipeline, so the run's own lanes have names that no phase can have.
SETUP, MERGE = " setup", " merge"
_SAID_KEPT = 2000

SpanStatus = Literal["running", "success", "fail", "stopped"]
_SETUP_ENDINGS: dict[str, SpanStatus] = {"accepted": "success", "unproven": "success", "failed": "fail"}


@dataclass(frozen=True, slots=True)
class Span:
    """One round of a lane, in milliseconds of work since the run began. `end` is None while it is open."""

    start: int
    end: int | None = None
    status: SpanStatus = "running"


@dataclass(frozen=True, slots=True)
class Activity:
    """`ms` is the end of the time axis at Unix time `at`. The fields after `lane` are about that lane.

    `step` is the latest event that began something, and `tools` are the open calls, oldest first.
    """

    ms: int = 0
    at: int = 0
    lanes: dict[str, tuple[Span, ...]] = field(default_factory=dict)
    lane: str | None = None
    step: Event | None = None
    tools: tuple[session.ToolStarted, ...] = ()
    said: str = ""
    context: session.ContextReported | None = None

    @property
    def output(self) -> str | None:
        """The file that a running command is filling."""
        return self.step.output if isinstance(self.step, run.ProcessStarted) else None


class Activities:
    """Folds a run into its `Activity`."""

    def __init__(self) -> None:
        self._clock = RunClock()
        self._now = Activity()
        self._lanes: dict[str, tuple[Span, ...]] = {}
        self._merging_ms = self._at = 0
        self._agent = ""
        self._contexts: dict[str, session.ContextReported] = {}

    def apply(self, record: Record) -> None:
        self._clock.tick(record)
        # A merge comes after the outcome, where the run's clock has stopped. A sweep's events add no time.
        timed = isinstance(
            record.event, run.MergeProgressed | run.ProcessStarted | run.Merged | run.MergeRefused
        )
        if timed and self._now.lane == MERGE:
            self._merging_ms += max(0, record.at - self._at)
        if timed or self._now.lane != MERGE:
            self._at = record.at
        self._of_lanes(record.event)
        self._of_work(record.event)

    def result(self) -> Activity:
        return replace(self._now, ms=self._ms, at=self._at, lanes=dict(self._lanes))

    @property
    def _ms(self) -> int:
        return self._clock.ms + self._merging_ms

    def _of_lanes(self, event: Event) -> None:
        match event:
            case run.RunStarted() | run.RunResumed():
                self._close("stopped")
                self._open(SETUP)
            case phase.PhaseStarted():
                self._close("success")
                self._open(event.phase)
            case phase.PhaseFinished():
                self._close("stopped" if event.stopped else event.status)
            case run.RunEnding() if self._now.lane == SETUP:
                self._close(_SETUP_ENDINGS.get(event.status, "stopped"))
            case run.MergeProgressed():
                self._open(MERGE)
            case run.Merged() | run.MergeRefused():
                self._open(MERGE)
                self._close("success" if isinstance(event, run.Merged) else "fail")
            case run.RunFinished():
                self._close("stopped")

    def _of_work(self, event: Event) -> None:
        now = self._now
        match event:
            case phase.TurnRequested():
                self._agent = event.agent
                now = replace(now, step=event, said="", context=self._contexts.get(event.agent))
            case run.ProcessStarted() if event.role not in ("agent", "notify"):
                now = replace(now, step=event, said="")
            case run.MergeProgressed() | run.CheckQueued() | session.TurnEnded():
                now = replace(now, step=event, tools=())
            case phase.CommandFinished() | proof.TestsRun():
                now = replace(now, step=event, said=event.excerpt[-_SAID_KEPT:])
            case session.AgentSpoke():
                now = replace(now, said=(now.said + event.text)[-_SAID_KEPT:])
            case session.ToolStarted():
                now = replace(now, tools=(*now.tools, event), said=now.said.rstrip() + "\n")
            case session.ToolFinished():
                now = replace(now, tools=tuple(each for each in now.tools if each.id != event.id))
            case session.ContextReported():
                self._contexts[self._agent] = event
                now = replace(now, context=event)
        self._now = now

    def _open(self, lane: str) -> None:
        if lane != self._now.lane:
            self._lanes[lane] = (*self._lanes.get(lane, ()), Span(self._ms))
            self._now = Activity(lane=lane)

    def _close(self, status: SpanStatus) -> None:
        if (lane := self._now.lane) is not None:
            *earlier, last = self._lanes[lane]
            self._lanes[lane] = (*earlier, Span(last.start, self._ms, status))
            self._now = Activity()
