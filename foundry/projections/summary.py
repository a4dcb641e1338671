"""The summary of a run: its outcome and why, and each phase's status, duration and cost."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from foundry.events import phase, proof, run, session
from foundry.events.record import Record
from foundry.events.spec import Budget, Sandbox
from foundry.events.values import Checkpoint
from foundry.projections.clock import RunClock
from foundry.projections.documents import Pending, PhaseSummary, RunSummary
from foundry.projections.ledger import TurnLedger
from foundry.projections.progress import Checking, PhaseProgress, ended
from foundry.projections.tally import Tally
from foundry.projections.wording import UNDERCOUNTED, fallback, landing, step_failure
from foundry.rules.excuses import with_earlier_claims
from foundry.text import listed

REFUSALS_TOLD = 5
# Nearly all events of a long run. They have no checkpoint, and say nothing of checks.
_MID_TURN = {
    session.AgentSpoke,
    session.ContextReported,
    session.PermissionRequested,
    session.RequestDecided,
    session.ToolFinished,
    session.ToolStarted,
    session.UsageReported,
}


class Summary:
    """Folds a run into its `RunSummary`."""

    def __init__(self) -> None:
        self._run = RunSummary()
        self.clock = RunClock()
        self.ledger = TurnLedger()
        self._phases: dict[str, PhaseProgress] = {}
        self._pending: dict[str, Pending] = {}
        self._checkpoint: Checkpoint | None = None
        self._budget = Budget()
        self._seq = 0
        self._evidence = ""
        self._checking = Checking()
        self._discarding = False
        # Dictionaries as ordered sets.
        self._warnings: dict[str, None] = {}
        self._refusals: dict[str, None] = {}
        self._outside: dict[str, None] = {}
        self._handlers: dict[type, Callable[[Any], None]] = {
            run.RunStarted: self._run_started,
            run.RunResumed: self._run_resumed,
            run.RunEnding: self._run_ending,
            run.RunFinished: self._run_finished,
            run.StepFailed: self._step_failed,
            run.Warned: self._warned,
            run.WriteRefused: self._write_refused,
            run.Notified: self._notified,
            run.WorktreeReady: self._worktree_ready,
            run.WorktreeRemoved: self._worktree_removed,
            run.FilesChanged: self._files_changed,
            run.Merged: self._merged,
            run.MergeRefused: self._merge_refused,
            run.DiscardRequested: self._discard_requested,
            run.QuestionAsked: self._question_asked,
            run.QuestionAnswered: self._question_answered,
            phase.PhaseStarted: self._phase_started,
            phase.PhaseFinished: self._phase_finished,
            phase.FeedbackSent: self._feedback_sent,
            phase.TurnRequested: self._turn_requested,
            phase.WritesChecked: self._writes_checked,
            phase.EnvelopeParsed: self._envelope_parsed,
            phase.GatesRun: self._gates_run,
            phase.CommandFinished: self._command_finished,
            phase.CommitAttempted: self._commit_attempted,
            phase.PlanSetAside: self._plan_set_aside,
            proof.TestsJudged: self._tests_judged,
            session.SessionOpened: self.ledger.opened,
            session.FellBack: self._fell_back,
            session.PromptSent: self.ledger.prompted,
            session.UsageReported: self.ledger.reported,
            session.TurnEnded: self._turn_ended,
        }

    def apply(self, record: Record) -> None:
        self.clock.tick(record)
        self._seq = record.seq
        event = record.event
        if type(event) not in _MID_TURN:
            self._checking.apply(event)
            self._checkpoint = getattr(event, "checkpoint", self._checkpoint)
        if handler := self._handlers.get(type(event)):
            handler(event)

    def result(self) -> RunSummary:
        summary, checkpoint = self._run, self._checkpoint
        phases = tuple(each.summary(self.clock.ms) for each in self._phases.values())
        total = Tally()
        for each in self._phases.values():
            total.absorb(each.tally)
        if checkpoint is not None:
            commit = None if checkpoint.head == summary.base_commit else checkpoint.head
            summary = replace(summary, commit=commit, diffstat=checkpoint.stat)
        if not summary.diffstat.files:
            summary = replace(summary, files=(), new_files=())
        return replace(
            summary,
            status="waiting" if self._pending else summary.status,
            pending=tuple(self._pending.values()),
            phases=phases if summary.live else tuple(map(ended, phases)),
            duration_ms=self.clock.ms,
            active_at=self.clock.at,
            usage=total.usage,
            partial_usd=total.partial_usd,
            evidence="" if summary.complete else self._evidence,
            notes=tuple(note for each in self._phases.values() if (note := each.envelope.get("notes"))),
            failed_output=self._checking.failed_output if self._has_failure() else "",
            warnings=self._all_warnings(phases),
        )

    def _has_failure(self) -> bool:
        if self._run.complete:
            return bool(self._run.merge_detail) and not self._run.merged
        return bool(self._evidence)

    def _all_warnings(self, phases: tuple[PhaseSummary, ...]) -> tuple[str, ...]:
        untold = [advice for advice in self._refusals if advice not in self._run.outcome_detail]
        warnings = [*self._warnings, *untold[:REFUSALS_TOLD]]
        if self._budget != Budget() and self.ledger.undercounted():
            warnings.append(UNDERCOUNTED)
        if files := list(self._outside):
            named = listed(files, 20)
            warnings.append(f"Changed in your checkout during an agent's turn, and left alone: {named}")
        warnings += (
            f"Optional phase {each.name} failed" + (f": {each.detail}" if each.detail else "")
            for each in phases
            if each.optional and each.status == "fail" and not each.stopped
        )
        return tuple(warnings)

    def _run_started(self, event: run.RunStarted) -> None:
        spec, place = event.spec, event.spec.place
        self._run = RunSummary(
            id=spec.id,
            pipeline=spec.plan.pipeline,
            request=spec.request,
            branch=place.branch,
            worktree=place.worktree,
            started_at=self.clock.at,
            parent=spec.fork.parent if spec.fork else None,
            base=place.base.ref,
            base_commit=place.base.commit,
            target=place.base.target,
            merge_policy=spec.plan.settings.merge,
        )
        self.ledger.prices, self._budget = spec.plan.settings.prices, spec.plan.settings.budget
        self._warnings = dict.fromkeys(spec.warnings)
        self._note_sandbox(spec.plan.settings.sandbox)
        self._phases = {each.name: PhaseProgress(each) for each in spec.plan.phases}
        for inherited in spec.fork.inherited if spec.fork else ():
            self._phases[inherited.phase].inherit(inherited)
        if spec.fork and spec.fork.findings.verdict:
            self._run = replace(self._run, proof=spec.fork.findings.verdict.proof)

    def _run_resumed(self, event: run.RunResumed) -> None:
        self._budget = event.budget
        self.ledger.reprice(event.prices)
        self._run = replace(self._run, status="running", outcome_detail="", ending=None)
        self._evidence = ""
        self._note_sandbox(event.sandbox)
        # The user may have followed the advice. If not, it comes again.
        self._refusals.clear()

    def _note_sandbox(self, sandbox: Sandbox | None) -> None:
        if sandbox:
            self._run = replace(self._run, sandbox=sandbox.by)
            self._warnings |= dict.fromkeys(sandbox.warnings)

    def _write_refused(self, event: run.WriteRefused) -> None:
        self._refusals[event.advice] = None

    def _run_ending(self, event: run.RunEnding) -> None:
        if self._run.ending != "killed":
            self._run = replace(self._run, ending=event.status, outcome_detail=event.detail)
        self._pending.clear()

    def _run_finished(self, event: run.RunFinished) -> None:
        self._run = replace(self._run, status=event.status, ending=event.status, outcome_detail=event.detail)
        if event.status == "unproven" and self._run.proof is None:
            self._run = replace(self._run, proof=proof.Proof(doubts=(event.detail.partition("\n")[0],)))
        self._pending.clear()

    def _step_failed(self, event: run.StepFailed) -> None:
        if self._run.ending is None:
            self._evidence = event.error
        else:
            # The outcome is settled by now, so nothing else would mention it.
            self._warnings[f"After the outcome, {step_failure(event.step)}: {event.error}"] = None

    def _warned(self, event: run.Warned) -> None:
        self._warnings[event.text] = None

    def _fell_back(self, event: session.FellBack) -> None:
        self._warnings[fallback(event)] = None

    def _notified(self, event: run.Notified) -> None:
        for error in event.errors:
            self._warnings[f"Could not notify: {error}"] = None

    def _worktree_ready(self, event: run.WorktreeReady) -> None:
        self._run = replace(self._run, worktree_created=True, worktree_removed=False)

    def _worktree_removed(self, event: run.WorktreeRemoved) -> None:
        saved_as = None if event.saved_as == self._run.base_commit else event.saved_as
        self._run = replace(self._run, worktree_removed=True, discarded=self._discarding, saved_as=saved_as)

    def _files_changed(self, event: run.FilesChanged) -> None:
        new = tuple(change.path for change in event.changes if change.kind == "added")
        self._run = replace(self._run, files=tuple(change.path for change in event.changes), new_files=new)

    def _plan_set_aside(self, event: phase.PlanSetAside) -> None:
        self._run = replace(self._run, plan_files=tuple(f"{event.folder}/{path}" for path in event.paths))

    def _tests_judged(self, event: proof.TestsJudged) -> None:
        self._run = replace(self._run, proof=event.proof)
        if event.phase is None:
            self._evidence = event.evidence

    def _merged(self, event: run.Merged) -> None:
        detail = f"Merged {landing(event, self._checking.merge_checked)}"
        self._run = replace(self._run, merged=True, merge_detail=detail)

    def _merge_refused(self, event: run.MergeRefused) -> None:
        self._run = replace(self._run, merge_detail=event.reason)

    def _discard_requested(self, _: run.DiscardRequested) -> None:
        self._discarding = True

    def _question_asked(self, event: run.QuestionAsked) -> None:
        if self._run.ending is None:
            self._pending[event.id] = Pending(event.id, event.phase, event.kind, event.text, event.options)

    def _question_answered(self, event: run.QuestionAnswered) -> None:
        self._pending.pop(event.id, None)

    def _phase_started(self, event: phase.PhaseStarted) -> None:
        self._evidence = ""
        self._phases[event.phase].start(self.clock.ms, resumed=event.resumed)

    def _phase_finished(self, event: phase.PhaseFinished) -> None:
        progress = self._phases[event.phase]
        progress.finish(self.clock.ms, event)
        if not event.stopped and not progress.spec.optional:
            self._evidence = event.evidence

    def _feedback_sent(self, event: phase.FeedbackSent) -> None:
        self._evidence = ""
        reached = False
        for name, progress in self._phases.items():
            if reached := reached or name == event.to:
                progress.queue()

    def _turn_requested(self, event: phase.TurnRequested) -> None:
        self.ledger.requested(self._phases[event.phase], event.brief, self._seq)

    def _turn_ended(self, event: session.TurnEnded) -> None:
        self.ledger.ended(event)
        # An agent that died is no longer there to take an answer.
        self._pending.clear()

    def _writes_checked(self, event: phase.WritesChecked) -> None:
        self._outside.update(dict.fromkeys(event.outside))

    def _envelope_parsed(self, event: phase.EnvelopeParsed) -> None:
        progress = self._phases[event.phase]
        progress.envelope = with_earlier_claims(event.envelope, progress.envelope)

    def _gates_run(self, event: phase.GatesRun) -> None:
        self._phases[event.phase].gates = event.results

    def _command_finished(self, event: phase.CommandFinished) -> None:
        if event.phase is None:
            self._evidence = "" if event.exit_code == 0 else event.excerpt

    def _commit_attempted(self, event: phase.CommitAttempted) -> None:
        if event.phase is None:
            self._evidence = event.excerpt if event.outcome == "refused" else ""


def abandoned(summary: RunSummary, why: str = run.OWNER_GONE) -> RunSummary:
    """How to present a run whose lock is free: if it is unfinished, as its sweep will leave it."""
    if not summary.live:
        return summary
    if summary.ending != "killed":
        summary = replace(summary, ending="failed", outcome_detail=why)
    return replace(
        summary,
        status=summary.ending,
        pending=(),
        phases=tuple(map(ended, summary.phases)),
    )
