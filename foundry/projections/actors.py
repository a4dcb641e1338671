"""Each actor's state and next step, as the rules give them, and so what a run is waiting for."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import asdict

from foundry.errors import LogError
from foundry.events.record import Record, tag_of
from foundry.events.run import OWNER_GONE
from foundry.events.session import ToolStarted
from foundry.events.values import Event, Value, command_line
from foundry.projections.wording import STEPS, TREES
from foundry.rules import run as run_rules
from foundry.rules import session, steps, supervision
from foundry.rules.evolve import fold_run
from foundry.rules.state import Run

_DONE = "Nothing: the run has finished"


class Next(Value, frozen=True):
    """An actor can `wait` on another, `record` an event, or have the host do `work`. `name` says which."""

    kind: Literal["wait", "record", "work"]
    name: str
    fields: dict[str, object]
    says: str


class Actor(Value, frozen=True):
    actor: str
    state: dict[str, object]
    next: Next


class Actors(Value, frozen=True):
    seq: int
    waiting_for: str
    actors: tuple[Actor, ...]


def actors_of(records: Sequence[Record], ownerless: bool = False) -> Actors:
    run, last = fold_run(records), records[-1]
    try:
        actors = (_supervisor(run), _run(run), *_phase(run), *(_droid(run, name) for name in run.sessions))
    except (LookupError, TypeError) as error:
        raise LogError(
            f"The rules have no next step for {last.run} after event {last.seq} ({error!r}). "
            "`foundry replay --verify` finds the event that is at fault."
        ) from error
    busy = [each for each in actors if each.next.kind != "wait" and each.next.name != "Release"]
    if ownerless and run.finish is None:
        waiting_for = f"Nothing: {OWNER_GONE}"
    elif busy:
        # The supervisor announces beside the others' work, so the innermost actor holds things up.
        waiting_for = f"{busy[-1].actor} is to {busy[-1].next.says}"
        if busy[-1].next.name == "Listen":
            waiting_for += _open_calls(run, records)
    else:
        waiting_for = f"{_DONE}, as {run.finish.status}" if run.finish else "Nothing: no actor has a step"
    return Actors(last.seq, f"{waiting_for}.", actors)


def _open_calls(run: Run, records: Sequence[Record]) -> str:
    calls = {each.event.id: each.event for each in records if isinstance(each.event, ToolStarted)}
    named = (
        [f"{calls[key].name} {calls[key].title}".strip() for key in run.turn.open_tools] if run.turn else []
    )
    return f", in which it has called {', '.join(map(repr, named))}" if named else ""


def _supervisor(run: Run) -> Actor:
    # The log does not say when work was cancelled, only when the halt that follows is complete.
    step = supervision.next_step(run, work_cancelled=False)
    if isinstance(step, steps.Wait) and run.unannounced:
        step = run.unannounced
    return Actor("supervisor", {"halted": run.halted, "processes": list(run.processes)}, _next(run, step))


def _run(run: Run) -> Actor:
    state: dict[str, object] = {
        "phase": run.round.phase.name if run.round else None,
        "worktree_ready": run.worktree_ready and not run.removed,
        "feedback_sent": {name: loop.count for name, loop in run.loops.items()},
        "checks_due": [check.name for check in run.checks_due],
        "ending": run.ending.status if run.ending else None,
        "finished": run.finish is not None,
    }
    return Actor("run", state, _next(run, run_rules.next_step(run)))


def _phase(run: Run) -> list[Actor]:
    if (round := run.round) is None:
        return []
    step: steps.Step = steps.Wait("run")
    if round.finish is None:
        from foundry.rules import phase  # It renders templates, and so loads Jinja.

        step = phase.next_step(run)
    state: dict[str, object] = {
        "status": round.finish.status if round.finish else "running",
        "turn_cause": round.turn.brief.cause if round.turn else None,
        "envelope_faults": round.envelope_faults,
        "gate_faults": round.gate_faults,
        "deaths": round.deaths,
    }
    return [Actor(f"phase:{round.phase.name}", state, _next(run, step))]


def _droid(run: Run, agent: str) -> Actor:
    turn = run.turn if run.turn and run.turn.agent == agent and not run.turn.over else None
    state: dict[str, object] = {
        "session": run.sessions[agent].id,
        "open": run.sessions[agent].open and not run.halted,
        "in_turn": turn is not None,
        "open_tools": turn.open_tools if turn else (),
        "open_requests": [request.id for request in turn.requests] if turn else (),
    }
    return Actor(f"droid:{agent}", state, _next(run, session.next_step(run, agent)))


def _next(run: Run, step: steps.Step) -> Next:
    if isinstance(step, steps.Wait):
        return Next("wait", step.on, {}, f"wait for the {step.on}")
    # Every earlier phase's envelope would bury the rest.
    fields = {name: value for name, value in asdict(step).items() if name != "results"}
    if isinstance(step, Event):
        return Next("record", tag_of(step), fields, f"record {tag_of(step)}")
    return Next("work", type(step).__name__, fields, _work(run, step))


def _work(run: Run, work: steps.Work) -> str:
    match work:
        case steps.AwaitAnswer() if run.question:
            return f"wait for a person to answer {work.question}: {run.question.text!r}"
        case steps.RunCommand():
            return f"run `{command_line(work.command)}` to its end"
        case steps.RunCheck():
            return f"run `{command_line(work.check.command)}` to its end, in a clean checkout"
        case steps.RunTests():
            return f"run {TREES[work.tree]} with `{command_line(work.check.command)}`, in a clean checkout"
        case steps.Listen():
            return "wait for the agent to go on with its turn"
    return STEPS[type(work).__name__]
