"""Checking a run from its events alone.

The sequence must have no gap, the invariants must hold, and the rules must call for each decision and
each effect again. Kinds of decision are compared, and never their wording.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import asdict

from foundry.errors import FoundryError
from foundry.events import phase as phases
from foundry.events import proof, queue
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events.record import AnyEvent, Record, tag_of
from foundry.events.values import AgentOutput, Observation
from foundry.rules import run as run_rules
from foundry.rules import steps, supervisor
from foundry.rules.invariants import invariants
from foundry.rules.machines import Machines
from foundry.rules.run import SUPERVISOR, Run

# Each effect ends with exactly one of these. What else it records is an `Observation` or `AgentOutput`.
_RESULTS: dict[type, tuple[type, ...]] = {
    steps.FindPrograms: (runs.ProgramsChecked,),
    steps.PrepareWorktree: (runs.WorktreeReady,),
    steps.TakeInBase: (runs.BaseTakenIn,),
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
    steps.AwaitReset: (queue.RunWoken,),
    steps.TryRivals: (runs.RivalsTried,),
    steps.Merge: (runs.Merged, runs.MergeRefused),
    steps.RemoveWorktree: (runs.WorktreeRemoved,),
}
_SETTLING_A_REQUEST = (runs.QuestionAsked, runs.QuestionAnswered, sessions.RequestDecided)
# The fields that make a decision, or an effect, the one that it is.
_IDENTIFYING = (
    "phase",
    "to",
    "name",
    "purpose",
    "of",
    "kind",
    "status",
    "stopped",
    "resumed",
    "allowed",
    "also",
)
# By actor, the latest effect that it may have asked for.
_UnderWay = dict[str, steps.Step]


class Disagreement(NamedTuple):
    seq: int
    event: str
    reason: str


def first_disagreement(records: Iterable[Record]) -> Disagreement | None:
    machines: Machines | None = None
    rules, under_way = invariants(), _UnderWay()
    for expected, record in enumerate(records, 1):
        event = record.event
        try:
            reason = _out_of_sequence(machines.run if machines else None, record, expected)
            if machines is None:
                machines = Machines(event)
            elif not reason:
                reason = next(filter(None, (rule(machines, event) for rule in rules)), None)
                if not (reason := reason or _uncalled_for(machines, record, under_way)):
                    machines.apply(event)
        except (FoundryError, LookupError, ValueError, AssertionError) as error:
            reason = f"it does not fit the events before it: {error}"
        if reason:
            return Disagreement(record.seq, tag_of(event), reason)
    return None


def _out_of_sequence(run: Run | None, record: Record, expected: int) -> str | None:
    if record.seq != expected:
        return f"event {expected} is missing" if record.seq > expected else f"event {record.seq} comes twice"
    if run and record.run != run.spec.id:
        return f"it belongs to {record.run}, not to {run.spec.id}"
    return None


def _uncalled_for(machines: Machines, record: Record, under_way: _UnderWay) -> str | None:
    run, event, next_steps = machines.run, record.event, machines.next_steps()
    # An effect's result still counts if news, such as a kill, came while the effect was under way.
    under_way |= {name: step for name, step in next_steps.items() if type(step) in _RESULTS}
    if isinstance(event, runs.RunHalted):
        under_way.clear()
    if isinstance(event, Observation):
        return None
    if isinstance(event, AgentOutput):
        return _out_of_turn(machines, event)
    if record.actor == SUPERVISOR:
        return _not_the_supervisors(run, event)
    for name, step in (*next_steps.items(), *under_way.items()):
        if _is_answered_by(step, event):
            under_way.pop(name, None)
            return None
    called = [step for step in next_steps.values() if not isinstance(step, steps.Wait)]
    # Where agents shared the repository's git folder, more of their requests needed a person.
    is_allowed_today = any(isinstance(step, sessions.RequestDecided) and step.allowed for step in called)
    if run.spec.plan.settings.sandbox is None and is_allowed_today and isinstance(event, _SETTLING_A_REQUEST):
        return None
    return f"the rules call for {' or '.join(map(_named, called)) or 'nothing'}, not {_named(event)}"


def _out_of_turn(machines: Machines, event: AnyEvent) -> str | None:
    session = machines.sessions.get(machines.run.rounds[event.round].droid) if event.turn else None
    if session is None:
        return "no turn was under way"
    # Spend can be reported late, even as an idle agent is closed.
    if isinstance(event, sessions.UsageReported | sessions.ContextReported):
        return None
    request = session.turn.assignment.request
    ends_twice = session.turn.end and isinstance(event, sessions.TurnEnded)
    is_current = (request.round, request.turn) == (event.round, event.turn)
    return None if is_current and not ends_twice else "no turn was under way"


def _not_the_supervisors(run: Run, event: AnyEvent) -> str | None:
    match event:
        case runs.RunEnding(status="killed" | "failed"):
            return None
        case runs.RunHalted() if supervisor.next_step(run_rules.duties_of(run), cancelled=True) == event:
            return None
        case runs.RunFinished() if run.ending and run.ending.status == event.status:
            return None
        case queue.RunQueued() if not run.ending and not run.worktree_ready:
            return None
        case runs.RunImported() if run.finish:
            return None
        case queue.RunDequeued():
            return supervisor.refusal(run, event)
        case _ if isinstance(event, supervisor.Opening):
            return supervisor.refusal(run, event) if run.finish else "the run had not finished"
        # `clean` records that a person merged the branch by hand, and that it removed the worktree.
        case runs.Merged() | runs.WorktreeRemoved() if run.finish and not run.removed:
            return None
    return f"the supervisor had no reason for {_named(event)}"


def _is_answered_by(step: steps.Step, event: AnyEvent) -> bool:
    """Whether `event` is that decision, or the result of that effect."""
    if isinstance(step, steps.Wait) or not isinstance(event, _RESULTS.get(type(step), type(step))):
        return False
    asked, got = _kind(step), _kind(event)
    return all(asked[field] == got[field] for field in asked.keys() & got.keys())


def _kind(step: AnyEvent | steps.Effect) -> dict[str, object]:
    kind = {field: getattr(step, field) for field in _IDENTIFYING if hasattr(step, field)}
    # An ending is the whole run's, whoever found its cause.
    if not isinstance(step, runs.RunEnding | queue.RunPausing):
        kind |= {"round": step.round or None, "turn": step.turn or None}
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


def _named(step: AnyEvent | steps.Effect) -> str:
    details = ", ".join(f"{field} {value}" for field, value in _kind(step).items() if value not in (None, ()))
    return f"{step.__struct_config__.tag}" + (f" ({details})" if details else "")
