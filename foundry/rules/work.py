"""A run's work: its content, what each phase handed on, and which checks vouch for it.

The run keeps it. A round is given a copy, and folds its own events into that.

A check vouches for the content that it passed on. When that changes, the check is due, and no commit is
made until it has passed again. The members of a group never change the content.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from foundry.events import phase as phases
from foundry.events.proof import Findings, TestsJudged, TestsRun
from foundry.events.record import AnyEvent
from foundry.events.run import BaseTakenIn
from foundry.events.spec import AgentPhase, CommandPhase, Phase, RunSpec
from foundry.events.values import Brief, Checkpoint, Results, Value
from foundry.rules import proof
from foundry.rules.envelopes import SUBJECT_LENGTH
from foundry.rules.excuses import with_earlier_claims, without_first_claims


class CommitProgress(Value, frozen=True):
    attempt: phases.CommitAttempted | None = None
    setbacks: int = 0
    failed_check: phases.CommandFinished | TestsJudged | None = None


class Work(Value, frozen=True):
    spec: RunSpec
    checkpoint: Checkpoint
    results: Results = {}
    # The latest envelope of each phase, with the claims of its earlier ones.
    envelopes: Results = {}
    first_starts: dict[str, Checkpoint] = {}
    # The phases that have succeeded, and that no feedback has queued again.
    passed: tuple[str, ...] = ()
    checks_due: tuple[CommandPhase, ...] = ()
    findings: Findings = Findings()
    # Those of the proof that is under way.
    tests_run: tuple[TestsRun, ...] = ()
    commit: CommitProgress = CommitProgress()
    # The merge commit that a repair starts from, and that its own commit replaces.
    provisional: str = ""

    @property
    def is_committed(self) -> bool:
        """Whether the run's branch has left the base."""
        return self.checkpoint.head != self.spec.place.base.commit


def start(spec: RunSpec) -> Work:
    if (fork := spec.fork) is None:
        # Until there is a worktree, the base commit stands in for its tree, as it can wherever git takes one.
        return Work(spec, Checkpoint(spec.place.base.commit, spec.place.base.commit))
    results = {earlier.phase: earlier.result for earlier in fork.inherited}
    work = Work(
        spec,
        fork.checkpoint,
        results=results,
        envelopes=results,
        first_starts={earlier.phase: earlier.start for earlier in fork.inherited},
        passed=tuple(earlier.phase for earlier in fork.inherited if earlier.succeeded),
        checks_due=fork.checks_due,
        findings=proof.inherited_findings(spec),
    )
    return with_unproven_tests_due(work)


def evolve(work: Work, event: AnyEvent) -> Work:
    match event:
        case phases.PhaseStarted(resumed=False):
            first_starts = {event.phase: event.checkpoint} | work.first_starts
            return replace(work, first_starts=first_starts, commit=CommitProgress())
        case phases.FeedbackSent():
            return sent_back(work, event.to)
        case BaseTakenIn(checkpoint=checkpoint):
            is_new = checkpoint.head != work.spec.place.base.joins
            return replace(changed_from_outside(work, checkpoint), provisional=checkpoint.head * is_new)
        case phases.PlanSetAside():
            return changed_by_a_phase(work, event.checkpoint)
        case phases.TurnRequested() if not _is_member(work, event.phase):
            return changed_from_outside(work, event.checkpoint)
        case phases.WritesChecked() | phases.GatesRun() if not _is_member(work, event.phase):
            changed = isinstance(event, phases.WritesChecked) and event.changed
            if changed and work.spec.plan.envelope_of(work.spec.plan.phase(event.phase)) == "build":
                work = replace(work, findings=replace(work.findings, built=True))
            return changed_by_a_phase(work, event.checkpoint)
        case phases.EnvelopeParsed():
            envelope = with_earlier_claims(event.envelope, work.envelopes.get(event.phase, {}))
            if event.envelope.get("keeps_behaviour") and not envelope["keeps_behaviour"]:
                work = replace(work, findings=replace(work.findings, claimed_late=True))
            return replace(work, envelopes=work.envelopes | {event.phase: envelope})
        case phases.CommandFinished():
            changed_by = _changed_by_a_recheck if event.purpose == "recheck" else changed_by_a_phase
            work = changed_by(work, event.checkpoint)
            return work if event.purpose == "setup" else _checked(work, event, event.passed)
        case TestsRun():
            findings = proof.after_run(work.findings, event, work.checkpoint)
            return replace(work, tests_run=(*work.tests_run, event), findings=findings)
        case TestsJudged():
            findings = proof.after_verdict(work.findings, event, work.checkpoint)
            return _checked(replace(work, tests_run=(), findings=findings), event, event.outcome == "holds")
        case phases.CommitAttempted():
            setbacks = work.commit.setbacks + (event.outcome in ("rewritten", "drifted"))
            work = changed_from_outside(work, event.checkpoint)
            return replace(work, commit=CommitProgress(event, setbacks))
    return work


def sent_back(work: Work, to: str) -> Work:
    kept = {phase.name for phase in work.spec.plan.before(to)}
    return replace(work, passed=tuple(name for name in work.passed if name in kept))


def reopened(work: Work, brief: Brief | None) -> Work:
    """For a follow-up, a repair, or with no brief a person's edits. The whole change is then proven afresh.

    Only a person can clear a doubt or give the builder a new first report, so a repair does neither.
    """
    old, is_repair = work.findings, brief is not None and brief.cause in ("repair", "checks")
    findings = replace(old, reds=(), verdict=None, judged="", doubts=old.doubts * is_repair)
    if brief and brief.cause == "repair":
        work = _with_message(work, merge_message(work.spec), kept=True)
    elif is_repair:
        work = _with_message(work, "Repair the failing checks", kept=False)
    elif brief:
        findings = replace(findings, asked=False, claimed_late=False)
        work = replace(
            work, envelopes={name: without_first_claims(each) for name, each in work.envelopes.items()}
        )
        if work.is_committed or not findings.built:
            work = _with_message(work, brief.said.partition("\n")[0][:SUBJECT_LENGTH], kept=False)
    elif work.commit.attempt and work.commit.attempt.outcome in ("committed", "nothing"):
        work = _with_message(work, "Add the edits that were made by hand", kept=False)
    return with_unproven_tests_due(replace(work, findings=findings, commit=CommitProgress()))


def merge_message(spec: RunSpec) -> str:
    return f"Merge branch '{spec.place.base.target}' into {spec.place.branch}"


def _with_message(work: Work, message: str, *, kept: bool) -> Work:
    """The next commit must not repeat the last one's message. Unless this is `kept`, a report replaces it."""

    def saying(results: Results, text: str) -> Results:
        return {
            name: each | {"commit_message": text} if "commit_message" in each else each
            for name, each in results.items()
        }

    return replace(
        work, results=saying(work.results, message), envelopes=saying(work.envelopes, message * kept)
    )


def is_declined(work: Work, phase: Phase) -> bool:
    """Whether an agent that may find nothing to do has left the content as it found it."""
    if not (isinstance(phase, AgentPhase) and phase.may_decline) or work.is_committed:
        return False
    return work.checkpoint.tree == work.first_starts[phase.name].tree


def handed_on(work: Work, verdict: phases.PhaseFinished, result: dict[str, Any]) -> Work:
    result = {"summary": verdict.detail} | result | {"status": verdict.status}
    passed = (*work.passed, verdict.phase) if verdict.status == "success" else work.passed
    results = work.results | {verdict.phase: result}
    return replace(work, results=results, passed=passed, commit=CommitProgress())


def passed_checks(work: Work) -> tuple[CommandPhase, ...]:
    passed = set(work.passed)
    return checks_in(phase for phase in work.spec.plan.phases if phase.name in passed)


def checks_in(phases: Iterable[Phase]) -> tuple[CommandPhase, ...]:
    """The commands of the required ones that are safe to run again, those of gates included."""
    return tuple(check for phase in phases if not phase.optional for check in _checks_of(phase))


def changed_by_a_phase(work: Work, checkpoint: Checkpoint) -> Work:
    """The pipeline's own order put this change after the checks, so only the project's named ones are due."""
    return _changed(work, checkpoint, lambda check: check.named is not None)


def changed_from_outside(work: Work, checkpoint: Checkpoint) -> Work:
    """A hook or a person made this change, if there is one, so every check is due."""
    return _changed(work, checkpoint, lambda _: True)


def with_all_checks_due(work: Work) -> Work:
    findings = replace(work.findings, verdict=None, judged="")
    return replace(work, checks_due=passed_checks(work), findings=findings, commit=CommitProgress())


def with_unproven_tests_due(work: Work) -> Work:
    if proof.holding(work):
        return work
    passed = passed_checks(work)
    due = (each for each in passed if proof.is_proven(work.spec, each) or each in work.checks_due)
    return replace(work, checks_due=tuple(dict.fromkeys((*due, *work.checks_due))))


def _changed_by_a_recheck(work: Work, checkpoint: Checkpoint) -> Work:
    """Two checks that each rewrite a file would make each other due for ever. The tests rewrite none."""
    return _changed(work, checkpoint, lambda check: proof.is_proven(work.spec, check))


def _changed(work: Work, checkpoint: Checkpoint, makes_due: Callable[[CommandPhase], bool]) -> Work:
    if checkpoint.tree == work.checkpoint.tree:
        return replace(work, checkpoint=checkpoint)
    due = (check for check in passed_checks(work) if makes_due(check) or check in work.checks_due)
    return replace(work, checkpoint=checkpoint, checks_due=tuple(due))


def _checked(work: Work, check: phases.CommandFinished | TestsJudged, passed: bool) -> Work:
    if passed:
        return replace(work, checks_due=tuple(due for due in work.checks_due if due.name != check.name))
    is_recheck = check.phase != check.name
    return replace(work, commit=replace(work.commit, failed_check=check)) if is_recheck else work


def _is_member(work: Work, phase: str) -> bool:
    return work.spec.plan.phase(phase).group is not None


def _checks_of(phase: Phase) -> Iterator[CommandPhase]:
    if isinstance(phase, CommandPhase) and phase.recheck:
        yield phase
    elif isinstance(phase, AgentPhase):
        for number, gate in enumerate(phase.gates, 1):
            if gate.run and gate.recheck:
                name = f"gate {number} of {phase.name}"
                yield CommandPhase(
                    name=name, command=gate.run, timeout_s=gate.timeout_s, sandbox=phase.sandbox
                )
