"""The effect that merges. Merges queue on one lock, and only content that has passed the checks lands."""

import trio
from msgspec.structs import replace

from foundry.errors import GitError, describe
from foundry.events.proof import TestsRun
from foundry.events.record import AnyEvent
from foundry.events.run import Merged, MergeProgressed, MergeRefused, Warned
from foundry.events.values import Checkpoint, command_line
from foundry.host.commands import Ran
from foundry.host.context import RunContext
from foundry.host.effects.clean_checks import Checkouts, lane_of
from foundry.rules import commands, proof
from foundry.rules.proof.judge import Questions, Trial, judge
from foundry.rules.steps import Merge, RunTests
from foundry.system import locks
from foundry.system.threads import in_thread
from foundry.text import listed_paths
from foundry.workspace.merge import CannotMerge, Merger

QUEUE_POLL_S = 0.1
# How often a result is proven anew because a person committed to either branch meanwhile.
ATTEMPTS = 3


async def merge(context: RunContext, effect: Merge) -> list[AnyEvent]:
    lock = await _await_lock(context)
    try:
        warnings = await context.close_checkouts()
        return [*warnings, *await _land(context, effect, lock)]
    except (CannotMerge, GitError, OSError) as error:
        # The work is no worse for a merge that failed, so the run stays accepted.
        fault = error.fault if isinstance(error, CannotMerge) else None
        return [MergeRefused(context.masker.text(describe(error)), fault)]
    finally:
        lock.release()


async def _await_lock(context: RunContext) -> locks.Lock:
    path = context.store.lock_file("merge")
    if lock := locks.claim(path):
        return lock
    await context.report(MergeProgressed("queued"))
    while (lock := locks.claim(path)) is None:
        await trio.sleep(QUEUE_POLL_S)
    return lock


async def _land(context: RunContext, effect: Merge, lock: locks.Lock) -> list[AnyEvent]:
    merger = Merger(context.spec.place, context.store, (context.lock_fd, lock.fd))
    await in_thread(merger.recover)
    accepted = effect.accepted.head
    # The checks passed with these files at hand, so they have yet to pass without.
    left_out = await in_thread(context.worktree.left_out)
    unchecked = [f"without {listed_paths(left_out)} (not committed)"] if left_out else []
    unchecked += ["on this machine"] * effect.imported
    for _ in range(ATTEMPTS):
        base, work = await in_thread(merger.tips)
        if effect.only not in (None, work):
            raise CannotMerge(
                f"its branch is at {work[:10]}, which is not the commit that was reviewed. "
                f"To check that one and see its changes: foundry resume {context.spec.id}"
            )
        await in_thread(_require_all_on_branch, context, accepted, work)
        # This is also how a repeat of the step finds that it had landed just before a crash.
        if await in_thread(merger.is_merged, base, work, accepted):
            return [Merged(merger.target, base)]
        await in_thread(merger.require_predecessor, base, work)
        await in_thread(merger.require_nothing_dropped, base, work, accepted)
        if work != accepted:
            await in_thread(merger.require_no_markers, base, work, accepted)
        result = await in_thread(merger.combine, base, work)
        if combined := result != accepted:
            await context.report(MergeProgressed("combining", merger.target))
        warnings = []
        if combined or unchecked:
            # Checks can take long, so what would refuse the result afterwards is looked for first too.
            await in_thread(merger.require_room, base, result, effect.automatic)
            subject = ", ".join(["on the combined result", *unchecked] if combined else unchecked)
            warnings = await _check(context, effect, base, result, subject)
            if await in_thread(merger.tips) != (base, work):
                continue
            await in_thread(_require_all_on_branch, context, accepted, work)
        await in_thread(merger.require_room, base, result, effect.automatic)
        await in_thread(context.log.flush)
        if await in_thread(merger.fast_forward, base, result):
            return [*warnings, Merged(merger.target, result, combined)]
    raise CannotMerge(
        f"{merger.target} or the run's branch kept moving while the result was being checked. Merge again."
    )


def _require_all_on_branch(context: RunContext, accepted: str, work: str) -> None:
    """The worktree goes once the branch has landed, and work that is only there would go with it."""
    if problem := context.worktree.work_off_branch(accepted, work):
        raise CannotMerge(problem)


async def _check(context: RunContext, effect: Merge, base: str, commit: str, subject: str) -> list[Warned]:
    """Refuses a result that fails the pipeline's checks, each run after those before it."""
    lanes = {lane_of(check) for check in effect.checks}
    result = Checkpoint(commit, commit)
    by_lane = {lane: Checkouts(context, base, result, lane, merging=True) for lane in lanes}
    doubts: list[str] = []
    try:
        for number, check in enumerate(effect.checks):
            await context.report(MergeProgressed("checking", command_line(check.command)))
            checkouts = by_lane[lane_of(check)]
            before = effect.checks[:number]
            earlier = tuple(each for each in before if each.named != "test" and not each.group)
            step = RunTests(None, check, earlier, result, effect.results, "work")
            if proof.is_proven(context.spec, check):
                doubts += await _check_tests(checkouts, step, subject)
                continue
            ready = await checkouts.prepare("work", result, step)
            ran = ready if isinstance(ready, Ran) else await checkouts.run(ready, check, None, "merge")
            if ran.exit_code != 0:
                raise CannotMerge(f"{subject}, {ran.report()}", "red")
    finally:
        warnings = [warning for each in by_lane.values() for warning in await each.close()]
    if doubts and effect.automatic:
        raise CannotMerge(f"{subject} there is a doubt, so it is left to `foundry merge`. {' '.join(doubts)}")
    return [*warnings, *(Warned(f"At the merge: {doubt}") for doubt in doubts)]


async def _check_tests(checkouts: Checkouts, effect: RunTests, subject: str) -> tuple[str, ...]:
    """Returns any doubts. A test that fails on the base as it is now does not count against the result."""
    from foundry.host.effects.proof import Prover  # Its parsers would slow the start of every run.

    prover, runs = Prover(checkouts), list[TestsRun]()
    if await prover.passes_at_once(effect):
        return ()
    while isinstance(answer := judge(runs, Questions(None, effect.check.name)), Trial):
        runs.append(await prover.run(replace(effect, tree=answer.tree, rows=answer.rows, alone=answer.alone)))
    if answer.outcome != "holds":
        reason = answer.detail.partition("\n")[0]
        output = commands.with_file(answer.excerpt, answer.output)
        raise CannotMerge(
            f"{subject}, {reason}\n{output}".rstrip(), "red" if answer.outcome == "fails" else None
        )
    return answer.proof.doubts
