"""The commit step. git runs under a keeper, since it runs the user's hooks."""

from foundry.events.phase import CommitAttempted
from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.host.commands import execute
from foundry.host.site import Site
from foundry.rules.steps import Commit
from foundry.system.threads import in_thread
from foundry.workspace.byproducts import byproducts

HOOK_TIMEOUT_S = 3600


async def commit(site: Site, step: Commit) -> list[AnyEvent]:
    worktree = site.worktree
    now = await in_thread(worktree.snapshot)
    if now.tree != step.checked.tree:
        return [CommitAttempted(step.phase, "drifted", now)]
    # This is also how a repeat of the step finds that the commit was made just before a crash.
    if not await in_thread(worktree.has_uncommitted, now):
        return [CommitAttempted(step.phase, "nothing", now)]
    argv = await in_thread(worktree.prepare_commit, now, step.message)
    ran = await execute(site, site.bench, argv, "hook", step.phase, HOOK_TIMEOUT_S)
    outcome, after = await in_thread(worktree.settle_commit, now, ran.exit_code == 0)
    attempted = CommitAttempted(step.phase, outcome, after, step.message, ran.excerpt)
    if outcome == "committed" and (
        left := byproducts(await in_thread(worktree.changes, now.head, after.tree))
    ):
        advice = "If you do not want that, remove it after merging and add it to .gitignore."
        return [
            Warned(f"The commit adds what looks like a tool's output: {', '.join(left)}. {advice}"),
            attempted,
        ]
    return [attempted]
