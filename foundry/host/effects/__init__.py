"""Performing one effect. Whatever happens in it comes back as events, which bear its address."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any, TypeVar

import trio
from msgspec.structs import replace

from foundry.errors import FoundryError, describe
from foundry.events.record import AnyEvent
from foundry.events.run import MergeRefused, StepFailed, Warned
from foundry.events.values import Addressed, Event
from foundry.host.context import RunContext
from foundry.host.effects import checks, commit, halt, people, worktree
from foundry.rules import steps

E = TypeVar("E", bound=Event)
Handler = Callable[[RunContext, Any], Awaitable[AnyEvent | list[AnyEvent]]]


def _on_first_use(module: str, function: str) -> Handler:
    """For the effects that only some runs have, whose modules would slow the start of all."""
    return lambda context, effect: getattr(import_module(f"{__name__}.{module}"), function)(context, effect)


HANDLERS: dict[type, Handler] = {
    steps.FindPrograms: worktree.find_programs,
    steps.PrepareWorktree: worktree.prepare_worktree,
    steps.TakeInBase: worktree.take_in_base,
    steps.SetPlanAside: worktree.set_plan_aside,
    steps.RemoveWorktree: worktree.remove_worktree,
    steps.RunCommand: checks.run_command,
    steps.RunGates: checks.run_gates,
    steps.SettleCommand: checks.settle_command,
    steps.RunCheck: _on_first_use("clean_checks", "run_named_command"),
    steps.RunTests: _on_first_use("proof", "run_tests"),
    steps.TryRivals: _on_first_use("rivals", "try_rivals"),
    steps.BeginTurn: _on_first_use("turns", "begin_turn"),
    steps.OpenSession: _on_first_use("turns", "open_session"),
    steps.SendPrompt: _on_first_use("turns", "send_prompt"),
    steps.Listen: _on_first_use("turns", "listen"),
    steps.CheckWrites: _on_first_use("turns", "check_writes"),
    steps.Commit: commit.commit,
    steps.Merge: _on_first_use("merge", "merge"),
    steps.AwaitAnswer: people.await_answer,
    steps.Announce: people.announce,
    steps.AwaitReset: _on_first_use("waiting", "await_reset"),
    steps.StartNext: _on_first_use("waiting", "start_next"),
    steps.CancelEffects: halt.cancel_effects,
    steps.KillTrees: halt.kill_trees,
    steps.Release: halt.release,
}
_NEED_NO_REPOSITORY = (steps.Announce, steps.CancelEffects, steps.KillTrees, steps.Release)


async def perform(context: RunContext, effect: steps.Effect, scope: trio.CancelScope) -> tuple[AnyEvent, ...]:
    return tuple(with_address(event, effect) for event in await _perform(context, effect, scope))


def with_address(event: E, effect: Addressed) -> E:
    """Late spend has an address of its own."""
    return event if event.round or not effect.round else replace(event, round=effect.round, turn=effect.turn)


async def _perform(context: RunContext, effect: steps.Effect, scope: trio.CancelScope) -> list[AnyEvent]:
    try:
        with scope:
            if not isinstance(effect, _NEED_NO_REPOSITORY):
                context.store.require_in_place(context.spec.id)
            done = await HANDLERS[type(effect)](context, effect)
            events = done if isinstance(done, list) else [done]
            notices = map(Warned, map(context.masker.text, context.worktree.take_notices()))
            return [*notices, *await worktree.list_changes(context, events), *events]
    except Exception as error:
        return [StepFailed(type(effect).__name__, _why(context, error))]
    # A finished run has no ending that would keep its rules from asking for these again.
    if isinstance(effect, steps.RemoveWorktree | steps.TryRivals):
        return [StepFailed(type(effect).__name__, "it was stopped")]
    return [MergeRefused("the merge was stopped")] if isinstance(effect, steps.Merge) else []


def _why(context: RunContext, error: Exception) -> str:
    """Whatever fails first after the repository was moved, the move is the cause."""
    try:
        context.store.require_in_place(context.spec.id)
    except FoundryError as moved:
        return describe(moved)
    return context.masker.text(describe(error))
