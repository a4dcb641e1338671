"""Performing one effect. Whatever happens in it comes back as events, which bear its address."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio
from msgspec.structs import replace

from foundry.errors import FoundryError, describe
from foundry.events.record import AnyEvent
from foundry.events.run import MergeRefused, StepFailed, Warned
from foundry.events.values import Addressed, Event
from foundry.host.context import RunContext
from foundry.host.effects import checks, clean_checks, commit, halt, merge, people, turns, waiting, worktree
from foundry.rules import steps

E = TypeVar("E", bound=Event)


async def _run_tests(context: RunContext, effect: steps.RunTests) -> list[AnyEvent]:
    from foundry.host.effects.proof import run_tests  # Its parsers would slow the start of every run.

    return await run_tests(context, effect)


async def _try_rivals(context: RunContext, effect: steps.TryRivals) -> list[AnyEvent]:
    from foundry.host.effects.rivals import try_rivals  # The same.

    return await try_rivals(context, effect)


HANDLERS: dict[type, Callable[[RunContext, Any], Awaitable[AnyEvent | list[AnyEvent]]]] = {
    steps.FindPrograms: worktree.find_programs,
    steps.PrepareWorktree: worktree.prepare_worktree,
    steps.TakeInBase: worktree.take_in_base,
    steps.SetPlanAside: worktree.set_plan_aside,
    steps.RemoveWorktree: worktree.remove_worktree,
    steps.RunCommand: checks.run_command,
    steps.RunGates: checks.run_gates,
    steps.SettleCommand: checks.settle_command,
    steps.RunCheck: clean_checks.run_named_command,
    steps.RunTests: _run_tests,
    steps.TryRivals: _try_rivals,
    steps.BeginTurn: turns.begin_turn,
    steps.OpenSession: turns.open_session,
    steps.SendPrompt: turns.send_prompt,
    steps.Listen: turns.listen,
    steps.CheckWrites: turns.check_writes,
    steps.Commit: commit.commit,
    steps.Merge: merge.merge,
    steps.AwaitAnswer: people.await_answer,
    steps.Announce: people.announce,
    steps.AwaitReset: waiting.await_reset,
    steps.StartNext: waiting.start_next,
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
