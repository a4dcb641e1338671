"""What must hold in the log of any run, stated apart from the rules that are meant to bring it about.

Each takes the machines before an event, and says how the event breaks its rule, if it does.
"""

from collections.abc import Callable, Sequence

from foundry.events import phase as phases
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events.forge import BranchPushed
from foundry.events.proof import TestsJudged
from foundry.events.record import AnyEvent
from foundry.events.spec import AgentPhase, AskPhase, Base, CommandPhase, CommitPhase
from foundry.events.values import COMPLETE, Observation
from foundry.rules import proof
from foundry.rules.machines import Machines
from foundry.rules.phase import Attempt, Round
from foundry.rules.run import Run, declined
from foundry.rules.work import checks_in, is_declined

_DECIDES_TO_GO_ON = (
    phases.PhaseStarted,
    phases.FeedbackSent,
    sessions.RequestDecided,
    runs.QuestionAsked,
    runs.MergeRequested,
)
_MAY_FOLLOW_A_FINISH = (
    *(Observation, runs.RunResumed, runs.RunImported, runs.DiscardRequested, runs.WorktreeRemoved),
    *(runs.MergeRequested, runs.Merged, runs.MergeRefused),
    *(runs.TrialRequested, runs.RivalsTried, runs.RivalsRanked),
)


def each_finish_once(machines: Machines, event: AnyEvent) -> str | None:
    run = machines.run
    if isinstance(event, runs.RunStarted):
        return "the run had started already"
    if run.finish and not isinstance(event, _MAY_FOLLOW_A_FINISH):
        return f"the run had finished as {run.finish.status}, and was not resumed"
    running = (each.phase.name for each in run.running)
    if isinstance(event, phases.PhaseFinished) and event.phase not in running:
        return f"{event.phase} was not running, so it cannot finish"
    if isinstance(event, runs.RunFinished) and (run.processes or not run.conditions.halted):
        return "the run finished before its processes had ended"
    return None


def nothing_after_a_kill(machines: Machines, event: AnyEvent) -> str | None:
    run = machines.run
    if run.ending is None or run.ending.status != "killed":
        return None
    goes_on = (
        isinstance(event, _DECIDES_TO_GO_ON)
        or (isinstance(event, phases.PhaseFinished) and not event.stopped)
        or (isinstance(event, runs.RunEnding | runs.RunFinished) and event.status != "killed")
        or (isinstance(event, runs.ProcessStarted) and run.conditions.halted and event.role != "notify")
        or (isinstance(event, runs.Merged) and run.finish is not None)
    )
    return "the run had been killed, and was not resumed" if goes_on else None


def no_success_without_evidence(machines: Machines, event: AnyEvent) -> str | None:
    run = machines.run
    match event:
        case phases.GatesRun(results=results):
            for result in results:
                if result.passed and not all(check.ok for check in result.checks):
                    return f"{result.gate} passed with a failed check"
        case phases.PhaseFinished(status="success"):
            if missing := _missing_evidence(machines.rounds[run.rounds[event.round].actor]):
                return f"{event.phase} succeeded without {missing}"
        case runs.RunEnding() | runs.RunFinished() if event.status == "unproven" and declined(run):
            return None
        case runs.RunEnding() | runs.RunFinished() if event.status in COMPLETE:
            for phase in run.spec.plan.phases:
                if not phase.optional and run.work.results.get(phase.name, {}).get("status") != "success":
                    return f"the run was {event.status}, but {phase.name} had not succeeded"
            if not run.sealed:
                return f"the run was {event.status} before its work was committed"
    return None


def accepted_means_proven(machines: Machines, event: AnyEvent) -> str | None:
    run = machines.run
    is_accepted = isinstance(event, runs.RunEnding | runs.RunFinished) and event.status == "accepted"
    if is_accepted and proof.doubts(run.work):
        return "the run was accepted, though its tests left a doubt"
    lands_by_itself = isinstance(event, runs.Merged) and (
        run.finish is None or run.pending == "automatic merge"
    )
    if lands_by_itself and (proof.doubts(run.work) or proof.rests_on_claim(run.work)):
        return "the run merged by itself, though only a person may land it"
    return None


def only_checked_work_is_pushed(machines: Machines, event: AnyEvent) -> str | None:
    run = machines.run
    if not isinstance(event, BranchPushed):
        return None
    is_checked = run.finish and run.finish.status in COMPLETE and event.commit == run.work.checkpoint.head
    return None if is_checked else "a commit was pushed that is not the finished run's"


class OnlyCheckedContentLands:
    """Keeps its own account of the content on which each of the project's named checks last passed."""

    def __init__(self) -> None:
        self._passed_on: dict[str, str] | None = None
        self._merge_checks = 0

    def __call__(self, machines: Machines, event: AnyEvent) -> str | None:
        run, tree = machines.run, machines.run.work.checkpoint.tree
        if self._passed_on is None:
            inherited = run.spec.fork.inherited if run.spec.fork else ()
            due = {check.name for check in run.spec.fork.checks_due} if run.spec.fork else set()
            self._passed_on = {each.phase: tree for each in inherited if each.phase not in due}
        match event:
            case runs.RunImported():
                self._passed_on = {}
            case runs.RunResumed(base=Base()) if run.rounds:
                # The tests vouch for content on one base only.
                self._passed_on = {
                    name: on for name, on in self._passed_on.items() if not _is_proof(run, name)
                }
            case phases.CommandFinished() if event.purpose != "setup":
                self._note_command(run, event, self._passed_on)
            case TestsJudged(outcome="holds"):
                self._passed_on[event.name] = tree
            case phases.CommitAttempted(outcome="committed" | "nothing"):
                if event.checkpoint.tree != tree:
                    return "the commit holds other content than the run had"
                for check in _named_checks(run):
                    if self._passed_on.get(check.name) != tree:
                        return f"content was committed on which {check.name} had not passed"
            case runs.MergeProgressed():
                self._merge_checks = self._merge_checks + 1 if event.stage == "checking" else 0
            case runs.Merged(combined=True) if self._merge_checks < len(_checks_at_merge(run)):
                return "a combined result landed before the checks had run on it"
        return None

    def _note_command(self, run: Run, event: phases.CommandFinished, passed_on: dict[str, str]) -> None:
        # What a formatter rewrites just before a commit costs only the proof its pass.
        for check in _named_checks(run) if event.purpose == "recheck" else ():
            if passed_on.get(check.name) == run.work.checkpoint.tree and not proof.is_proven(run.spec, check):
                passed_on[check.name] = event.checkpoint.tree
        if event.passed:
            passed_on[event.name] = event.checkpoint.tree


def _is_proof(run: Run, name: str) -> bool:
    return any(check.name == name and proof.is_proven(run.spec, check) for check in _named_checks(run))


def _checks_at_merge(run: Run) -> Sequence[CommandPhase]:
    plan = run.merge_request.plan
    return checks_in(plan.phases) if plan and run.is_foreign else _named_checks(run)


def _named_checks(run: Run) -> list[CommandPhase]:
    """The required ones that have had their turn, and may be run again. Only the proof vouches for them."""
    if run.spec.plan.settings.proof is None:
        return []
    commands = (phase for phase in run.spec.plan.phases if isinstance(phase, CommandPhase) and phase.named)
    return [each for each in commands if each.name in run.work.passed and each.recheck and not each.optional]


def _missing_evidence(round: Round) -> str | None:
    spec = round.work.spec
    match round.phase:
        case AgentPhase() as phase:
            gates = None if is_declined(round.work, phase) else [gate.gate for gate in phase.gates]
            return _missing_from_turn(round.attempt, gates, spec.plan.envelope_of(phase) == "review")
        case CommandPhase() as phase if proof.is_proven(spec, phase):
            return None if round.verdict and round.verdict.outcome == "holds" else "a proof"
        case CommandPhase():
            return None if round.command and round.command.passed else "a clean exit"
        case CommitPhase():
            attempt = round.work.commit.attempt
            return None if attempt and attempt.outcome in ("committed", "nothing") else "a commit"
        case AskPhase():
            return None if round.answer and round.answer.approved else "a person's approval"


def _missing_from_turn(turn: Attempt | None, gates: list[str] | None, is_review: bool) -> str | None:
    if turn is None or turn.reply is None or turn.reply.end.ending != "completed":
        return "a completed turn"
    if turn.writes is None or turn.writes.undone:
        return "a clean boundary"
    if turn.writes.markers:
        return "taking the conflict markers out"
    if turn.envelope is None or turn.envelope.get("status") != "success":
        return "an envelope that reports success"
    if is_review and not turn.envelope.get("approved"):
        return "the reviewer's approval"
    if gates not in (None, [result.gate for result in turn.gates or () if result.passed]):
        return "green gates"
    return None


def invariants() -> tuple[Callable[[Machines, AnyEvent], str | None], ...]:
    """For one pass over one run."""
    stateless = (each_finish_once, nothing_after_a_kill, no_success_without_evidence, accepted_means_proven)
    return (*stateless, only_checked_work_is_pushed, OnlyCheckedContentLands())
