"""The merge step. Merges queue on one lock, and only content that has passed the checks lands."""

import trio
from msgspec.structs import replace

from foundry.events.run import Merged, MergeRefused
from foundry.events.spec import Base
from foundry.host.bench import Bench
from foundry.host.commands import execute
from foundry.host.site import Site
from foundry.rules.commands import SETUP_TIMEOUT_S, verdict
from foundry.rules.steps import Merge
from foundry.system import locks
from foundry.workspace.landing import CannotLand, Landing
from foundry.workspace.worktree import Worktree

QUEUE_POLL_S = 0.1
# How often a result is proven anew because a person committed to the target meanwhile.
ATTEMPTS = 3


async def merge(site: Site, step: Merge) -> Merged | MergeRefused:
    while (turn := locks.claim(site.store.lock_file("merge"))) is None:
        await trio.sleep(QUEUE_POLL_S)
    try:
        return await _land(site, step, Landing(site.spec.place, (site.lock_fd, turn.fd)))
    except CannotLand as refusal:
        return MergeRefused(str(refusal))
    finally:
        turn.release()


async def _land(site: Site, step: Merge, landing: Landing) -> Merged:
    await trio.to_thread.run_sync(_require_all_committed, site)
    # A merge that a crash cut short may have left its worktree.
    if site.store.run_folder(_scratch_name(site)).exists():
        await trio.to_thread.run_sync(_scratch_worktree(site, step.accepted.head).erase)
    for _ in range(ATTEMPTS):
        base, work = await trio.to_thread.run_sync(landing.tips)
        # This is also how a repeat of the step finds that it had landed just before a crash.
        if await trio.to_thread.run_sync(landing.contains, base, work):
            return Merged(landing.target, base)
        if step.automatic:
            await trio.to_thread.run_sync(landing.require_clean_checkout)
        result = await trio.to_thread.run_sync(landing.combine, base, work)
        if combined := result != step.accepted.head:
            await _prove(site, step, result)
            if step.automatic:
                await trio.to_thread.run_sync(landing.require_clean_checkout)
        await trio.to_thread.run_sync(site.log.flush)
        if await trio.to_thread.run_sync(landing.fast_forward, base, result):
            return Merged(landing.target, result, combined)
    raise CannotLand(f"{landing.target} kept moving while the result was being checked. Merge again.")


def _require_all_committed(site: Site) -> None:
    """The worktree goes once the branch has landed, and an edit that is only there would go with it."""
    worktree = site.worktree
    if worktree.path.exists() and worktree.has_uncommitted(worktree.snapshot()):
        raise CannotLand(f"{worktree.path} has uncommitted changes. Commit or undo them there, then merge.")


async def _prove(site: Site, step: Merge, commit: str) -> None:
    commands = [(check.command, check.timeout_s) for check in step.checks]
    if not commands:
        return
    if setup := site.spec.plan.settings.setup:
        commands.insert(0, (setup, SETUP_TIMEOUT_S))
    scratch = _scratch_worktree(site, commit)
    bench = Bench(site.spec, scratch.path, site.store.run_folder(_scratch_name(site)), site.environ)
    try:
        await trio.to_thread.run_sync(scratch.create)
        bench.write_context(step.results)
        for command, timeout_s in commands:
            ran = await execute(site, bench, command, "merge", None, timeout_s)
            if ran.exit_code != 0:
                failure = f"on the combined result, {verdict(command, ran.exit_code)}\n{ran.excerpt}"
                raise CannotLand(failure.rstrip())
    finally:
        with trio.CancelScope(shield=True):
            await site.processes.end_all("merge")
            await trio.to_thread.run_sync(scratch.erase)


def _scratch_name(site: Site) -> str:
    return f"{site.spec.id}-merge"


def _scratch_worktree(site: Site, commit: str) -> Worktree:
    place = site.spec.place
    place = replace(
        place,
        worktree=f"{place.worktree}-merge",
        branch=f"{place.branch}-merge",
        base=Base(commit, commit, None),
    )
    return Worktree(place, site.spec.plan.settings, site.store, _scratch_name(site), site.lock_fd)
