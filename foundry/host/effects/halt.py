"""The effects by which the supervisor stops a run."""

from functools import partial

import trio

from foundry.events.record import AnyEvent
from foundry.host.context import RunContext
from foundry.rules.steps import CancelEffects, KillTrees, Release
from foundry.system.process import cancellable


async def cancel_effects(context: RunContext, _: CancelEffects) -> list[AnyEvent]:
    context.winding_down.cancel()
    context.winding_down = context.in_background(partial(_limit_waiting, context.lock_fd))
    await context.cancel_effects()
    spend = await context.collect_spend(context.agents, lambda connection: connection.say_goodbye())
    return [*spend, *await context.close_checkouts()]


async def kill_trees(context: RunContext, effect: KillTrees) -> list[AnyEvent]:
    # All at once, so that they share one grace period.
    async with trio.open_nursery() as nursery:
        for process in effect.processes:
            nursery.start_soon(context.processes.kill, process)
    return []


async def release(context: RunContext, _: Release) -> list[AnyEvent]:
    await context.cancel_effects()  # A run actor that crashed may have left some.
    await context.aclose()
    return []


async def _limit_waiting(lock_fd: int) -> None:
    """Nothing cancels the effects that wind a run down, so a filter that hangs there must time out."""
    with cancellable.winding_down(lock_fd):
        await trio.sleep_forever()
