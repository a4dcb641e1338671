"""The effect that commits. git runs under a keeper, since it runs the user's hooks."""

from foundry.errors import GitError
from foundry.events.phase import CommitAttempted
from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.values import Checkpoint, Leak
from foundry.host.commands import execute
from foundry.host.context import RunContext
from foundry.host.effects.worktree import guard_protected, named
from foundry.host.environment import Invocation
from foundry.rules.commit import report_of
from foundry.rules.steps import Commit
from foundry.system.threads import in_thread
from foundry.text import listed_paths
from foundry.workspace.leaks import Leaks
from foundry.workspace.untracked import first_lock_files

HOOK_TIMEOUT_S = 3600
# How git exits when it cannot go on, as when the signer fails. A hook's refusal is always 1.
GIT_DIED = 128
_TOOL_OUTPUT = (
    "The commit adds what looks like a tool's output: {}. "
    "If you do not want that, remove it after merging and add it to .gitignore."
)
_LEFT_OUT = (
    "An agent wrote files that are not committed, because git ignores them or a check made them first: {}. "
    "If they are work, `git add -f` and commit them."
)


async def commit(context: RunContext, effect: Commit) -> list[AnyEvent]:
    warnings, now = await guard_protected(context)
    attempted = await _attempt(context, effect, now)
    if attempted.outcome == "committed":
        changes = await in_thread(context.worktree.changes, now.head, attempted.checkpoint.tree)
        if added := first_lock_files(changes):
            warnings.append(Warned(_TOOL_OUTPUT.format(", ".join(added))))
    is_last = effect.phase is None and attempted.outcome in ("committed", "nothing")
    if is_last and (left := await in_thread(context.worktree.left_out)):
        warnings.append(Warned(_LEFT_OUT.format(context.masker.text(listed_paths(left)))))
    return [*warnings, attempted]


async def _attempt(context: RunContext, effect: Commit, now: Checkpoint) -> CommitAttempted:
    worktree = context.worktree
    if now.tree != effect.checked.tree:
        return CommitAttempted(effect.phase, "drifted", now)
    await in_thread(worktree.return_to_branch, now)
    leaks = Leaks(context.spec.place, context.masker)
    # A command or a person may have made commits of their own.
    if found := await in_thread(lambda: leaks.in_tree(now.tree) or leaks.in_commits(now.head)):
        return _refused(effect, now, found)
    if marked := await in_thread(worktree.marked_files, now.tree):
        markers = named(context, marked)
        return CommitAttempted(effect.phase, "refused", now, excerpt="\n".join(markers), markers=markers)
    # This is also how a repeat of the step finds that the commit was made just before a crash.
    if not await in_thread(worktree.has_uncommitted, now):
        return CommitAttempted(effect.phase, "nothing", now)
    if found := await in_thread(leaks.in_message, effect.message):
        return _refused(effect, now, found)
    amend = effect.amend and now.head == effect.checked.head
    argv = await in_thread(worktree.prepare_commit, now, effect.message, amend)
    ran = await execute(context, context.environment, Invocation(argv, "hook", effect.phase, HOOK_TIMEOUT_S))
    await in_thread(worktree.return_to_branch, now)
    # A hook can rewrite the message too. Preparing anew takes that commit off the branch.
    tip = f"refs/heads/{context.spec.place.branch}"
    if ran.exit_code == 0 and (found := await in_thread(leaks.in_message_of, tip)):
        await in_thread(worktree.prepare_commit, now, effect.message)
        return _refused(effect, (await in_thread(worktree.settle_commit, now, False))[1], found)
    outcome, after = await in_thread(worktree.settle_commit, now, ran.exit_code == 0)
    if outcome == "refused" and ran.exit_code == GIT_DIED:
        raise GitError(f"git could not make the commit. Put that right, then resume.\n{ran.excerpt}".rstrip())
    return CommitAttempted(effect.phase, outcome, after, effect.message, ran.excerpt)


def _refused(effect: Commit, now: Checkpoint, leaks: tuple[Leak, ...]) -> CommitAttempted:
    return CommitAttempted(effect.phase, "refused", now, excerpt=report_of(leaks), leaks=leaks)
