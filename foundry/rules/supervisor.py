"""The rules of the supervisor, and of who may open a run.

- When a run is ending, its effects are cancelled first and its processes are killed second, so that no
  effect can mistake the kill for a failure. Only then may the run wind down.
- A run's lock is released when nothing of the run is left.
- Only a run that the queue has started, or that a person has resumed, starts the queue's next.
- A run whose owner is gone ends as failed, by the same path as any other.
"""

from collections.abc import Iterable

from foundry.events.queue import RunDequeued
from foundry.events.run import (
    DiscardRequested,
    Merged,
    MergeRequested,
    RivalsRanked,
    RunEnding,
    RunHalted,
    RunResumed,
    RunStarted,
    TrialRequested,
)
from foundry.events.values import COMPLETE
from foundry.rules.news import Duties
from foundry.rules.proof import main_check
from foundry.rules.run import Run, reopens, was_stopped
from foundry.rules.steps import CancelEffects, KillTrees, Release, Step, Wait

# What a person, the queue or a contest can set going.
Opening = (
    RunStarted | RunResumed | RunDequeued | MergeRequested | DiscardRequested | TrialRequested | RivalsRanked
)


def next_step(duties: Duties, cancelled: bool) -> Step:
    if duties.halting and not cancelled:
        return CancelEffects()
    if duties.processes:
        return KillTrees(duties.processes)
    if duties.halting:
        return RunHalted()
    return Release() if duties.over else Wait("run")


def sweep_ending(run: Run, kills_posted: Iterable[RunEnding], why: str) -> RunEnding:
    """How a run ends whose owner is gone. A kill stands, even one that the owner never read."""
    if run.ending and run.ending.status == "killed":
        return run.ending
    return next(iter(kills_posted), RunEnding("failed", why, "crash"))


def drives_the_queue(opening: Opening | None) -> bool:
    if isinstance(opening, RunResumed):
        return not (opening.answers or (opening.brief and opening.brief.cause == "repair"))
    return isinstance(opening, RunDequeued)


def was_cut_short(run: Run) -> bool:
    """Whether it has no verdict yet, and a resume would bring one."""
    return was_stopped(run) and not refusal(run, RunResumed(run.account.budget, True, plan=run.spec.plan))


def refusal(run: Run, opening: Opening) -> str | None:
    """Why a run that no process drives cannot be opened in this way, if it cannot."""
    name, status = run.spec.id, run.finish.status if run.finish else "running"
    if (run.queue_state == "queued") != isinstance(opening, RunDequeued):
        queued = f"{name} is queued. See `foundry queue`, or take it out with `foundry kill {name}`."
        return queued if run.queue_state == "queued" else f"{name} is not queued."
    match opening:
        case RunResumed(plan=None) | MergeRequested(plan=None) | TrialRequested() if run.is_foreign:
            return f"{name} was imported, and goes on only with this repository's pipeline."
        case RunResumed() if isinstance(run.merge, Merged):
            # One that was stopped just after it had landed has only its ending left to do.
            merged = f"{name} is merged. Start a new run for what comes next."
            return merged if run.is_foreign or reopens(run, opening) else None
        case RunResumed() if run.removed and (run.work.is_committed or run.discarded):
            return f"{name} was discarded. To try again from one of its phases, see `foundry fork`."
        case TrialRequested() if status not in COMPLETE or run.removed or not main_check(run.spec):
            return f"{name} has no work to try."
        case MergeRequested() if isinstance(run.merge, Merged):
            return f"{name} is already merged."
        case MergeRequested() if status not in COMPLETE:
            return (
                f"{name} is {status}, and only an accepted or unproven run lands. See `foundry show {name}`."
            )
        case MergeRequested() if not run.work.is_committed:
            return f"{name} changed nothing, so there is nothing to merge."
        case MergeRequested() if (opening.plan or run.spec.plan).settings.merge == "never":
            return f'{name} ran with merge = "never". Its work is on the branch {run.spec.place.branch}.'
        case MergeRequested() | DiscardRequested() if run.removed:
            return f"{name} has no worktree or branch any more."
    return None
