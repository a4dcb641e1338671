"""The rules of the supervisor, and of who may open a run.

- When a run is ending, its effects are cancelled first and its processes are killed second, so that no
  effect can mistake the kill for a failure. Only then may the run wind down.
- A run's lock is released when nothing of the run is left.
- A run whose owner is gone ends as failed, by the same path as any other.
"""

from collections.abc import Iterable

from foundry.events.run import (
    DiscardRequested,
    Merged,
    MergeRequested,
    RunEnding,
    RunHalted,
    RunResumed,
    RunStarted,
)
from foundry.events.values import COMPLETE
from foundry.rules.news import Duties
from foundry.rules.run import Run
from foundry.rules.steps import CancelEffects, KillTrees, Release, Step, Wait

# What a person can set going.
Opening = RunStarted | RunResumed | MergeRequested | DiscardRequested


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
    return next(iter(kills_posted), RunEnding("failed", why))


def can_resume(run: Run) -> bool:
    """Without its worktree, only a run that has nothing left to do there can."""
    if run.finish is None or run.finish.status not in ("failed", "killed"):
        return False
    return not run.removed or isinstance(run.merge, Merged) or bool(run.sealed and not run.work.is_committed)


def refusal(run: Run, opening: Opening) -> str | None:
    """Why a run that has finished cannot be opened in this way, if it cannot."""
    name, status = run.spec.id, run.finish.status if run.finish else "running"
    match opening:
        case RunResumed() if status not in ("failed", "killed"):
            return f"{name} is {status}. Only a failed or killed run resumes; see `foundry fork`."
        case RunResumed() if not can_resume(run):
            return f"{name} was discarded. To try again from one of its phases, see `foundry fork`."
        case MergeRequested() if isinstance(run.merge, Merged):
            return f"{name} is already merged."
        case MergeRequested() if status not in COMPLETE:
            return (
                f"{name} is {status}, and only an accepted or unproven run lands. See `foundry show {name}`."
            )
        case MergeRequested() if not run.work.is_committed:
            return f"{name} changed nothing, so there is nothing to merge."
        case MergeRequested() if run.spec.plan.settings.merge == "never":
            return f'{name} ran with merge = "never". Its work is on the branch {run.spec.place.branch}.'
        case MergeRequested() | DiscardRequested() if run.removed:
            return f"{name} has no worktree or branch any more."
    return None
