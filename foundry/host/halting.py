"""The steps by which the supervisor stops a run."""

import trio

from foundry.events.record import AnyEvent
from foundry.host.site import Site
from foundry.rules.steps import KillTrees


async def cancel_work(site: Site) -> list[AnyEvent]:
    await site.cancel_steps()
    async with trio.open_nursery() as nursery:
        for connection in site.connections.values():
            nursery.start_soon(connection.say_goodbye)
    return [event for connection in site.connections.values() for event in connection.take_unreported_spend()]


async def kill_trees(site: Site, step: KillTrees) -> list[AnyEvent]:
    # All at once, so that they share one grace period.
    async with trio.open_nursery() as nursery:
        for process in step.processes:
            nursery.start_soon(site.processes.kill, process)
    return []
