"""The summary of a run and the story of a phase, as read from the trace."""

from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from foundry.errors import LogError, UsageError
from foundry.events import forge, phase, proof, queue, run, session
from foundry.events.spec import AgentPhase, Budget, Inherited, Sandbox
from foundry.events.values import Cause, DiffStat
from foundry.projections import wording
from foundry.projections.documents import (
    Pending,
    PhaseStatus,
    PhaseSummary,
    RoundStory,
    RunStatus,
    RunSummary,
    SessionSummary,
    Story,
    ToolSpan,
    TurnStory,
)
from foundry.projections.nodes import PhaseNode, Round, Turn, spend_of
from foundry.projections.trace import Trace
from foundry.text import listed

P = TypeVar("P", bound=PhaseSummary)
S = TypeVar("S", bound=Struct)

REFUSALS_TOLD = 5


class Summary:
    """The projection whose result is a `RunSummary`."""

    def __init__(self) -> None:
        self._trace = Trace()
        self.apply = self._trace.apply

    def result(self) -> RunSummary:
        return summary_of(self._trace)


def summary_of(trace: Trace) -> RunSummary:
    if not trace.seq_of(run.RunStarted):
        return RunSummary()
    spec, place, finish = trace.spec, trace.spec.place, trace.finish
    phases = tuple(_phase(node, trace) for node in trace.phases.values())
    spend, plan = spend_of(trace.turns), trace.latest(phase.PlanSetAside)
    sandboxes = [each.by for each in trace.remarks if isinstance(each, Sandbox)]
    pause, queued = trace.pause, trace.latest(queue.RunQueued)
    why = trace.limit if pause else trace.ending
    summary = RunSummary(
        id=spec.id,
        status=_status(trace),
        outcome_detail=why.detail if why else "",
        pipeline=spec.plan.pipeline,
        request=spec.request,
        branch=place.branch,
        worktree=place.worktree,
        duration_ms=trace.ms,
        warnings=tuple(dict.fromkeys(_warnings(trace, phases))),
        pending=tuple(_as(Pending, each) for each in trace.pending.values()),
        usage=spend.usage,
        phases=tuple(map(ended, phases)) if finish else phases,
        partial_usd=spend.partial_usd,
        ending=trace.ending.status if trace.ending else None,
        started_at=trace.started_at,
        active_at=trace.at,
        parent=spec.fork.parent if spec.fork else None,
        base=place.base.ref,
        base_commit=place.base.commit,
        target=place.base.target,
        merge_policy=spec.plan.settings.merge,
        notes=tuple(note for node in trace.phases.values() if (note := node.envelope.get("notes"))),
        proof=_proof(trace),
        plan_files=tuple(f"{plan.folder}/{path}" for path in plan.paths) if plan else (),
        sandbox=sandboxes[-1] if sandboxes else "off",
        cause=_cause(trace),
        resumes_at=pause.until if pause else None,
        after=place.base.after or (queued.after if queued else None),
        package=package.folder if (package := spec.plan.settings.package) else None,
        follow_ups=spec.follow_ups,
        attachments=tuple(each.name for each in spec.attachments),
    )
    for add in (_with_work, _with_failure, _with_rivals, _with_pull_request, _with_builder, _with_sessions):
        summary = add(summary, trace)
    return _with_commands(_as_imported(summary, trace))


def _status(trace: Trace) -> RunStatus:
    if finish := trace.finish:
        return finish.status
    return (
        "waiting"
        if trace.pending
        else "queued"
        if trace.is_queued
        else "paused"
        if trace.pause
        else "running"
    )


def _cause(trace: Trace) -> Cause | None:
    if trace.pause and trace.limit:
        return trace.limit.refusal.cause
    if (ending := trace.ending) is None:
        return None
    if ending.cause or ending.status != "failed":
        return ending.cause
    return "crash" if ending.detail == run.OWNER_GONE else "error"


def abandoned(summary: RunSummary, why: str = run.OWNER_GONE) -> RunSummary:
    """How to present a run whose lock is free: if it is unfinished, as its sweep will leave it."""
    if not summary.live or summary.status == "queued":
        return summary
    if summary.ending != "killed":
        summary = replace(summary, ending="failed", outcome_detail=why, cause="crash")
    phases = tuple(map(ended, summary.phases))
    return _with_commands(replace(summary, status=summary.ending, pending=(), phases=phases, resumes_at=None))


def unreadable(run_id: str, error: LogError) -> RunSummary:
    """How to present a damaged run among others."""
    summary = RunSummary(run_id, "failed", str(error), request="(this run's log cannot be read)")
    return replace(summary, cause="error", next=f"foundry replay {run_id}")


def ended(phase: P) -> P:
    """The phase as it stands in a run that is over."""
    if phase.status in ("running", "paused"):
        return replace(phase, status="fail", stopped=True)
    return replace(phase, status="skipped") if phase.status == "queued" else phase


def phase_of(trace: Trace, name: str) -> PhaseNode:
    members = [each.name for each in trace.spec.plan.phases if each.group == name]
    if members and name not in trace.phases:
        raise UsageError(f"{name!r} is a group. Name one of its phases: {', '.join(members)}.")
    if name not in trace.phases:
        raise UsageError(f"{trace.spec.id} has no phase {name!r}. Name one of: {', '.join(trace.phases)}.")
    return trace.phases[name]


def story_of(trace: Trace, name: str) -> Story:
    """It needs a `full` trace, and shares its lists."""
    node = phase_of(trace, name)
    rounds = tuple(map(_round, node.rounds))
    story = Story(**asdict(_phase(node, trace)), run=trace.spec.id, rounds=rounds)
    return ended(story) if trace.finish else story


def _round(round: Round) -> RoundStory:
    steps = [_turn(step) if isinstance(step, Turn) else step for step in round.steps]
    return RoundStory(round.started_at, steps, round.verdict)


def _turn(turn: Turn) -> TurnStory:
    return replace(_as(TurnStory, turn), tools=[_as(ToolSpan, call) for call in turn.calls])


def _as(document: type[S], source: object) -> S:
    """Only the documented fields of `source`."""
    return document(*(getattr(source, field) for field in document.__struct_fields__))


def _phase(node: PhaseNode, trace: Trace) -> PhaseSummary:
    spec, standing, turns = node.spec, node.standing, node.turns
    round = standing if isinstance(standing, Round) else Round()
    verdict, spend = round.verdict, spend_of(turns)
    status: PhaseStatus = "queued"
    if isinstance(standing, Inherited):
        status = "success" if standing.succeeded else "fail"
    elif standing:
        cut_short: PhaseStatus = "paused" if trace.pause else "fail"
        status = "running" if round.is_open else verdict.status if verdict else cut_short
    agent = spec.agent if isinstance(spec, AgentPhase) else None
    return PhaseSummary(
        name=spec.name,
        kind=str(spec.__struct_config__.tag),
        status=status,
        attempts=sum(turn.is_attempt for turn in turns) if agent else len(node.rounds),
        duration_ms=sum(span.until(trace.ms) - span.start for span in node.spans),
        model=node.model,
        usage=spend.usage,
        gates=node.gates,
        agent=agent,
        detail=verdict.detail if verdict else "",
        evidence=verdict.evidence if verdict else "",
        summary=node.envelope.get("summary", ""),
        tests_removed=node.tests_removed,
        partial_usd=spend.partial_usd,
        optional=spec.optional,
        reused=isinstance(standing, Inherited),
        stopped=status == "fail" and standing is round and not verdict,
        group=spec.group,
        failed_output=round.failed_output if verdict and verdict.status == "fail" else "",
    )


def _proof(trace: Trace) -> proof.Proof | None:
    fork, finish = trace.spec.fork, trace.finish
    # A verdict from before a follow-up or a repair says nothing of the work as it is now.
    is_stale = trace.seq_of(proof.TestsJudged) < trace.reopened_seq
    judged = trace.latest(proof.TestsJudged) or (fork.findings.verdict if fork else None)
    if judged and not is_stale:
        return judged.proof
    if finish and finish.status == "unproven":
        return proof.Proof(doubts=(finish.detail.partition("\n")[0],))
    return None


def _with_work(summary: RunSummary, trace: Trace) -> RunSummary:
    """Adds what the run changed, and where that is now."""
    checkpoint, changed = trace.checkpoint, trace.latest(run.FilesChanged)
    changes = changed.changes if changed and checkpoint and checkpoint.stat.files else ()
    removal, removed_at = trace.latest(run.WorktreeRemoved), trace.seq_of(run.WorktreeRemoved)
    merged, refused = trace.latest(run.Merged), trace.latest(run.MergeRefused)
    if trace.seq_of(run.MergeRefused) < trace.seq_of(run.RunResumed):
        refused = None
    refusal = refused.reason if refused else ""
    return replace(
        summary,
        commit=checkpoint.head if checkpoint and checkpoint.head != summary.base_commit else None,
        diffstat=checkpoint.stat if checkpoint else DiffStat(),
        files=tuple(change.path for change in changes),
        new_files=tuple(change.path for change in changes if change.kind == "added"),
        merged=merged is not None,
        merge_detail=f"Merged {wording.landing(merged, trace.merge_checked)}" if merged else refusal,
        merge_fault=refused.fault if refused and not merged else None,
        worktree_created=trace.seq_of(run.WorktreeReady) > 0,
        worktree_removed=removed_at > trace.seq_of(run.WorktreeReady),
        discarded=0 < trace.seq_of(run.DiscardRequested) < removed_at,
        saved_as=removal.saved_as if removal and removal.saved_as != summary.base_commit else None,
    )


def _with_rivals(summary: RunSummary, trace: Trace) -> RunSummary:
    if (contest := trace.spec.contest) is None:
        return summary
    attempts = tuple(each.id for each in contest.rivals)
    if ranked := trace.latest(run.RivalsRanked):
        attempts = ranked.ranking
        summary = replace(summary, rank=attempts.index(summary.id) + 1, rank_detail=ranked.why)
    return replace(summary, rivals=tuple(each for each in attempts if each != summary.id))


def _with_pull_request(summary: RunSummary, trace: Trace) -> RunSummary:
    published, seen = trace.latest(forge.Published), trace.latest(forge.PullRequestSeen)
    latest = seen if trace.seq_of(forge.PullRequestSeen) > trace.seq_of(forge.Published) else published
    refused = trace.latest(forge.PublishRefused)
    overtaken = trace.seq_of(forge.Published, run.RunResumed, run.RunImported, run.Merged)
    is_stale = trace.seq_of(forge.PublishRefused) < overtaken
    return replace(
        summary,
        issue=trace.spec.issue,
        pull_request=latest.pull_request if latest else None,
        publish_detail=refused.reason if refused and not is_stale else "",
        publishes=trace.spec.publish,
    )


def _with_builder(summary: RunSummary, trace: Trace) -> RunSummary:
    """Until the builder has run, its model is the configured one, or else that of another phase."""
    plan = trace.spec.plan
    phases = [each for each in plan.phases if isinstance(each, AgentPhase)]
    ran = next((each.model for each in reversed(summary.phases) if each.model), None)
    if not phases or any(each.agent not in plan.agents for each in phases):
        return replace(summary, model=ran)
    builder = plan.builder or phases[-1]
    agent = plan.agents[builder.agent]
    model = trace.phases[builder.name].model or agent.model or ran
    return replace(summary, builder=builder.name, model=model, harness=agent.harness.name)


def _with_sessions(summary: RunSummary, trace: Trace) -> RunSummary:
    sessions = []
    for row in trace.sessions:
        harness = trace.harnesses.get(row.seq)
        name, program = (harness.name, wording.program_of(harness)) if harness else (None, None)
        sessions.append(SessionSummary(row.id, row.agent, name, program, row.model, tuple(row.phases)))
    # In the pipeline's order, since the members of a group open theirs in any.
    sessions.sort(key=lambda each: [trace.spec.plan.position(name) for name in each.phases[:1]])
    return replace(summary, sessions=tuple(sessions))


def _as_imported(summary: RunSummary, trace: Trace) -> RunSummary:
    """Its files are in its folder here, and a pull request from before is the other repository's."""
    if (imported := trace.latest(run.RunImported)) is None:
        return summary

    def here(path: str) -> str:
        _, is_the_runs, inside = path.partition(f"/runs/{summary.id}/")
        return f"{imported.folder}/{inside}" if is_the_runs else ""

    if trace.seq_of(forge.Published) < trace.seq_of(run.RunImported):
        summary = replace(summary, pull_request=None)
    return replace(
        summary,
        imported=True,
        failed_output=here(summary.failed_output),
        plan_files=tuple(map(here, summary.plan_files)),
        phases=tuple(replace(each, failed_output=here(each.failed_output)) for each in summary.phases),
    )


def _with_commands(summary: RunSummary) -> RunSummary:
    """Adds what a person can type, which follows from the rest."""
    steps, sessions = wording.next_steps(summary), summary.sessions
    if summary.has_worktree and not summary.live:
        sessions = tuple(replace(each, command=wording.by_hand(each, summary.worktree)) for each in sessions)
    return replace(summary, next=f"foundry {steps[0][0]}" if steps else None, sessions=sessions)


def _with_failure(summary: RunSummary, trace: Trace) -> RunSummary:
    output = trace.own.failed_output
    if summary.complete:
        return replace(summary, failed_output=output if summary.merge_detail and not summary.merged else "")
    if step := trace.failed_step:
        evidence, output = step.error, trace.round_of(step).failed_output
    elif trace.own_evidence is not None:
        evidence = trace.own_evidence
    else:
        failed = [summary.phases[position] for position in _failed_positions(trace)]
        named = (f"{wording.verdict(each)}\n{each.evidence}".rstrip() for each in failed)
        evidence = failed[0].evidence if len(failed) == 1 else "\n\n".join(named)
        output = next((each.failed_output for each in failed if each.failed_output), "")
    return replace(summary, evidence=evidence, failed_output=output if evidence else "")


def _failed_positions(trace: Trace) -> Iterator[int]:
    """Of the required phases that have failed in the stage where the run stands."""
    if (started := trace.latest(phase.PhaseStarted)) is None:
        return
    plan = trace.spec.plan
    # A verdict from before a resume explains no later ending but a rejection.
    since = 0 if trace.ending and trace.ending.status == "rejected" else trace.seq_of(run.RunResumed)
    for position in plan.stage(plan.position(started.phase)):
        spec = plan.phases[position]
        match trace.phases[spec.name].standing:
            case Round(verdict=phase.PhaseFinished(status="fail"), verdict_seq=seq):
                if seq > since and not spec.optional:
                    yield position


def _warnings(trace: Trace, phases: tuple[PhaseSummary, ...]) -> Iterator[str]:
    yield from trace.spec.warnings
    for remark in trace.remarks:
        match remark:
            case Sandbox():
                yield from remark.warnings
            case run.Warned():
                yield remark.text
            case run.ActorCrashed():
                yield wording.crash(remark)
            case session.FellBack():
                yield wording.fallback(remark)
            case session.SessionDropped():
                yield wording.dropped(remark)
            case run.Notified():
                yield from (f"Could not notify: {error}" for error in remark.errors)
            case run.StepFailed():
                yield f"After the outcome, {wording.step_failure(remark.step)}: {remark.error}"
    told = trace.ending.detail if trace.ending else ""
    yield from [advice for advice in trace.refusals if advice not in told][:REFUSALS_TOLD]
    if _undercounted(trace):
        yield wording.UNDERCOUNTED
    if files := list(trace.changed_outside):
        yield f"Changed in your checkout during an agent's turn, and left alone: {listed(files, 20)}"
    for each in phases:
        if each.optional and each.status == "fail" and not each.stopped:
            yield f"Optional phase {each.name} failed" + (f": {each.detail}" if each.detail else "")


def _undercounted(trace: Trace) -> bool:
    """Whether a run with a budget went on without some spend. That of a latest turn may yet be recovered."""
    if (trace.latest(run.RunResumed) or trace.spec.plan.settings).budget == Budget():
        return False
    unsettled = (each for each in trace.rounds.values() if each.turns and not each.verdict)
    latest = {turn.seq for turn in (*trace.turns[-1:], *(each.turns[max(each.turns)] for each in unsettled))}
    reported = spend_of(trace.turns).reported
    return bool(reported and not reported.complete) or any(
        turn.has_gap and turn.ending != "error" and (turn.ending == "completed" or turn.seq not in latest)
        for turn in trace.turns
    )
