"""The rules of a run.

Programs, worktree and setup are settled before any token is spent. Phases then run in order, and a
failed one sends feedback or rejects the run. Every ending takes one path: `RunEnding`, the
supervisor's halt, the wind-down, and `RunFinished`.
"""

import posixpath
import re

from foundry.events.phase import FeedbackSent, PhaseFinished, PhaseStarted
from foundry.events.run import Merged, MergeRefused, ProgramsOf, RunEnding, RunFinished
from foundry.events.spec import AgentPhase, AskPhase, Phase
from foundry.rules import commands, commit
from foundry.rules.checks import passed_checks
from foundry.rules.state import Loop, Run
from foundry.rules.steps import (
    FindPrograms,
    Merge,
    PrepareWorktree,
    RemoveWorktree,
    RunCommand,
    SettleCommand,
    Step,
    Wait,
)


def next_step(run: Run) -> Step:
    if run.finish:
        return _after_finish(run)
    if run.ending:
        return _wind_down(run, run.ending)
    if run.sealed:
        return _accept(run)
    return _prepare(run) or _run_phases(run) or _commit_the_rest(run)


def _prepare(run: Run) -> Step | None:
    if step := _find_programs(run, "agents"):
        return step
    if not run.worktree_ready:
        return PrepareWorktree(run.checkpoint if run.worktree_exists or run.spec.fork else None)
    if run.setup is None and (setup := run.spec.plan.settings.setup):
        return RunCommand(None, "setup", "setup", setup, run.results, commands.SETUP_TIMEOUT_S)
    if run.setup and run.setup.exit_code != 0:
        return RunEnding("failed", f"setup failed: {commands.report(run.setup)}")
    return _find_programs(run, "commands")


def _find_programs(run: Run, of: ProgramsOf) -> Step | None:
    if of not in run.missing:
        return FindPrograms(of, run.position)
    return RunEnding("failed", "\n".join(run.missing[of])) if run.missing[of] else None


def _run_phases(run: Run) -> Step | None:
    if round := run.round:
        if round.finish is None:
            return Wait("phase")
        if round.finish.stopped:
            return PhaseStarted(round.phase.name, run.checkpoint, resumed=True)
        if round.finish.status == "fail" and (step := _after_failure(run, round.phase, round.finish)):
            return step
    if run.upcoming < len(run.spec.plan.phases):
        return PhaseStarted(run.spec.plan.phases[run.upcoming].name, run.checkpoint)
    return None


def _after_failure(run: Run, phase: Phase, failure: PhaseFinished) -> Step | None:
    detail = f"{phase.name}: {failure.detail}"
    loop = run.loops.get(phase.name, Loop())
    if phase.feedback_to and failure.evidence and loop.count < phase.feedback_retries:
        if not _is_repeat(run, phase, failure, loop):
            return FeedbackSent(phase.name, phase.feedback_to, f"{phase.name} failed: {failure.evidence}")
        detail += " (the same failure on the same files twice, so the loop stopped early)"
    return None if phase.optional else RunEnding("rejected", detail)


def _is_repeat(run: Run, phase: Phase, failure: PhaseFinished, loop: Loop) -> bool:
    if loop.tree != run.checkpoint.tree or isinstance(phase, AskPhase):
        return False
    # An agent never objects in the same words twice, and a command's output has timings and addresses.
    numbers = re.compile(r"0x[0-9a-f]+|\d+")
    same_words = numbers.sub("", loop.evidence).endswith(numbers.sub("", failure.evidence))
    return same_words or isinstance(phase, AgentPhase)


def _commit_the_rest(run: Run) -> Step:
    step = commit.next_step(run, None)
    if isinstance(step, commit.CommitVerdict):
        return RunEnding("rejected", f"{step.detail}\n{step.evidence}".rstrip())
    return step


def _accept(run: Run) -> Step:
    if not has_work(run):
        if names := ", ".join(_written_artifacts(run)):
            where = f"git has nothing to commit, so the worktree is kept for {names}"
            return RunEnding("accepted", f"every required phase succeeded; {where}")
        return RunEnding("accepted", "every required phase succeeded, and nothing changed")
    match run.merge:
        case Merged(target=target):
            return RunEnding(
                "accepted", f"every required phase succeeded, and the work is merged into {target}"
            )
        case MergeRefused(reason=reason):
            return RunEnding("accepted", f"every required phase succeeded, but it is not merged: {reason}")
    if run.spec.plan.settings.merge == "auto":
        return _merge(run)
    return RunEnding("accepted", "every required phase succeeded")


def _wind_down(run: Run, ending: RunEnding) -> Step:
    if not run.halted:
        return Wait("supervisor")
    if run.round and run.round.finish is None:
        return Wait("phase")
    if not run.wind_down_failed and not run.removed:
        if run.unsettled:
            return SettleCommand(leaves_work=run.unsettled == "run")
        worth_keeping = has_work(run) or _written_artifacts(run)
        if ending.status == "accepted" and (isinstance(run.merge, Merged) or not worth_keeping):
            return RemoveWorktree(save=False)
    return RunFinished(ending.status, ending.detail)


def _after_finish(run: Run) -> Step:
    if run.merge_wanted:
        return _merge(run)
    if run.discard_wanted or run.removal_due:
        return RemoveWorktree(save=run.discard_wanted)
    return Wait("supervisor")


def _merge(run: Run) -> Merge:
    checks = passed_checks(run)
    return Merge(run.checkpoint, checks, run.results, automatic=run.finish is None)


def _written_artifacts(run: Run) -> list[str]:
    """What agents wrote and handed in. If git ignores it, the worktree has the only copy."""
    names = {name for result in run.results.values() for name in result.get("artifacts") or ()}
    root = run.spec.place.worktree
    return sorted(name for name in names if posixpath.normpath(posixpath.join(root, name)) in run.written)


def has_work(run: Run) -> bool:
    return run.checkpoint.head != run.spec.place.base.commit
