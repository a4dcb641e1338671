"""Checking a run from its events alone.

The sequence must have no gap, the invariants must hold, and the rules must call for each decision and
each piece of work again. Kinds of decision are compared, and never their wording.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import asdict

from foundry.errors import FoundryError
from foundry.events import phase as phases
from foundry.events import proof
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events.record import AnyEvent, Record, tag_of
from foundry.rules import phase as phase_rules
from foundry.rules import run as run_rules
from foundry.rules import session as session_rules
from foundry.rules import steps, supervision
from foundry.rules.evolve import evolve
from foundry.rules.invariants import INVARIANTS
from foundry.rules.state import Run

# What each kind of work comes back as.
_RESULTS: dict[type, tuple[type, ...]] = {
    steps.FindPrograms: (runs.ProgramsChecked,),
    steps.PrepareWorktree: (runs.WorktreeReady,),
    steps.RunCommand: (phases.CommandFinished,),
    steps.RunCheck: (phases.CommandFinished,),
    steps.RunTests: (proof.TestsRun,),
    steps.SetPlanAside: (phases.PlanSetAside,),
    steps.SettleCommand: (runs.CommandSettled,),
    steps.BeginTurn: (phases.TurnRequested,),
    steps.OpenSession: (sessions.SessionOpened,),
    steps.SendPrompt: (sessions.PromptSent,),
    steps.CheckWrites: (phases.WritesChecked,),
    steps.RunGates: (phases.GatesRun,),
    steps.Commit: (phases.CommitAttempted,),
    steps.AwaitAnswer: (runs.QuestionAnswered,),
    steps.Merge: (runs.Merged, runs.MergeRefused),
    steps.RemoveWorktree: (runs.WorktreeRemoved,),
}
# No rule foretells these. They come from an agent during its turn, or from the machine at any time.
_AGENTS_NEWS = (
    sessions.AgentSpoke,
    sessions.ToolStarted,
    sessions.ToolFinished,
    sessions.UsageReported,
    sessions.ContextReported,
    sessions.PermissionRequested,
    sessions.AgentAsked,
    sessions.TurnEnded,
)
_OBSERVATIONS = (
    runs.RunOwned,
    runs.ProcessStarted,
    runs.ProcessEnded,
    runs.MergeProgressed,
    runs.CheckQueued,
    runs.FilesChanged,
    runs.Notified,
    runs.StepFailed,
    runs.Warned,
    runs.WriteRefused,
)
_SETTLING_A_REQUEST = (runs.QuestionAsked, runs.QuestionAnswered, sessions.RequestDecided)
# The fields that make a decision, or a piece of work, the one that it is.
_TELLING = ("phase", "to", "name", "purpose", "of", "kind", "status", "stopped", "resumed", "allowed")


class Disagreement(NamedTuple):
    seq: int
    event: str
    reason: str


def first_disagreement(records: Iterable[Record]) -> Disagreement | None:
    run: Run | None = None
    # The work that was out when the run began to end. Its result may still arrive, once.
    under_way: steps.Step | None = None
    for expected, record in enumerate(records, 1):
        event = record.event
        try:
            reason = _out_of_sequence(run, record, expected)
            if run and not reason:
                reason = next(filter(None, (rule(run, event) for rule in INVARIANTS)), None)
                if under_way and _is_result_of(under_way, event):
                    under_way = None
                else:
                    reason = reason or _uncalled_for(run, record)
            before, run = run, evolve(run, event)
            if before and bool(before.ending) != bool(run.ending):
                under_way = None if before.ending else active_step(before)
        except (FoundryError, LookupError) as error:
            reason = f"it does not fit the events before it: {error}"
        if reason:
            return Disagreement(record.seq, tag_of(event), reason)
    return None


def active_step(run: Run) -> steps.Step:
    """The next step of whichever of the run's actors has the move."""
    step = run_rules.next_step(run)
    if step == steps.Wait("phase"):
        step = phase_rules.next_step(run)
    if step == steps.Wait("droid") and run.turn:
        step = session_rules.next_step(run, run.turn.agent)
    return step


def _out_of_sequence(run: Run | None, record: Record, expected: int) -> str | None:
    if record.seq != expected:
        return f"event {expected} is missing" if record.seq > expected else f"event {record.seq} comes twice"
    if run and record.run != run.spec.id:
        return f"it belongs to {record.run}, not to {run.spec.id}"
    return None


def _uncalled_for(run: Run, record: Record) -> str | None:
    event = record.event
    if isinstance(event, _OBSERVATIONS):
        return None
    if isinstance(event, _AGENTS_NEWS):
        return _out_of_turn(run, event)
    if record.actor == "supervisor":
        return _not_the_supervisors(run, event)
    step = active_step(run)
    if _is_result_of(step, event) or (type(step) is type(event) and _kind(step) == _kind(event)):
        return None
    # Where agents shared the repository's git folder, more of their requests needed a person.
    is_allowed_today = isinstance(step, sessions.RequestDecided) and step.allowed
    if run.spec.plan.settings.sandbox is None and is_allowed_today and isinstance(event, _SETTLING_A_REQUEST):
        return None
    return f"the rules call for {_named(step)}, not {_named(event)}"


def _out_of_turn(run: Run, event: AnyEvent) -> str | None:
    # Spend can be reported late, even as an idle agent is closed.
    if isinstance(event, sessions.UsageReported | sessions.ContextReported) and run.sessions:
        return None
    if run.turn is None or (run.turn.end and isinstance(event, sessions.TurnEnded)):
        return "no turn was under way"
    return None


def _not_the_supervisors(run: Run, event: AnyEvent) -> str | None:
    match event:
        case runs.RunEnding(status="killed" | "failed"):
            return None
        case runs.RunHalted() if supervision.next_step(run, work_cancelled=True) == event:
            return None
        case runs.RunFinished() if run.ending and run.ending.status == event.status:
            return None
        case runs.RunResumed() | runs.MergeRequested() | runs.DiscardRequested():
            return supervision.refusal(run, event) if run.finish else "the run had not finished"
        # `clean` records that a person merged the branch by hand, and that it removed the worktree.
        case runs.Merged() | runs.WorktreeRemoved() if run.finish and not run.removed:
            return None
    return f"the supervisor had no reason for {_named(event)}"


def _is_result_of(step: steps.Step, event: AnyEvent) -> bool:
    if not isinstance(event, _RESULTS.get(type(step), ())):
        return False
    asked, got = _kind(step), _kind(event)
    return all(asked[field] == got[field] for field in asked.keys() & got.keys())


def _kind(step: steps.Step) -> dict[str, object]:
    kind = {field: getattr(step, field) for field in _TELLING if hasattr(step, field)}
    if isinstance(step, steps.BeginTurn | phases.TurnRequested):
        kind["cause"] = step.brief.cause
    if isinstance(step, phases.EnvelopeParsed):
        kind |= {field: step.envelope.get(field) for field in ("status", "approved")}
    if isinstance(step, steps.RunCheck):
        kind["name"] = step.check.name
    if isinstance(step, steps.RunTests):
        kind |= {"tree": step.tree, "whole": step.rows is None}
    if isinstance(step, proof.TestsRun):
        # Tests that did not answer to their names are run with the whole suite.
        kind |= {"tree": step.tree} | ({} if step.only is None else {"whole": False})
    if isinstance(step, proof.TestsJudged):
        kind |= {"outcome": step.outcome}
        kind |= asdict(step.proof) | {"doubts stated": len(step.proof.doubts)}
        kind["doubts"] = [doubt.kind for doubt in step.doubts]
    return kind


def _named(step: steps.Step) -> str:
    if isinstance(step, steps.Wait):
        return f"a move by the {step.on}"
    details = ", ".join(f"{field} {value}" for field, value in _kind(step).items() if value is not None)
    return f"{step.__struct_config__.tag}" + (f" ({details})" if details else "")
