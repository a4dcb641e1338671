"""Looking for secrets in the work after an agent's turn."""

import trio

from foundry.events.values import Checkpoint, Leak
from foundry.host.site import Site
from foundry.rules.boundary import Boundary
from foundry.system.threads import in_thread
from foundry.workspace.leaks import Leaks


async def leaks_of_turn(site: Site, boundary: Boundary, now: Checkpoint) -> tuple[Leak, ...]:
    """Only those that the agent may take out. Any other is left to the commit step."""
    found: tuple[Leak, ...] = ()
    if now.stat.files and boundary.writes != ():
        with trio.CancelScope(shield=True):  # Files may have been put back, and that must be recorded.
            found = await in_thread(Leaks(site.spec.place, site.masker).in_tree, now.tree, boundary.allows)
    return found
