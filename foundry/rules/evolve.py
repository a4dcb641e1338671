"""How each event changes a run's state. It records no event and starts no work."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from foundry.errors import LogError
from foundry.events import phase as phases
from foundry.events import run as runs
from foundry.events.proof import TestsJudged, TestsRun
from foundry.events.record import AnyEvent, Record, tag_of
from foundry.events.session import AgentSpoke, ContextReported
from foundry.events.spec import ProofSettings, RunSpec, Sandbox
from foundry.events.values import Checkpoint
from foundry.rules import proof
from foundry.rules.checks import changed_by_a_phase, changed_by_a_recheck, changed_from_outside, passed_checks
from foundry.rules.evolve_turn import evolve_turn, rebuilt_round, resumed_round
from foundry.rules.state import CommitProgress, Loop, Round, Run
from foundry.rules.steps import Announce

_ONLY_FOR_PEOPLE = (AgentSpoke, ContextReported)
_WORKS_IN_THE_WORKTREE = ("setup", "command", "run", "gate", "hook")


def fold_run(records: Iterable[Record]) -> Run:
    state = None
    for record in records:
        state = evolve(state, record.event)
    if state is None:
        raise LogError("The run has no events.")
    return state


def evolve(run: Run | None, event: AnyEvent) -> Run:
    if run is None:
        if not isinstance(event, runs.RunStarted):
            raise LogError(f"A run begins with run_started, not with {tag_of(event)}.")
        return _started(event.spec)
    # Most events of a long run are ones that no rule reads, and most others belong to a turn.
    if isinstance(event, _ONLY_FOR_PEOPLE):
        return run
    for part in (evolve_turn, _pipeline, _work, _surroundings, _lifecycle):
        if (evolved := part(run, event)) is not None:
            return evolved
    return run


def _started(spec: RunSpec) -> Run:
    # Until there is a worktree, the base commit stands in for its tree, as it can wherever git takes one.
    base = Checkpoint(spec.place.base.commit, spec.place.base.commit)
    run = Run(spec, spec.plan.settings.budget, spec.interactive, base, prices=spec.plan.settings.prices)
    if spec.fork is None:
        return run
    results = {earlier.phase: earlier.result for earlier in spec.fork.inherited}
    run = replace(
        run,
        checkpoint=spec.fork.checkpoint,
        position=len(spec.fork.inherited),
        checks_due=spec.fork.checks_due,
        results=results,
        envelopes=results,
        first_starts={earlier.phase: earlier.start for earlier in spec.fork.inherited},
        findings=proof.inherited_findings(spec),
    )
    return _with_unproven_tests_due(run)


def _with_unproven_tests_due(run: Run) -> Run:
    if proof.holding(run):
        return run
    due = (
        check for check in passed_checks(run) if proof.is_proven(run.spec, check) or check in run.checks_due
    )
    return replace(run, checks_due=tuple(dict.fromkeys((*due, *run.checks_due))))


def _pipeline(run: Run, event: AnyEvent) -> Run | None:
    match event:
        case phases.PhaseStarted(resumed=True) if run.round:
            return replace(run, round=resumed_round(run.round), rounds_started=run.rounds_started + 1)
        case phases.PhaseStarted():
            position = _position_of(run, event.phase)
            return replace(
                run,
                position=position,
                round=Round(run.spec.plan.phases[position], event.checkpoint, run.feedback),
                rounds_started=run.rounds_started + 1,
                feedback=None,
                first_starts={event.phase: event.checkpoint} | run.first_starts,
                refused="",
                commit=CommitProgress(),
            )
        case phases.PhaseFinished() if run.round:
            finished = replace(run, round=replace(run.round, finish=event))
            if event.stopped:
                return finished
            results = run.results | {event.phase: _result(run, run.round, event)}
            return replace(finished, results=results, commit=CommitProgress())
        case phases.FeedbackSent():
            loop = Loop(run.loops.get(event.phase, Loop()).count + 1, run.checkpoint.tree, event.evidence)
            return replace(
                run,
                position=_position_of(run, event.to),
                round=None,
                feedback=event.evidence,
                loops=run.loops | {event.phase: loop},
            )
    return None


def _position_of(run: Run, name: str) -> int:
    for position, phase in enumerate(run.spec.plan.phases):
        if phase.name == name:
            return position
    raise LogError(f"The log of {run.spec.id} names a phase {name!r} that its pipeline does not have.")


def _result(run: Run, round: Round, finish: phases.PhaseFinished) -> dict[str, Any]:
    """What later phases' templates and commands see of this one."""
    result: dict[str, Any] = {"summary": finish.detail}
    if round.turn and round.turn.envelope:
        result |= round.turn.envelope
    elif round.verdict:
        result |= {"exit_code": int(round.verdict.outcome != "holds"), "output": round.verdict.excerpt}
    elif round.command:
        result |= {"exit_code": round.command.exit_code, "output": round.command.excerpt}
    elif round.answer:
        result |= {"approved": round.answer.approved, "text": round.answer.text}
    elif run.commit.attempt:
        result |= {"commit": run.checkpoint.head}
    return result | {"status": finish.status}


def _work(run: Run, event: AnyEvent) -> Run | None:
    match event:
        case runs.ProgramsChecked():
            return replace(run, missing=run.missing | {event.of: event.missing})
        case runs.WorktreeReady():
            ready = replace(run, worktree_exists=True, worktree_ready=True, unsettled=None)
            if event.created and ready.round:
                ready = replace(ready, round=rebuilt_round(ready.round))
            if not run.worktree_exists:
                return replace(ready, checkpoint=event.checkpoint)
            return replace(
                changed_from_outside(ready, event.checkpoint), setup=None if event.created else run.setup
            )
        case runs.CommandSettled():
            changed = changed_from_outside if run.unsettled == "hook" else changed_by_a_phase
            return replace(changed(run, event.checkpoint), unsettled=None)
        case phases.CommandFinished():
            return _command_finished(replace(run, unsettled=None), event)
        case phases.PlanSetAside() if run.round:
            run = changed_by_a_phase(run, event.checkpoint)
            return replace(run, round=run.round and replace(run.round, plan_aside=True))
        case TestsRun():
            return _tests_run(replace(run, unsettled=None), event)
        case TestsJudged():
            return _tests_judged(run, event)
        case phases.CommitAttempted():
            setback = event.outcome in ("rewritten", "drifted")
            return replace(
                changed_from_outside(run, event.checkpoint),
                unsettled=None,
                commit=CommitProgress(event, run.commit.setbacks + setback),
                sealed=event.phase is None and event.outcome in ("committed", "nothing"),
            )
    return None


def _command_finished(run: Run, event: phases.CommandFinished) -> Run:
    run = (changed_by_a_recheck if event.purpose == "recheck" else changed_by_a_phase)(run, event.checkpoint)
    if event.purpose == "setup":
        return replace(run, setup=event)
    if event.exit_code == 0:
        run = replace(run, checks_due=tuple(check for check in run.checks_due if check.name != event.name))
    if event.purpose == "phase" and run.round:
        return replace(run, round=replace(run.round, command=event))
    return run if event.exit_code == 0 else replace(run, commit=replace(run.commit, failed_check=event))


def _tests_run(run: Run, event: TestsRun) -> Run:
    if not run.rounds_started:
        return replace(run, baseline=event)
    findings = proof.after_run(run.findings, event, run.checkpoint)
    return replace(run, tests_run=(*run.tests_run, event), findings=findings)


def _tests_judged(run: Run, event: TestsJudged) -> Run:
    run = replace(run, tests_run=(), findings=proof.after_verdict(run.findings, event, run.checkpoint))
    if event.outcome == "holds":
        run = replace(run, checks_due=tuple(check for check in run.checks_due if check.name != event.name))
    if run.round and event.phase == event.name:
        return replace(run, round=replace(run.round, verdict=event))
    return run if event.outcome == "holds" else replace(run, commit=replace(run.commit, failed_check=event))


def _surroundings(run: Run, event: AnyEvent) -> Run | None:
    match event:
        case runs.ProcessStarted():
            return replace(
                run,
                processes=run.processes | {event.pid: event},
                unsettled=event.role if event.role in _WORKS_IN_THE_WORKTREE else run.unsettled,
            )
        case runs.ProcessEnded():
            return replace(run, processes={pid: p for pid, p in run.processes.items() if pid != event.pid})
        case runs.WriteRefused():
            return replace(run, refused=event.advice)
        case runs.QuestionAsked():
            return replace(run, question=event, unannounced=Announce("needs_input", event.id))
        case runs.QuestionAnswered() if run.round:
            return replace(
                run, question=None, answers=run.answers + 1, round=replace(run.round, answer=event)
            )
        case runs.Notified() if Announce(event.occasion, event.question) == run.unannounced:
            return replace(run, unannounced=None)
        case runs.MergeRequested():
            run = _with_sandbox(run, event.sandbox)
            return replace(run, merge_wanted=True, discard_wanted=False, unannounced=None)
        case runs.Merged() | runs.MergeRefused():
            return replace(run, merge=event, merge_wanted=False, removal_due=isinstance(event, runs.Merged))
        case runs.DiscardRequested():
            return replace(run, discard_wanted=True, merge_wanted=False, unannounced=None)
        case runs.WorktreeRemoved():
            return replace(run, removed=True, worktree_exists=False, discard_wanted=False, removal_due=False)
    return None


def _lifecycle(run: Run, event: AnyEvent) -> Run | None:
    match event:
        case runs.RunOwned():
            return replace(run, owner=event)
        case runs.RunEnding():
            return _ending(run, event)
        case runs.StepFailed() if run.finish:
            return replace(run, merge_wanted=False, discard_wanted=False, removal_due=False, unannounced=None)
        case runs.StepFailed() if run.ending:
            return replace(run, wind_down_failed=True)
        case runs.StepFailed():
            return _ending(run, runs.RunEnding("failed", event.error))
        case runs.RunHalted():
            return replace(run, halted=True)
        case runs.RunFinished():
            return replace(run, finish=event, unannounced=Announce(event.status), removal_due=False)
        case runs.RunResumed():
            return _resumed(run, event)
    return None


def _ending(run: Run, ending: runs.RunEnding) -> Run:
    return replace(run, ending=ending, halted=False, question=None, unannounced=None)


def _resumed(run: Run, event: runs.RunResumed) -> Run:
    """Forgets the ending, and whatever a person may have put right since."""
    if run.refused and run.ending and run.ending.detail.endswith(run.refused):
        run = _without_refused_attempt(run)
    run, round = _with_sandbox(run, event.sandbox), run.round
    if round and round.finish is None:
        round = replace(round, finish=phases.PhaseFinished(round.phase.name, "fail", stopped=True))
    if event.proof:
        run = _with_proof(run, event.proof)
    return replace(
        run,
        baseline=run.baseline if run.rounds_started else None,
        tests_run=(),
        budget=event.budget,
        prices=run.prices | event.prices,
        interactive=event.interactive,
        missing={},
        refused="",
        worktree_ready=False,
        setup=run.setup if run.setup and run.setup.exit_code == 0 else None,
        round=round,
        commit=replace(run.commit, failed_check=None),
        sessions={agent: replace(session, open=False) for agent, session in run.sessions.items()},
        merge=run.merge if isinstance(run.merge, runs.Merged) else None,
        unannounced=None,
        ending=None,
        halted=False,
        wind_down_failed=False,
        finish=None,
    )


def _with_sandbox(run: Run, sandbox: Sandbox | None) -> Run:
    plan = replace(run.spec.plan, settings=replace(run.spec.plan.settings, sandbox=sandbox))
    return replace(run, spec=replace(run.spec, plan=plan)) if sandbox else run


def _without_refused_attempt(run: Run) -> Run:
    """What failed for want of a write is tried anew, and is not flaky if it passes then."""
    run = replace(run, commit=CommitProgress(), findings=replace(run.findings, reds=()))
    round = run.round
    if round and round.finish and round.finish.status == "fail" and not round.phase.optional:
        return replace(run, round=None, loops=run.loops | {round.phase.name: Loop()})
    return run


def _with_proof(run: Run, settings: ProofSettings) -> Run:
    """A run that began without the proof is not accepted without it, unless it is past proving."""
    if run.removed or isinstance(run.merge, runs.Merged):
        return run
    plan = replace(run.spec.plan, settings=replace(run.spec.plan.settings, proof=settings))
    commit = CommitProgress() if run.sealed else run.commit
    return _with_unproven_tests_due(
        replace(run, spec=replace(run.spec, plan=plan), sealed=False, commit=commit)
    )
