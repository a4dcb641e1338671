"""Each actor's own state and next step, and so what a run is waiting for."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from foundry.errors import LogError
from foundry.events.record import Record, tag_of
from foundry.events.run import OWNER_GONE
from foundry.events.session import ToolStarted
from foundry.events.values import Event, Value, command_line
from foundry.projections.wording import STEPS, TREES
from foundry.rules import steps, supervisor
from foundry.rules.machines import Machines, replay
from foundry.rules.run import RUN, SUPERVISOR, duties_of

# The request, the pipeline and every earlier phase's envelope would bury the rest.
_LEFT_OUT = ("spec", "results", "envelopes")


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
    machines, last = replay(records), records[-1]
    run, duties = machines.run, duties_of(machines.run)
    # The log does not say when effects were cancelled, only when the halt that follows is complete.
    own = supervisor.next_step(duties, cancelled=False)
    next_steps = {SUPERVISOR: duties.announcements[0] if duties.announcements else own}
    try:
        next_steps |= machines.next_steps()
    except (LookupError, TypeError) as error:
        raise LogError(
            f"The rules have no next step for {last.run} after event {last.seq} ({error!r}). "
            "`foundry replay --verify` finds the event that is at fault."
        ) from error
    states = {SUPERVISOR: duties, RUN: run, **machines.rounds, **machines.sessions}
    actors = tuple(
        Actor(name, _shown(states[name]), _next(step, name, machines, records))
        for name, step in next_steps.items()
    )
    busy = [each for each in actors if each.next.kind != "wait" and each.next.name != "Release"]
    if ownerless and run.finish is None:
        waiting_for = f"Nothing: {OWNER_GONE}"
    elif busy:
        # The supervisor announces beside the others' work, and so holds nothing up.
        busy = [each for each in busy if each.actor != SUPERVISOR] or busy
        waiting_for = "; ".join(f"{each.actor} is to {each.next.says}" for each in busy)
    elif run.finish:
        waiting_for = f"Nothing: the run has finished, as {run.finish.status}"
    else:
        waiting_for = "Nothing: no actor has a step"
    return Actors(last.seq, f"{waiting_for}.", actors)


def _shown(value: object) -> Any:
    if not isinstance(value, msgspec.Struct):
        return value
    fields = msgspec.structs.asdict(value)
    return {name: _shown(field) for name, field in fields.items() if name not in _LEFT_OUT}


def _next(step: steps.Step, actor: str, machines: Machines, records: Sequence[Record]) -> Next:
    if isinstance(step, steps.Wait):
        return Next("wait", step.on, {}, f"wait for the {step.on}")
    if isinstance(step, Event):
        return Next("record", tag_of(step), _shown(step), f"record {tag_of(step)}")
    return Next("work", type(step).__name__, _shown(step), _words(step, actor, machines, records))


def _words(effect: steps.Effect, actor: str, machines: Machines, records: Sequence[Record]) -> str:
    match effect:
        case steps.AwaitAnswer():
            asker = machines.sessions[actor].turn if effect.turn else machines.rounds[actor]
            text = asker.question and asker.question.text
            return f"wait for a person to answer {effect.question}: {text!r}"
        case steps.RunCommand():
            return f"run `{command_line(effect.command)}` to its end"
        case steps.RunCheck():
            return f"run `{command_line(effect.check.command)}` to its end, in a clean checkout"
        case steps.RunTests():
            command = command_line(effect.check.command)
            return f"run {TREES[effect.tree]} with `{command}`, in a clean checkout"
        case steps.Listen():
            events = (record.event for record in records if record.event.round == effect.round)
            started = (each for each in events if isinstance(each, ToolStarted))
            calls = {each.id: f"{each.name} {each.title}".strip() for each in started}
            named = ", ".join(repr(calls[key]) for key in machines.sessions[actor].turn.open_tools)
            waiting = "wait for the agent to go on with its turn"
            return f"{waiting}, in which it has called {named}" if named else waiting
    return STEPS[type(effect).__name__]
