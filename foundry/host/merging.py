"""The merge step. Merges queue on one lock, and only content that has passed the checks lands."""

import trio

from foundry.errors import GitError, describe
from foundry.events.run import Merged, MergeProgressed, MergeRefused
from foundry.events.values import command_line
from foundry.host.bench import Bench
from foundry.host.commands import execute
from foundry.host.site import Site
from foundry.rules.commands import SETUP_TIMEOUT_S, verdict
from foundry.rules.steps import Merge
from foundry.system import locks
from foundry.system.threads import in_thread
from foundry.text import listed_paths
from foundry.workspace.landing import CannotLand, Landing
from foundry.workspace.worktree import Worktree, scratch

QUEUE_POLL_S = 0.1
# How often a result is proven anew because a person committed to either branch meanwhile.
ATTEMPTS = 3


async def merge(site: Site, step: Merge) -> Merged | MergeRefused:
    lock = await _await_lock(site)
    try:
        await in_thread(scratch.erase, site.store, site.spec.place.checkout, lock.fd)
        return await _land(site, step, lock)
    except (CannotLand, GitError, OSError) as error:
        # The work is no worse for a merge that failed, so the run stays accepted.
        return MergeRefused(site.masker.text(describe(error)))
    finally:
        lock.release()


async def _await_lock(site: Site) -> locks.Lock:
    path = site.store.lock_file("merge")
    if lock := locks.claim(path):
        return lock
    await site.report(MergeProgressed("queued"))
    while (lock := locks.claim(path)) is None:
        await trio.sleep(QUEUE_POLL_S)
    return lock


async def _land(site: Site, step: Merge, lock: locks.Lock) -> Merged:
    landing = Landing(site.spec.place, site.store, (site.lock_fd, lock.fd))
    accepted = step.accepted.head
    # The checks passed with these files at hand, so they have yet to pass without.
    left_out = await in_thread(site.worktree.left_out)
    without = [f"without {listed_paths(left_out)} (not committed)"] if left_out else []
    for _ in range(ATTEMPTS):
        base, work = await in_thread(landing.tips)
        await in_thread(_require_all_on_branch, site, accepted, work)
        # This is also how a repeat of the step finds that it had landed just before a crash.
        if await in_thread(landing.has_landed, base, work, accepted):
            return Merged(landing.target, base)
        await in_thread(landing.require_nothing_dropped, base, work, accepted)
        result = await in_thread(landing.combine, base, work)
        if combined := result != accepted:
            await site.report(MergeProgressed("combining", landing.target))
        if combined or left_out:
            # Checks can take long, so what would refuse the result afterwards is looked for first too.
            await in_thread(landing.require_room, base, result, step.automatic)
            subject = ", ".join(["on the combined result", *without] if combined else without)
            await _prove(site, step, result, lock, subject)
            if await in_thread(landing.tips) != (base, work):
                continue
            await in_thread(_require_all_on_branch, site, accepted, work)
        await in_thread(landing.require_room, base, result, step.automatic)
        await in_thread(site.log.flush)
        if await in_thread(landing.fast_forward, base, result):
            return Merged(landing.target, result, combined)
    raise CannotLand(
        f"{landing.target} or the run's branch kept moving while the result was being checked. Merge again."
    )


def _require_all_on_branch(site: Site, accepted: str, work: str) -> None:
    """The worktree goes once the branch has landed, and work that is only there would go with it."""
    if problem := site.worktree.work_off_branch(accepted, work):
        raise CannotLand(problem)


async def _prove(site: Site, step: Merge, commit: str, lock: locks.Lock, subject: str) -> None:
    commands = [(check.command, check.timeout_s) for check in step.checks]
    if not commands:
        return
    settings = site.spec.plan.settings
    if settings.setup:
        commands.insert(0, (settings.setup, SETUP_TIMEOUT_S))
    place = scratch.reserve(site.store, site.spec.place, commit)
    worktree = Worktree(place, settings, site.store, scratch.name_of(place), lock.fd)
    bench = Bench(site.spec, worktree.path, site.store.run_folder(scratch.name_of(place)), site.environ)
    try:
        await in_thread(worktree.create)
        bench.write_context(step.results)
        for command, timeout_s in commands:
            # What a formatter or generator rewrites here does not land, so it must not help a later check.
            await in_thread(worktree.restore_tracked, commit)
            await site.report(MergeProgressed("checking", command_line(command)))
            ran = await execute(site, bench, command, "merge", None, timeout_s)
            if ran.exit_code != 0:
                failure = f"{subject}, {verdict(command, ran.exit_code)}\n{ran.excerpt}"
                raise CannotLand(failure.rstrip())
    finally:
        with trio.CancelScope(shield=True):
            await site.processes.end_all("merge")
            await in_thread(scratch.erase, site.store, place.checkout, lock.fd)
