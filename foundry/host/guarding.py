"""Putting back protected files that were changed outside an agent's turn."""

from collections.abc import Callable

from foundry.events.run import Warned
from foundry.events.values import Checkpoint
from foundry.host.site import Site
from foundry.rules.boundary import Boundary
from foundry.system.threads import in_thread
from foundry.text import listed_paths
from foundry.workspace.worktree import TurnWrites


async def guard_protected(site: Site) -> tuple[list[Warned], Checkpoint]:
    """For before content is taken as it stands: an agent's background job can write after its turn."""
    return await _put_back(site, site.worktree.guard, "Something outside the phases")


async def settle_check(site: Site, name: str) -> tuple[list[Warned], Checkpoint]:
    return await _put_back(site, site.worktree.settle_check, name)


async def _put_back(
    site: Site, settle: Callable[[Boundary], TurnWrites], who: str
) -> tuple[list[Warned], Checkpoint]:
    writes = await in_thread(settle, Boundary(None, site.spec.plan.settings.protected))
    if not writes.undone:
        return [], writes.checkpoint
    paths = site.masker.text(listed_paths([change.path for change in writes.undone]))
    warning = Warned(f"{who} changed protected files ({paths}). They were put back; see {writes.saved_as}.")
    return [warning], writes.checkpoint
