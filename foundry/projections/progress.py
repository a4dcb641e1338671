"""What is kept track of as a run goes: each phase's running totals, and what its checks have left."""

from typing import Any, TypeVar

from msgspec.structs import replace

from foundry.events import run
from foundry.events.phase import CommandFinished, FeedbackSent, PhaseFinished, PhaseStarted, TurnRequested
from foundry.events.proof import TestsJudged, TestsRun
from foundry.events.spec import AgentPhase, Inherited, Phase
from foundry.events.values import Event, GateResult
from foundry.projections.documents import PhaseStatus, PhaseSummary, RemovedTest
from foundry.projections.tally import Tally
from foundry.rules.excuses import excuses_in

P = TypeVar("P", bound=PhaseSummary)


class Checking:
    """`failed_output` is the file of the command that has just failed, if one has.

    `merge_checked` says whether a check ran on what the current merge would land.
    """

    def __init__(self) -> None:
        self.failed_output = ""
        self.merge_checked = False
        self._outputs: dict[int, str] = {}

    def apply(self, event: Event) -> None:
        match event:
            case run.ProcessStarted(output=str(output)) if event.role not in ("agent", "notify"):
                self._outputs[event.pid] = output
            case run.ProcessEnded() if event.pid in self._outputs:
                output = self._outputs.pop(event.pid)
                # Of several gates that fail, the evidence begins with the first.
                self.failed_output = self.failed_output or (output if event.exit_code != 0 else "")
            case TestsRun():
                self.failed_output = ""
            case TestsJudged():
                self.failed_output = "" if event.outcome in ("holds", "untested") else event.output
            case CommandFinished(clean=True):
                self.failed_output = "" if event.exit_code == 0 else event.output
            case run.MergeProgressed():
                self.merge_checked, self.failed_output = event.stage == "checking", ""
            case PhaseStarted() | TurnRequested() | FeedbackSent() | run.RunResumed() | run.MergeRequested():
                self.merge_checked, self.failed_output = False, ""


class PhaseProgress:
    """`now` is always the time that the run has worked, in milliseconds."""

    def __init__(self, spec: Phase) -> None:
        self.spec = spec
        self.agent = spec.agent if isinstance(spec, AgentPhase) else None
        self.attempts = 0
        self.model: str | None = None
        self.tally = Tally()
        self.gates: tuple[GateResult, ...] = ()
        self.envelope: dict[str, Any] = {}
        self._status: PhaseStatus = "queued"
        self._verdict: PhaseFinished | None = None
        self._reused = False
        self._worked = 0
        self._since = 0

    def inherit(self, inherited: Inherited) -> None:
        self._status = "success" if inherited.succeeded else "fail"
        self._reused = True
        if self.agent is not None:
            self.envelope = inherited.result

    def queue(self) -> None:
        self._status, self._verdict, self._reused = "queued", None, False

    def start(self, now: int, *, resumed: bool) -> None:
        self._worked, self._since = self._duration(now), now
        self._status, self._verdict, self._reused = "running", None, False
        if self.agent is None and not resumed:
            self.attempts += 1

    def finish(self, now: int, event: PhaseFinished) -> None:
        self._worked = self._duration(now)
        self._status = event.status
        self._verdict = None if event.stopped else event

    def summary(self, now: int) -> PhaseSummary:
        verdict = self._verdict
        return PhaseSummary(
            name=self.spec.name,
            kind=str(self.spec.__struct_config__.tag),
            status=self._status,
            attempts=self.attempts,
            duration_ms=self._duration(now),
            model=self.model,
            usage=self.tally.usage,
            gates=self.gates,
            agent=self.agent,
            detail=verdict.detail if verdict else "",
            evidence=verdict.evidence if verdict else "",
            summary=self.envelope.get("summary", ""),
            tests_removed=tuple(
                RemovedTest(each["test"], each["reason"]) for each in excuses_in(self.envelope)
            ),
            partial_usd=self.tally.partial_usd,
            optional=self.spec.optional,
            reused=self._reused,
            stopped=self._status == "fail" and verdict is None and not self._reused,
        )

    def _duration(self, now: int) -> int:
        return self._worked + (now - self._since if self._status == "running" else 0)


def ended(phase: P) -> P:
    """The phase as it stands in a run that is over."""
    if phase.status == "running":
        return replace(phase, status="fail", stopped=True)
    return replace(phase, status="skipped") if phase.status == "queued" else phase
