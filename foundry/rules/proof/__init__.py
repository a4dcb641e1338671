"""The proof within a run: when it is made, what is asked of it, and what it leaves behind.

`judge` has the verdict itself. A proof that a crash or a kill cuts short is made again from its start.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from foundry.events.proof import RED, Findings, Red, TestsJudged, TestsRun
from foundry.events.run import RunEnding
from foundry.events.spec import AgentPhase, CommandPhase, Phase, RunSpec
from foundry.events.values import Checkpoint
from foundry.rules import commands
from foundry.rules.excuses import EXCUSE_FIELDS, excuses_in
from foundry.rules.proof import wording
from foundry.rules.proof.judge import Questions, Trial, judge
from foundry.rules.proof.tally import names, telling
from foundry.rules.steps import RunTests

if TYPE_CHECKING:
    from foundry.rules.work import Work

# Later rounds find the other doubts again, if their cause is still there.
_LASTING = ("flaky", "base_broke")
_NOT_PROVEN = "The tests ran only once, so it is not known that the base's still hold (see `recheck`)."


def is_proven(spec: RunSpec, phase: Phase) -> bool:
    """Whether a phase is judged by the proof, which must be free to run its command again."""
    return _is_test(spec, phase) and isinstance(phase, CommandPhase) and phase.recheck


def main_check(spec: RunSpec) -> CommandPhase | None:
    """The first required phase that the proof judges."""
    checks = (phase for phase in spec.plan.phases if isinstance(phase, CommandPhase) and not phase.optional)
    return next((check for check in checks if is_proven(spec, check)), None)


def early_baseline(work: "Work", start: int) -> RunTests | None:
    """Before any agent can disturb what the tests share, unless a phase on the way must not run early."""
    if (check := main_check(work.spec)) is None:
        return None
    before = work.spec.plan.before(check.name)
    harmless = (
        isinstance(p, AgentPhase) or (isinstance(p, CommandPhase) and p.named and p.recheck) for p in before
    )
    is_due = any(isinstance(p, AgentPhase) for p in before[start:]) and all(harmless)
    return _step(work, None, check, Trial("baseline")) if is_due else None


def next_step(work: "Work", phase: str | None, check: CommandPhase) -> RunTests | TestsJudged:
    """`phase` is the one under way: the check's own, or a commit before which it is due again."""
    answer = judge(work.tests_run, _questions(work, phase, check))
    return _step(work, phase, check, answer) if isinstance(answer, Trial) else answer


def cannot_judge(verdict: TestsJudged, repairable: bool) -> RunEnding | None:
    """The ending for a verdict that is no fault of the work's, as far as anyone can tell."""
    if verdict.outcome == "unjudged":
        return RunEnding("failed", f"{verdict.name}: {verdict.detail}", "base")
    if verdict.outcome == "base_red" and not repairable:
        return RunEnding("failed", f"{verdict.name}: {verdict.detail}, so the work cannot be judged", "base")
    return None


def cannot_run_here(baseline: TestsRun) -> str | None:
    """A red base may be what the request is about, unless it is red for want of the user's checkout."""
    if not baseline.lack or baseline.counts.get("passed"):
        return None
    # Not its verdict, since a runner that reports each test exits with 0.
    printed = commands.quotation(baseline.command, baseline.excerpt, baseline.output)
    return (
        f"the test command cannot run outside your checkout. {baseline.lack}\n{printed}\n"
        "A change to the configuration needs a new run. A resume goes on even if the tests stay red."
    )


def red_on_base(baseline: TestsRun | None) -> str:
    """For the builder, who would otherwise take these for its own doing."""
    table = baseline.table if baseline else ()
    red = [group for group in table if group.row.kind != "command" and group.row.baseline in RED]
    return wording.leave_alone(red) if red else ""


def holding(work: "Work") -> TestsJudged | None:
    """The verdict that vouches for the run's content as it is now."""
    verdict = work.findings.verdict
    is_current = work.findings.judged == work.checkpoint.tree
    return verdict if verdict and verdict.outcome == "holds" and is_current else None


def doubts(work: "Work") -> tuple[str, ...]:
    if verdict := holding(work):
        return verdict.proof.doubts
    return (_NOT_PROVEN,) if any(not phase.optional for phase in _tests(work)) else ()


def rests_on_claim(work: "Work") -> bool:
    """Whether only the builder's word stands for the test that would show the change."""
    settings, verdict = work.spec.plan.settings.proof, holding(work)
    wanted = bool(settings and settings.new_test)
    return wanted and verdict is not None and verdict.proof.keeps_behaviour and not verdict.proof.shown


def statement(work: "Work") -> str:
    """What a run that has passed its phases leads with."""
    if open_doubts := doubts(work):
        return "\n".join(open_doubts)
    if verdict := holding(work):
        return verdict.detail
    return "The tests are optional, and were not seen to pass." if _tests(work) else "No tests were run."


def inherited_findings(spec: RunSpec) -> Findings:
    assert spec.fork
    starts = [*(each.start.tree for each in spec.fork.inherited), spec.fork.checkpoint.tree]
    changed = (
        phase for phase, (old, new) in zip(spec.plan.phases, pairwise(starts), strict=False) if old != new
    )
    built = spec.fork.findings.built or any(spec.plan.envelope_of(phase) == "build" for phase in changed)
    return replace(spec.fork.findings, built=built)


def after_run(findings: Findings, event: TestsRun, checkpoint: Checkpoint) -> Findings:
    """Remembers what was red at once, so that not even a crash lets it pass for green."""
    red = [g for g in event.table if g.row.work and g.row.work[0] in RED and g.row.baseline not in RED]
    if event.tree != "work" or not red:
        return findings
    own = names(group for group in red if group.row.baseline == "missing")
    earlier = (each for each in findings.reds if each.checkpoint.tree != checkpoint.tree)
    return replace(findings, reds=(*earlier, Red(checkpoint, names(telling(red)), own)))


def after_verdict(findings: Findings, event: TestsJudged, checkpoint: Checkpoint) -> Findings:
    settled = event.outcome in ("holds", "untested", "unjudged", "base_red")
    lasting = (doubt for doubt in event.doubts if doubt.kind in _LASTING)
    return replace(
        findings,
        asked=findings.asked or event.outcome == "untested",
        reds=tuple(red for red in findings.reds if not (settled and red.checkpoint.tree == checkpoint.tree)),
        doubts=tuple(dict.fromkeys((*findings.doubts, *lasting))),
        verdict=event,
        judged=checkpoint.tree,
    )


def _is_test(spec: RunSpec, phase: Phase) -> bool:
    return spec.plan.settings.proof is not None and isinstance(phase, CommandPhase) and phase.named == "test"


def _tests(work: "Work") -> list[Phase]:
    return [phase for phase in work.spec.plan.phases if _is_test(work.spec, phase)]


def _reports(work: "Work") -> Iterator[dict[str, Any]]:
    for phase in work.spec.plan.phases:
        if work.spec.plan.envelope_of(phase) == "build" and phase.name in work.envelopes:
            yield work.envelopes[phase.name]


def _questions(work: "Work", phase: str | None, check: CommandPhase) -> Questions:
    settings, findings, reports = work.spec.plan.settings.proof, work.findings, list(_reports(work))
    assert settings
    builders = [each.name for each in work.spec.plan.phases if work.spec.plan.envelope_of(each) == "build"]
    goes_back = phase == check.name and check.feedback_to in builders and check.feedback_retries > 0
    built = findings.built and work.checkpoint.stat.files > 0
    return Questions(
        phase,
        check.name,
        base_tests=True,
        new_test=settings.new_test and built,
        may_ask=goes_back and not findings.asked,
        keeps_behaviour=built and bool(reports) and all(r.get("keeps_behaviour") is True for r in reports),
        claimed_late=findings.claimed_late,
        untested=" ".join(str(report.get("untested") or "") for report in reports).strip(),
        doubts=findings.doubts,
    )


def _step(work: "Work", phase: str | None, check: CommandPhase, trial: Trial) -> RunTests:
    excuses = (
        (each["test"], each["reason"])
        for report in _reports(work)
        for field in EXCUSE_FIELDS
        for each in excuses_in(report, field)
    )
    return RunTests(
        phase=phase,
        check=check,
        earlier=commands.earlier_commands(work.spec, check),
        checkpoint=work.checkpoint,
        results=work.results,
        tree=trial.tree,
        rows=trial.rows,
        alone=trial.alone,
        excuses=tuple(excuses),
        reds=work.findings.reds,
    )
