"""The rules of a run.

Programs, worktree, setup and the baseline are settled before any token is spent. Phases then run in
order, and a failed one sends feedback or rejects the run. Every ending takes one path: `RunEnding`, the
supervisor's halt, the wind-down, and `RunFinished`.
"""

import posixpath

from foundry.events.phase import FeedbackSent, PhaseFinished, PhaseStarted
from foundry.events.run import Merged, MergeRefused, ProgramsOf, RunEnding, RunFinished
from foundry.events.spec import Phase
from foundry.events.values import COMPLETE, Outcome
from foundry.rules import commands, commit, feedback, proof
from foundry.rules.checks import passed_checks
from foundry.rules.state import Round, Run
from foundry.rules.steps import (
    FindPrograms,
    Merge,
    PrepareWorktree,
    RemoveWorktree,
    RunCommand,
    SetPlanAside,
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
        return _conclude(run)
    return _prepare(run) or _run_phases(run) or _commit_the_rest(run)


def _prepare(run: Run) -> Step | None:
    if step := _find_programs(run, "agents"):
        return step
    if not run.worktree_ready:
        return PrepareWorktree(run.checkpoint if run.worktree_exists or run.spec.fork else None)
    if run.setup is None and (setup := run.spec.plan.settings.setup):
        return RunCommand(None, "setup", "setup", setup, run.results, commands.SETUP_TIMEOUT_S)
    if run.setup and run.setup.exit_code != 0:
        return RunEnding("failed", f"setup failed: {commands.report_of(run.setup)}")
    return _find_programs(run, "commands") or proof.take_baseline(run)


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
        if step := _set_plan_aside(run, round):
            return step
    if run.upcoming < len(run.spec.plan.phases):
        return PhaseStarted(run.spec.plan.phases[run.upcoming].name, run.checkpoint)
    return None


def _set_plan_aside(run: Run, round: Round) -> Step | None:
    """A plan that a builder will follow is a means to the work, and no part of it."""
    spec, phase = run.spec, round.phase
    is_plan = spec.plan.envelope_of(phase) == "plan"
    followed = is_plan and any(
        spec.plan.envelope_of(later) == "build" for later in spec.plan.phases[run.upcoming :]
    )
    if not followed or round.plan_aside or spec.plan.settings.commit_plan:
        return None
    return SetPlanAside(tuple(run.results[phase.name].get("artifacts") or ()), run.first_starts[phase.name])


def _after_failure(run: Run, phase: Phase, failure: PhaseFinished) -> Step | None:
    detail = f"{phase.name}: {failure.detail}"
    if phase.feedback_to and failure.evidence and feedback.has_retries(run, phase):
        if not feedback.is_repeat(run, phase, failure.evidence):
            return FeedbackSent(phase.name, phase.feedback_to, f"{phase.name} failed: {failure.evidence}")
        detail += " (the same failure on the same files twice, so the loop stopped early)"
    return None if phase.optional else _turned_down(run, detail)


def _turned_down(run: Run, detail: str) -> RunEnding:
    """Where the sandbox may be the cause, the work has not been judged, and a resume can try again."""
    if run.refused:
        return RunEnding("failed", f"{detail.replace(run.refused, '').rstrip()}\n{run.refused}")
    return RunEnding("rejected", detail)


def _commit_the_rest(run: Run) -> Step:
    step = commit.next_step(run, None)
    if isinstance(step, commit.CommitVerdict):
        return _turned_down(run, f"{step.detail}\n{step.evidence}".rstrip())
    return step


def _conclude(run: Run) -> Step:
    """The work is committed. What is left to say is how well it is proven."""
    status: Outcome = "unproven" if proof.doubts(run) else "accepted"
    detail = proof.statement(run)
    if not has_work(run):
        names = ", ".join(_written_artifacts(run))
        where = (
            f"Git has nothing to commit, so the worktree is kept for {names}."
            if names
            else "Nothing changed."
        )
        return RunEnding(status, f"{detail}\n{where}")
    if run.merge or run.spec.plan.settings.merge != "auto":
        return RunEnding(status, detail)
    if status == "unproven" or proof.rests_on_claim(run):
        why = "it is unproven" if status == "unproven" else "only the builder says that it keeps behaviour"
        return MergeRefused(f"{why}, so it is left to `foundry merge`.")
    return _merge(run)


def _wind_down(run: Run, ending: RunEnding) -> Step:
    if not run.halted:
        return Wait("supervisor")
    if run.round and run.round.finish is None:
        return Wait("phase")
    if not run.wind_down_failed and not run.removed:
        if run.unsettled:
            return SettleCommand(leaves_work=run.unsettled == "run")
        worth_keeping = has_work(run) or _written_artifacts(run)
        if ending.status in COMPLETE and (isinstance(run.merge, Merged) or not worth_keeping):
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
