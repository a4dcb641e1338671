"""The state machine of a run.

- Programs, worktree, setup and the baseline are settled before any token is spent.
- The pipeline goes stage by stage. A stage is one phase, or the members of a group, which start together.
- When all of a stage's rounds have finished, its failures go back in one feedback, or reject the run.
- Every ending takes one path: `RunEnding`, the supervisor's halt, the wind-down, and `RunFinished`.
- A pause halts and winds down by that same path, and then waits in place of the finish.
- A run that has ended can be reopened. A follow-up or a repair is handed to a phase, as feedback is.
- No command of an imported run is ever run. It merges or goes on only with a plan that was resolved here.
- A child actor that crashes is rebuilt. Its second crash fails the run, and after its third it is lost.
"""

import posixpath
from typing import Any, Literal

from msgspec.structs import replace

from foundry.errors import LogError
from foundry.events import phase as phases
from foundry.events import queue
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events.proof import TestsJudged, TestsRun
from foundry.events.record import AnyEvent, tag_of
from foundry.events.spec import DEFAULT_RETRIES, AgentPhase, Phase, Plan, RunSpec, Sandbox
from foundry.events.values import COMPLETE, Brief, Checkpoint, Outcome, Value
from foundry.rules import commands, commit, pause, proof, steps
from foundry.rules import work as work_rules
from foundry.rules.budget import NO_BUDGET, Account
from foundry.rules.feedback import Handback, Loop, feedback_of, has_retries, is_repeat
from foundry.rules.news import Conditions, Duties, Reply
from foundry.rules.pause import Pauses
from foundry.rules.proof.judge import unusable
from foundry.rules.steps import Announce, Step, Wait
from foundry.rules.work import CommitProgress, Work

RUN, SUPERVISOR = "run", "supervisor"
_WORKS_IN_THE_WORKTREE = ("setup", "command", "run", "gate", "hook")
# The effects that end with these have looked at the files that their commands left.
_SETTLING = (phases.CommandFinished, phases.GatesRun, phases.CommitAttempted, TestsRun, TestsJudged)


class RoundActors(Value, frozen=True):
    """A round's phase, and the names of its actors. Only an agent's phase has a `droid`."""

    phase: Phase
    actor: str
    droid: str = ""


class Progress(Value, frozen=True):
    """All that the run knows of a round of its current stage.

    `result` is for later phases. `unchecked` is the start of a turn whose writes have yet to be checked, and
    `refused` is the advice for a write that the sandbox has refused it.
    """

    number: int
    start_tree: str
    result: dict[str, Any] = {}
    finish: phases.PhaseFinished | None = None
    unchecked: Checkpoint | None = None
    refused: str = ""
    worktree_rebuilt: bool = False
    plan_aside: bool = False


class Run(Value, frozen=True):
    work: Work
    account: Account
    conditions: Conditions

    # Before the first phase. `missing` is keyed by what was looked for.
    missing: dict[str, tuple[str, ...]] = {}
    worktree_exists: bool = False
    worktree_ready: bool = False
    setup: phases.CommandFinished | None = None
    baseline: TestsRun | None = None
    # A person has heard what the baseline lacks, and has resumed the run all the same.
    lack_is_known: bool = False
    base_to_take_in: bool = False
    # The start of a turn whose writes were never checked, and whose round a follow-up has replaced.
    unchecked: Checkpoint | None = None

    # `position` is where the current stage begins, and `stage` has those of its phases that have started.
    position: int = 0
    stage: dict[str, Progress] = {}
    # Each round so far by its number, and each droid with its model.
    rounds: dict[int, RoundActors] = {}
    droids: dict[str, str | None] = {}
    handback: Handback | None = None
    loops: dict[str, Loop] = {}
    # The real paths that agents were allowed to write with an edit tool.
    written: tuple[str, ...] = ()
    # The role of a command whose files have not been looked at since it started.
    unsettled: runs.ProcessRole | None = None
    # The advice for a write that the sandbox has refused outside any round.
    refused: str = ""
    sealed: bool = False

    owner: runs.RunOwned | None = None
    processes: dict[int, runs.ProcessStarted] = {}
    announcements: tuple[Announce, ...] = ()
    crashes: tuple[str, ...] = ()
    pauses: Pauses = Pauses()
    finish: runs.RunFinished | None = None

    # The terms on which it was last queued. It is `queued` until its turn, and then has a `slot`.
    terms: queue.RunQueued | None = None
    queue_state: Literal["queued", "slot"] | None = None
    vacancies: int = 0

    trial: runs.TrialRequested | None = None
    ranking: tuple[str, ...] = ()

    merge: runs.Merged | runs.MergeRefused | None = None
    # What is left to do after the finish.
    pending: Literal["merge", "automatic merge", "discard", "removal", "trial"] | None = None
    # The latest, which a pending "merge" carries out.
    merge_request: runs.MergeRequested = runs.MergeRequested()
    # Its plan is still that of the repository that it was imported from.
    is_foreign: bool = False
    removed: bool = False
    discarded: bool = False

    @property
    def spec(self) -> RunSpec:
        return self.work.spec

    @property
    def ending(self) -> runs.RunEnding | None:
        return self.conditions.ending

    @property
    def is_asked(self) -> bool:
        """Whether it has finished, and has something to do that a kill can stop."""
        return self.pending not in (None, "removal")

    @property
    def running(self) -> list[RoundActors]:
        return [self.rounds[each.number] for each in self.stage.values() if each.finish is None]


def actors_of(phase: Phase) -> RoundActors:
    droid = f"droid:{phase.session}" if isinstance(phase, AgentPhase) else ""
    return RoundActors(phase, f"phase:{phase.name}", droid)


def is_lost(run: Run, actor: str) -> bool:
    return run.crashes.count(actor) > 2


def evolve(run: Run | None, news: AnyEvent | Reply) -> Run:
    if isinstance(news, Reply):
        assert run
        if news.served and run.pauses.count and not run.pauses.pausing:
            run = _making_way(replace(run, pauses=Pauses()))
        return replace(run, written=tuple(dict.fromkeys(run.written + news.written)))
    if run is None:
        return _started(news)
    if isinstance(news, sessions.UsageReported):
        return _charged(run, news)
    if isinstance(news, TestsRun) and not run.rounds:
        return replace(run, baseline=news, unsettled=None)
    unsettled = None if isinstance(news, _SETTLING) else run.unsettled
    return _apply(replace(run, work=work_rules.evolve(run.work, news), unsettled=unsettled), news)


def _apply(run: Run, event: AnyEvent) -> Run:  # noqa: C901 (a flat table, with a row for each event)
    """What an event changes beside the `Work`, which has taken it in already."""
    match event:
        # Before the first phase.
        case runs.RunOwned():
            return replace(run, owner=event)
        case runs.ProgramsChecked():
            return replace(run, missing=run.missing | {event.of: event.missing})
        case runs.WorktreeReady():
            return _worktree_ready(run, event)
        case phases.CommandFinished(purpose="setup"):
            return replace(run, setup=event)
        case runs.BaseTakenIn():
            return _base_taken_in(run, event)

        # The queue, and a provider's limit.
        case queue.RunQueued():
            return replace(run, terms=event, queue_state="queued")
        case queue.RunDequeued():
            run = _with_spec(run, run.spec.on(event.base))
            return replace(_with_sandbox(run, event.sandbox), queue_state="slot")
        case queue.RunPausing(refusal=refusal):
            run = replace(run, announcements=(), pauses=replace(run.pauses, pausing=event))
            return _under(run, ending=runs.RunEnding("failed", event.detail, refusal.cause), halted=False)
        case queue.RunPaused():
            return _making_way(replace(run, pauses=replace(run.pauses, paused=event)))
        case queue.RunWoken() if run.pauses.paused:
            return replace(_going_on(run, run.conditions.interactive), pauses=pause.after(run.pauses, event))

        # Stages.
        case phases.PhaseStarted(resumed=True):
            return _with_progress(run, event.phase, finish=None, refused="")
        case phases.PhaseStarted():
            return _round_started(run, event)
        case phases.PhaseFinished():
            return _round_finished(run, event)
        case phases.FeedbackSent():
            return _sent_back(run, event)
        case phases.PlanSetAside():
            return _with_whole_stage(run, plan_aside=True)
        case phases.CommitAttempted(phase=None):
            return replace(run, sealed=event.outcome in ("committed", "nothing"))

        # Within a round.
        case phases.TurnRequested():
            run = replace(run, droids={run.rounds[event.round].droid: None} | run.droids)
            return _with_progress(run, event.phase, result={}, unchecked=event.checkpoint)
        case sessions.SessionOpened():
            return replace(run, droids=run.droids | {run.rounds[event.round].droid: event.model})
        case phases.WritesChecked():
            return _with_progress(run, event.phase, unchecked=None)
        case phases.EnvelopeParsed():
            return _with_progress(run, event.phase, result=run.work.envelopes[event.phase])
        case phases.CommandFinished(purpose="phase"):
            return _with_result(run, event, exit_code=event.exit_code, output=event.excerpt)
        case TestsJudged() if event.phase == event.name:
            return _with_result(run, event, exit_code=int(event.outcome != "holds"), output=event.excerpt)
        case phases.CommitAttempted():
            return _with_result(run, event, commit=event.checkpoint.head)

        # Processes and people.
        case runs.ProcessStarted():
            unsettled = event.role if event.role in _WORKS_IN_THE_WORKTREE else run.unsettled
            return replace(run, processes=run.processes | {event.pid: event}, unsettled=unsettled)
        case runs.ProcessEnded():
            return replace(run, processes={pid: p for pid, p in run.processes.items() if pid != event.pid})
        case runs.CommandSettled():
            by_hook = run.unsettled == "hook"
            changed = work_rules.changed_from_outside if by_hook else work_rules.changed_by_a_phase
            return replace(run, work=changed(run.work, event.checkpoint), unsettled=None)
        case runs.WriteRefused() if event.round:
            return _with_progress(run, run.rounds[event.round].phase.name, refused=event.advice)
        case runs.WriteRefused():
            return replace(run, refused=event.advice)
        case runs.QuestionAsked():
            announcements = (*run.announcements, Announce("needs_input", event.id))
            return _making_way(replace(run, announcements=announcements))
        case runs.QuestionAnswered():
            run = _under(run, answers=run.conditions.answers + 1)
            return run if event.turn else _with_result(run, event, approved=event.approved, text=event.text)
        case runs.Notified():
            made = Announce(event.occasion, event.question)
            return replace(run, announcements=tuple(each for each in run.announcements if each != made))

        # The ending, and what may follow it.
        case runs.ActorCrashed():
            return replace(run, crashes=(*run.crashes, event.name))
        case runs.StepFailed():
            return _step_failed(run, event)
        case runs.RunEnding():
            run = replace(run, announcements=(), pauses=pause.called_off(run.pauses), queue_state=None)
            return _under(run, ending=event, halted=False)
        case runs.RunHalted():
            return _under(run, halted=True)
        case runs.RunFinished():
            # A signal may mean that the machine is going down, which is no time to start more.
            vacancies = run.vacancies + (event.cause != "signal")
            run = replace(run, finish=event, pauses=Pauses(), vacancies=vacancies)
            return replace(run, announcements=(Announce(event.status),))
        case runs.RunResumed():
            return _resumed(run, event)
        case runs.RunImported():
            return _imported(run, event)
        case runs.MergeRequested():
            return _asked_to_merge(run, event)
        case runs.Merged():
            return replace(run, merge=event, pending="removal" if run.finish else None)
        case runs.MergeRefused():
            return replace(run, merge=event, pending=None)
        case runs.DiscardRequested():
            return replace(run, pending="discard", announcements=())
        case runs.WorktreeRemoved():
            discarded = run.pending == "discard"
            return replace(run, removed=True, discarded=discarded, worktree_exists=False, pending=None)
        case runs.TrialRequested():
            return replace(run, trial=event, pending="trial", announcements=())
        case runs.RivalsTried():
            return replace(run, pending=None)
        case runs.RivalsRanked():
            run = replace(run, ranking=event.ranking, announcements=())
            return replace(run, pending="automatic merge" if _merges_by_itself(run) else None)
    return run


def _started(event: AnyEvent) -> Run:
    if not isinstance(event, runs.RunStarted):
        raise LogError(f"A run begins with run_started, not with {tag_of(event)}.")
    spec = event.spec
    account = Account(spec.plan.settings.budget, spec.plan.settings.prices)
    position = len(spec.fork.inherited) if spec.fork else 0
    conditions = Conditions(spec.interactive, account.allowance())
    return Run(work_rules.start(spec), account, conditions, position=position)


def _charged(run: Run, event: sessions.UsageReported) -> Run:
    model = event.model or run.droids[run.rounds[event.round].droid]
    run = replace(run, account=run.account.charged(event.usage, model))
    if run.account.budget == NO_BUDGET:
        return run
    allowance = run.account.allowance()
    return run if allowance == run.conditions.allowance else _under(run, allowance=allowance)


def _worktree_ready(run: Run, event: runs.WorktreeReady) -> Run:
    if not has_begun(run):
        run = replace(run, work=replace(run.work, checkpoint=event.checkpoint))
    if not run.worktree_exists:
        run = replace(run, setup=None, removed=False)
    elif event.created:
        run = _with_whole_stage(replace(run, setup=None), worktree_rebuilt=True)
    if _is_group(run) and event.checkpoint.tree != run.work.checkpoint.tree:
        run = _without(run, {each.phase for each in _failures(run)})
    work = work_rules.changed_from_outside(run.work, event.checkpoint)
    return replace(run, work=work, worktree_exists=True, worktree_ready=True, unsettled=None, unchecked=None)


def _base_taken_in(run: Run, event: runs.BaseTakenIn) -> Run:
    handback = run.handback
    if handback and event.conflicts:
        evidence = "\n".join(["These files conflict:", *event.conflicts])
        handback = replace(handback, brief=replace(handback.brief, evidence=evidence))
    return replace(run, base_to_take_in=False, handback=handback)


def _making_way(run: Run) -> Run:
    """It frees its slot, or no longer holds its harness's runs back."""
    return replace(run, vacancies=run.vacancies + (run.queue_state == "slot"))


def _round_started(run: Run, event: phases.PhaseStarted) -> Run:
    position = len(run.spec.plan.before(event.phase))
    stage = run.stage if position == run.position else {}
    return replace(
        run,
        position=position,
        stage=stage | {event.phase: Progress(event.round, event.checkpoint.tree)},
        rounds=run.rounds | {event.round: actors_of(run.spec.plan.phase(event.phase))},
        handback=None if run.handback and run.handback.to == event.phase else run.handback,
        refused="",
    )


def _round_finished(run: Run, event: phases.PhaseFinished) -> Run:
    if not event.stopped:
        run = replace(run, work=work_rules.handed_on(run.work, event, run.stage[event.phase].result))
    return _with_progress(run, event.phase, finish=event, worktree_rebuilt=False)


def _sent_back(run: Run, event: phases.FeedbackSent) -> Run:
    loops = dict(run.loops)
    for name in (event.phase, *event.also):
        # The commit at the run's end is no phase, and its feedback goes by the name of the one that hears it.
        failure = None if name == event.to else run.stage[name].finish
        evidence = failure.evidence if failure else event.evidence
        loops[name] = Loop(loop_of(run, name).count + 1, run.work.checkpoint.tree, evidence)
    return _handed_back(replace(run, loops=loops), event.to, Brief("feedback", event.evidence))


def _handed_back(run: Run, to: str, brief: Brief) -> Run:
    return replace(run, position=len(run.spec.plan.before(to)), stage={}, handback=Handback(to, brief))


def _step_failed(run: Run, event: runs.StepFailed) -> Run:
    if run.finish:
        return replace(run, pending=None, announcements=())
    if run.ending is None:
        return _apply(run, runs.RunEnding("failed", event.error, "error"))
    # One member's failure must not keep the others' writes from being checked.
    return run if _is_group(run) and not run.conditions.halted else _under(run, wind_down_failed=True)


def _resumed(run: Run, event: runs.RunResumed) -> Run:
    """Forgets the ending, and whatever a person may have put right since."""
    # What failed for want of a write is tried anew, and is not flaky if it passes then.
    failed = (each.phase for each in _failures(run) if not run.spec.plan.phase(each.phase).optional)
    refused = {name for name in failed if run.stage[name].refused}
    if refused or (run.refused and run.ending and run.ending.detail.endswith(run.refused)):
        work = replace(run.work, commit=CommitProgress(), findings=replace(run.work.findings, reds=()))
        run = _without(replace(run, work=work), refused)
    run = _with_spec(run, event.applied_to(run.spec))
    run = replace(run, lack_is_known=run.lack_is_known or bool(run.baseline and run.baseline.lack))
    is_reopened = reopens(run, event)
    if is_reopened:
        run = _reopened(run, event)
    # A run that began without the proof is not accepted without it, unless it is past proving.
    if event.proof and not isinstance(run.merge, runs.Merged) and (is_reopened or not run.removed):
        run = _with_spec(run, run.spec.with_settings(proof=event.proof))
        work = replace(run.work, commit=CommitProgress()) if run.sealed else run.work
        run = replace(run, work=work_rules.with_unproven_tests_due(work), sealed=False)
    if event.plan:
        run = _on_local_plan(run, event.plan)
    account = replace(run.account, budget=event.budget, prices=run.account.prices | event.prices)
    run = replace(
        run, account=account, pauses=Pauses(), queue_state=None, vacancies=0, finish=None, pending=None
    )
    return _going_on(
        replace(run, merge=run.merge if isinstance(run.merge, runs.Merged) else None), event.interactive
    )


def _imported(run: Run, event: runs.RunImported) -> Run:
    """Forgets what held only on the other machine."""
    work = replace(run.work, spec=event.applied_to(run.spec), checkpoint=event.checkpoint)
    run = replace(run, work=work, is_foreign=True, setup=None, baseline=None, written=(), terms=None)
    return replace(run, owner=None, processes={}, announcements=(), pending=None, ranking=())


def _on_local_plan(run: Run, plan: Plan) -> Run:
    """It has the same phases. No check vouches for the work until it has passed here."""
    rounds = {number: actors_of(plan.phase(each.phase.name)) for number, each in run.rounds.items()}
    work = work_rules.with_all_checks_due(run.work)
    return replace(run, rounds=rounds, work=work, sealed=False, is_foreign=False)


def _asked_to_merge(run: Run, event: runs.MergeRequested) -> Run:
    if event.plan:
        # Its phases may differ, and only their checks are wanted.
        run = _with_spec(run, replace(run.spec, plan=replace(run.spec.plan, settings=event.plan.settings)))
    return replace(_with_sandbox(run, event.sandbox), pending="merge", merge_request=event, announcements=())


def reopens(run: Run, event: runs.RunResumed) -> bool:
    """Whether the work is to be judged anew. Otherwise a run that was stopped only goes on."""
    return not was_stopped(run) or event.brief is not None or bool(event.base and run.rounds)


def was_stopped(run: Run) -> bool:
    """Whether it has no verdict."""
    return run.finish is None or run.finish.status in ("failed", "killed")


def shortfall(run: Run) -> str:
    """Why the work was rejected or is unproven. The agent has not heard that yet."""
    if run.finish is None or run.finish.status not in ("rejected", "unproven") or declined(run):
        return ""
    return "\n".join([run.finish.detail, *(each.evidence for each in _failures(run))]).strip()


def _reopened(run: Run, event: runs.RunResumed) -> Run:
    plan, work = run.spec.plan, run.work
    # A phase that the run has yet to reach finds a follow-up in its request.
    if event.to and event.brief and len(plan.before(event.to)) <= run.position:
        unchecked = next((each.unchecked for each in run.stage.values() if each.unchecked), run.unchecked)
        run = _handed_back(replace(run, unchecked=unchecked), event.to, event.brief)
        work = work_rules.sent_back(work, event.to)
    failed = {each.phase for each in _failures(run) if not plan.phase(each.phase).optional}
    return replace(
        _without(run, failed),
        work=work_rules.reopened(work, event.brief),
        base_to_take_in=run.base_to_take_in or bool(event.brief and event.brief.cause == "repair"),
        baseline=None if event.base else run.baseline,
        loops={},
        sealed=False,
    )


def _going_on(run: Run, interactive: bool) -> Run:
    """After an ending or a pause. Whatever the world may have changed meanwhile is looked at again."""
    for name in (each.phase.name for each in run.running):
        run = _with_progress(run, name, finish=phases.PhaseFinished(name, "fail", stopped=True))
    return replace(
        run,
        work=replace(run.work, tests_run=(), commit=replace(run.work.commit, failed_check=None)),
        conditions=Conditions(interactive, run.account.allowance(), run.conditions.answers),
        missing={},
        worktree_ready=False,
        setup=run.setup if run.setup and run.setup.passed else None,
        baseline=run.baseline if run.rounds else None,
        refused="",
        announcements=(),
        crashes=(),
    )


def _without(run: Run, failed: set[str]) -> Run:
    """These phases of the stage start afresh."""
    stage = {name: each for name, each in run.stage.items() if name not in failed}
    loops = {name: each for name, each in run.loops.items() if name not in failed}
    return replace(run, stage=stage, loops=loops)


def _is_group(run: Run) -> bool:
    return any(run.rounds[each.number].phase.group for each in run.stage.values())


def _under(run: Run, **changes: object) -> Run:
    return replace(run, conditions=replace(run.conditions, **changes))


def _with_progress(run: Run, phase: str, **changes: object) -> Run:
    return replace(run, stage=run.stage | {phase: replace(run.stage[phase], **changes)})


def _with_whole_stage(run: Run, **changes: object) -> Run:
    return replace(run, stage={name: replace(each, **changes) for name, each in run.stage.items()})


def _with_result(run: Run, event: AnyEvent, **result: object) -> Run:
    return _with_progress(run, run.rounds[event.round].phase.name, result=result)


def _with_spec(run: Run, spec: RunSpec) -> Run:
    """A run that has not begun begins at its new base."""
    return replace(run, work=replace(run.work, spec=spec) if has_begun(run) else work_rules.start(spec))


def _with_sandbox(run: Run, sandbox: Sandbox | None) -> Run:
    return _with_spec(run, run.spec.with_settings(sandbox=sandbox)) if sandbox else run


def has_begun(run: Run) -> bool:
    """Whether it has content of its own, and so is tied to its base."""
    return bool(run.worktree_exists or run.rounds or run.spec.fork)


def loop_of(run: Run, phase: str) -> Loop:
    return run.loops.get(phase, Loop())


def next_step(run: Run) -> Step:
    if run.finish:
        return _after_the_finish(run)
    if run.queue_state == "queued":
        return Wait("supervisor")
    if run.ending:
        return _wind_down(run, run.ending)
    if run.sealed:
        return _conclude(run)
    return _prepare(run) or _run_stages(run) or _commit_the_rest(run)


def _after_the_finish(run: Run) -> Step:
    if run.pending in ("merge", "automatic merge"):
        return _merge(run)
    if run.pending == "trial":
        check, work = proof.main_check(run.spec), run.work
        assert run.trial and check
        earlier = commands.earlier_commands(run.spec, check)
        return steps.TryRivals(run.trial.rivals, check, earlier, work.checkpoint, work.results)
    return steps.RemoveWorktree(save=run.pending == "discard") if run.pending else Wait("supervisor")


def _prepare(run: Run) -> Step | None:
    work = run.work
    if step := _find_programs(run, "agents"):
        return step
    if not run.worktree_ready:
        # No member may change the content, so what one wrote must be gone before the content is taken.
        unchecked = next((each.unchecked for each in run.stage.values() if each.unchecked), None)
        start = work.checkpoint if run.worktree_exists or run.spec.fork else None
        return steps.PrepareWorktree(start, unchecked if _is_group(run) else run.unchecked)
    if run.setup is None and (setup := run.spec.plan.settings.setup):
        return steps.RunCommand(None, "setup", "setup", setup, work.results, commands.SETUP_TIMEOUT_S)
    if run.setup and not run.setup.passed:
        return runs.RunEnding("failed", f"setup failed: {commands.report_of(run.setup)}", "setup")
    # After setup, which could not read a manifest that has conflict markers.
    if run.base_to_take_in:
        return steps.TakeInBase(work_rules.merge_message(run.spec))
    return _find_programs(run, "commands") or _take_baseline(run)


def _find_programs(run: Run, of: runs.ProgramsOf) -> Step | None:
    if of not in run.missing:
        return steps.FindPrograms(of, run.position)
    return runs.RunEnding("failed", "\n".join(run.missing[of]), "program") if run.missing[of] else None


def _take_baseline(run: Run) -> Step | None:
    if run.baseline is None:
        return None if run.rounds else proof.early_baseline(run.work, run.position)
    if reason := unusable(run.baseline):
        return runs.RunEnding("failed", reason, "base")
    if run.refused and not run.rounds:
        return runs.RunEnding(
            "failed", f"the tests of the base fail in the sandbox.\n{run.refused}", "sandbox"
        )
    if not (run.rounds or run.lack_is_known) and (reason := proof.cannot_run_here(run.baseline)):
        return runs.RunEnding("failed", reason, "base")
    return None


def _run_stages(run: Run) -> Step | None:
    plan = run.spec.plan
    if run.position == len(plan.phases):
        return None
    stage = plan.stage(run.position)
    for phase in plan.phases[stage.start : stage.stop]:
        if (progress := run.stage.get(phase.name)) is None:
            return _start(run, phase)
        if progress.finish and progress.finish.stopped:
            return phases.PhaseStarted(phase.name, run.work.checkpoint, resumed=True, round=progress.number)
    if run.running:
        return Wait("phase")
    following = plan.phases[stage.stop :]
    step = _after_failures(run) or declined(run) or _set_plan_aside(run, following)
    return step or (_start(run, following[0]) if following else None)


def _start(run: Run, phase: Phase) -> phases.PhaseStarted:
    return phases.PhaseStarted(phase.name, run.work.checkpoint, round=len(run.rounds) + 1)


def _failures(run: Run) -> list[phases.PhaseFinished]:
    """In the pipeline's order, whichever came first."""
    finishes = (each.finish for each in run.stage.values())
    failures = (each for each in finishes if each and each.status == "fail" and not each.stopped)
    return sorted(failures, key=lambda each: run.spec.plan.position(each.phase))


def _after_failures(run: Run) -> Step | None:
    to_repair, details, target = [], [], ""
    # For each required failure that no feedback can repair, any advice about a refused write.
    final = []
    for failure in _failures(run):
        phase, loop = run.spec.plan.phase(failure.phase), loop_of(run, failure.phase)
        detail = f"{phase.name}: {failure.detail}"
        if phase.feedback_to and failure.evidence and has_retries(run.work, phase, loop):
            if is_repeat(run.work, phase, loop, failure.evidence):
                detail += " (the same failure on the same files twice, so the loop stopped early)"
            else:
                target = phase.feedback_to
                to_repair.append(failure)
        if not phase.optional:
            details.append(detail)
            final += [] if failure in to_repair else [run.stage[phase.name].refused]
    if final:
        return _turned_down("\n".join(details), final[0] if all(final) else "")
    return feedback_of(to_repair, target) if to_repair else None


def declined(run: Run) -> runs.RunEnding | None:
    """The ending for an agent that has found nothing to do. Only a person can say whether that is so."""
    for name, progress in run.stage.items():
        finish, phase = progress.finish, run.spec.plan.phase(name)
        if finish and finish.status == "success" and work_rules.is_declined(run.work, phase):
            return runs.RunEnding(
                "unproven", f"Nothing changed, because {name} found nothing to do: {finish.detail}"
            )
    return None


def _set_plan_aside(run: Run, following: tuple[Phase, ...]) -> Step | None:
    """A plan that a builder will follow is a means to the work, and no part of it."""
    plan = run.spec.plan
    phase = plan.phases[run.position]
    if plan.envelope_of(phase) != "plan" or plan.settings.commit_plan or run.stage[phase.name].plan_aside:
        return None
    if not any(plan.envelope_of(later) == "build" for later in following):
        return None
    artifacts = tuple(run.work.results[phase.name].get("artifacts") or ())
    return steps.SetPlanAside(artifacts, run.work.first_starts[phase.name])


def _turned_down(detail: str, refused: str) -> runs.RunEnding:
    """Where the sandbox may be the cause, the work has not been judged, and a resume can try again."""
    if refused:
        return runs.RunEnding("failed", f"{detail.replace(refused, '').rstrip()}\n{refused}", "sandbox")
    return runs.RunEnding("rejected", detail)


def _commit_the_rest(run: Run) -> Step:
    step = commit.next_step(run.work, None)
    if not isinstance(step, commit.CommitVerdict):
        return step
    to = run.spec.plan.commit_feedback_to
    if to and step.evidence and not run.refused and loop_of(run, to).count < DEFAULT_RETRIES:
        return phases.FeedbackSent(to, to, f"The commit failed: {step.evidence}")
    return _turned_down(f"{step.detail}\n{step.evidence}".rstrip(), run.refused)


def _conclude(run: Run) -> Step:
    """The work is committed. What is left to say is how well it is proven."""
    work = run.work
    status: Outcome = "unproven" if proof.doubts(work) else "accepted"
    detail = proof.statement(work)
    if not work.is_committed:
        names = ", ".join(_written_artifacts(run))
        kept = f"Git has nothing to commit, so the worktree is kept for {names}."
        return runs.RunEnding(status, f"{detail}\n{kept if names else 'Nothing changed.'}")
    if run.merge or not _is_set_to_merge(run):
        return runs.RunEnding(status, detail)
    if status == "unproven" or proof.rests_on_claim(work):
        why = "it is unproven" if status == "unproven" else "only the builder says that it keeps behaviour"
        return runs.MergeRefused(f"{why}, so it is left to `foundry merge`.")
    return _merge(run)


def _is_set_to_merge(run: Run) -> bool:
    """Of rival attempts, only the winner is."""
    return run.spec.plan.settings.merge == "auto" and (
        not run.spec.contest or run.ranking[:1] == (run.spec.id,)
    )


def _merges_by_itself(run: Run) -> bool:
    is_accepted = run.finish is not None and run.finish.status == "accepted" and run.work.is_committed
    return (
        is_accepted
        and _is_set_to_merge(run)
        and not (run.merge or run.removed or proof.rests_on_claim(run.work))
    )


def _wind_down(run: Run, ending: runs.RunEnding) -> Step:
    if not run.conditions.halted:
        return Wait("supervisor")
    if any(not (is_lost(run, each.actor) or is_lost(run, each.droid)) for each in run.running):
        return Wait("phase")
    if not run.conditions.wind_down_failed and not run.removed:
        if run.unsettled:
            return steps.SettleCommand(leaves_work=run.unsettled == "run")
        if run.pauses.pausing:
            return pause.next_step(run.pauses, run.spec.plan.settings.provider_wait_s)
        worth_keeping = run.work.is_committed or _written_artifacts(run) or declined(run)
        if ending.status in COMPLETE and (isinstance(run.merge, runs.Merged) or not worth_keeping):
            return steps.RemoveWorktree(save=False)
    return runs.RunFinished(ending.status, ending.detail, ending.cause)


def _merge(run: Run) -> steps.Merge:
    work, request = run.work, run.merge_request
    if run.pending != "merge":
        return steps.Merge(work.checkpoint, work_rules.passed_checks(work), work.results, automatic=True)
    checks = work_rules.checks_in(request.plan.phases) if request.plan else work_rules.passed_checks(work)
    return steps.Merge(work.checkpoint, checks, work.results, False, request.only, run.is_foreign)


def _written_artifacts(run: Run) -> list[str]:
    """What agents wrote and handed in. If git ignores it, the worktree has the only copy."""
    names = {name for result in run.work.results.values() for name in result.get("artifacts") or ()}
    root = run.spec.place.worktree
    return sorted(name for name in names if posixpath.normpath(posixpath.join(root, name)) in run.written)


def after_crash(run: Run, crash: runs.ActorCrashed) -> list[AnyEvent]:
    """The run's own actor takes its mail with it, and so cannot go on as if nothing had happened."""
    if crash.name != RUN and crash.name not in run.crashes:
        return [crash]
    return [crash, runs.StepFailed(crash.name, crash_detail(crash))]


def crash_detail(crash: runs.ActorCrashed) -> str:
    return f"{crash.error}\nThe traceback is in {crash.traceback}"


def duties_of(run: Run) -> Duties:
    halting = bool(run.ending and not run.finish and not run.conditions.halted)
    over = bool(run.finish and not run.pending and not run.announcements)
    processes = tuple(run.processes.values()) if halting or over else ()
    return Duties(halting, over, processes, run.announcements, run.vacancies)
