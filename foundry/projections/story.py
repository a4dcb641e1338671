"""All that happened in one phase, in order. Times are Unix milliseconds."""

from copy import deepcopy
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from foundry.errors import UsageError
from foundry.events import phase, proof, run, session
from foundry.events.record import Record
from foundry.events.values import Brief, Change, Event, GateResult
from foundry.projections.documents import PhaseSummary
from foundry.projections.summary import Summary
from foundry.projections.wording import subject


class ToolSpan(Struct):
    """`ended_at` and `ok` are None while the call is open."""

    id: str
    name: str
    title: str
    input: str
    started_at: int
    ended_at: int | None = None
    ok: bool | None = None
    output: str = ""


class Decision(Struct, tag_field="type", tag="decision"):
    """A permission request or a question. `allowed` is None while open, and `by` unless it was asked."""

    id: str
    kind: str
    text: str
    allowed: bool | None = None
    reason: str = ""
    by: str | None = None


class TurnStory(Struct, tag_field="type", tag="turn"):
    """`spoken` is what the agent streamed, which is all there is when a turn ends without a reply."""

    brief: Brief
    started_at: int
    ended_at: int | None = None
    prompt: str | None = None
    spoken: list[str] = []
    tools: list[ToolSpan] = []
    decisions: list[Decision] = []
    ending: str | None = None
    detail: str = ""
    reply: str = ""
    changed: tuple[Change, ...] = ()
    undone: tuple[Change, ...] = ()
    saved_as: str | None = None
    envelope: dict[str, Any] | None = None
    envelope_fault: str | None = None
    gates: tuple[GateResult, ...] = ()


Moment = TurnStory | Decision | phase.CommandFinished | proof.TestsRun | phase.CommitAttempted


class RoundStory(Struct):
    """One pass through the phase, which goes on across a resume. `verdict` is None until it has one."""

    started_at: int
    steps: list[Moment] = []
    verdict: phase.PhaseFinished | None = None


class Story(PhaseSummary, frozen=True):
    """A phase's summary with its rounds."""

    run: str = ""
    rounds: tuple[RoundStory, ...] = ()


class PhaseStory:
    """Folds a run into the `Story` of phase `name`. Raises `UsageError` if the run has no such phase."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._summary = Summary()
        self._rounds: list[RoundStory] = []
        self._worktree = ""
        self._inside = False
        self._turn: TurnStory | None = None
        self._tools: dict[str, ToolSpan] = {}
        self._decisions: dict[str, Decision] = {}

    def apply(self, record: Record) -> None:
        self._summary.apply(record)
        # By the run's clock, a span that a sweep closes hours later ends when the run did.
        at = self._summary.clock.at
        event = record.event
        if isinstance(event, run.RunStarted):
            self._worktree = event.spec.place.worktree
            names = [each.name for each in event.spec.plan.phases]
            if self._name not in names:
                raise UsageError(
                    f"{record.run} has no phase {self._name!r}. Name one of: {', '.join(names)}."
                )
        elif isinstance(event, phase.PhaseStarted):
            self._inside = event.phase == self._name
            if self._inside and not (event.resumed and self._rounds):
                self._rounds.append(RoundStory(at))
                self._turn = None
        elif self._inside:
            self._in_round(self._rounds[-1], event, at)

    def result(self) -> Story:
        summary = self._summary.result()
        own = next((each for each in summary.phases if each.name == self._name), PhaseSummary(self._name))
        return Story(**asdict(own), run=summary.id, rounds=tuple(deepcopy(self._rounds)))

    def _in_round(self, current: RoundStory, event: Event, at: int) -> None:
        match event:
            case phase.PhaseFinished():
                current.verdict = None if event.stopped else event
                self._inside = False
            case phase.TurnRequested():
                self._turn = TurnStory(event.brief, at)
                current.steps.append(self._turn)
            case phase.CommandFinished() | proof.TestsRun() | phase.CommitAttempted():
                current.steps.append(event)
            case run.QuestionAsked(kind="phase"):
                self._decisions[event.id] = Decision(event.id, event.kind, event.text)
                current.steps.append(self._decisions[event.id])
            case run.QuestionAnswered() if decision := self._decisions.get(event.id):
                decision.allowed, decision.reason, decision.by = event.approved, event.text, event.by
            case _ if self._turn is not None:
                self._in_turn(self._turn, event, at)
                _judge(self._turn, event)

    def _in_turn(self, turn: TurnStory, event: Event, at: int) -> None:
        match event:
            case session.PromptSent():
                turn.prompt = event.text
            case session.AgentSpoke():
                turn.spoken.append(event.text)
            case session.ToolStarted():
                self._tools[event.id] = ToolSpan(event.id, event.name, event.title, event.input, at)
                turn.tools.append(self._tools[event.id])
            case session.ToolFinished() if span := self._tools.pop(event.id, None):
                span.ended_at, span.ok, span.output = at, event.ok, event.output
            case session.PermissionRequested():
                text = "\n".join(f"{each.kind}: {subject(each, self._worktree)}" for each in event.actions)
                self._decisions[event.id] = Decision(event.id, "permission", text)
                turn.decisions.append(self._decisions[event.id])
            case session.AgentAsked():
                self._decisions[event.id] = Decision(event.id, "question", event.text)
                turn.decisions.append(self._decisions[event.id])
            case session.RequestDecided() if decision := self._decisions.get(event.id):
                decision.allowed, decision.reason = event.allowed, event.reason
            case session.TurnEnded():
                turn.ended_at = at
                turn.ending, turn.reply, turn.detail = event.ending, event.reply, event.detail


def _judge(turn: TurnStory, event: Event) -> None:
    match event:
        case phase.WritesChecked():
            turn.changed, turn.undone, turn.saved_as = event.changed, event.undone, event.saved_as
        case phase.EnvelopeParsed():
            turn.envelope = event.envelope
        case phase.EnvelopeRefused():
            turn.envelope_fault = event.fault
        case phase.GatesRun():
            turn.gates = event.results
