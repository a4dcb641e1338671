"""The steps by which the supervisor stops a run."""

import trio

from foundry.events.record import AnyEvent
from foundry.host.clean_checks import close_checkouts
from foundry.host.connection import Connection
from foundry.host.site import Site
from foundry.rules.steps import KillTrees
from foundry.system.process import cancellable


async def cancel_work(site: Site) -> list[AnyEvent]:
    site.background.start_soon(_limit_waiting, site.lock_fd)
    await site.cancel_steps()
    return [*await site.collect_spend(Connection.say_goodbye), *await close_checkouts(site)]


async def kill_trees(site: Site, step: KillTrees) -> list[AnyEvent]:
    # All at once, so that they share one grace period.
    async with trio.open_nursery() as nursery:
        for process in step.processes:
            nursery.start_soon(site.processes.kill, process)
    return []


async def _limit_waiting(lock_fd: int) -> None:
    """Nothing cancels the steps that wind a run down, so a filter that hangs there must time out."""
    with cancellable.winding_down(lock_fd):
        await trio.sleep_forever()
