"""The steps by which the supervisor stops a run."""

import trio

from foundry.events.record import AnyEvent
from foundry.host.clean_checks import close_checkouts
from foundry.host.connection import Connection
from foundry.host.site import Site
from foundry.rules.steps import KillTrees


async def cancel_work(site: Site) -> list[AnyEvent]:
    await site.cancel_steps()
    return [*await site.collect_spend(Connection.say_goodbye), *await close_checkouts(site)]


async def kill_trees(site: Site, step: KillTrees) -> list[AnyEvent]:
    # All at once, so that they share one grace period.
    async with trio.open_nursery() as nursery:
        for process in step.processes:
            nursery.start_soon(site.processes.kill, process)
    return []
