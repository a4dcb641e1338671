"""What must hold in the log of any run, stated apart from the rules that are meant to bring it about.

Each function takes the state before an event, and says how the event breaks its rule, if it does.
"""

from foundry.events import phase as phases
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events.record import AnyEvent
from foundry.events.spec import AgentPhase, AskPhase, CommandPhase, CommitPhase
from foundry.events.values import COMPLETE
from foundry.rules import proof
from foundry.rules.state import Round, Run, Turn

_DECIDES_TO_GO_ON = (
    phases.PhaseStarted,
    phases.FeedbackSent,
    sessions.RequestDecided,
    runs.QuestionAsked,
    runs.MergeRequested,
)
_MAY_FOLLOW_A_FINISH = (
    runs.RunResumed,
    runs.RunOwned,
    runs.Notified,
    runs.Warned,
    runs.StepFailed,
    runs.ProcessStarted,
    runs.ProcessEnded,
    runs.MergeRequested,
    runs.MergeProgressed,
    runs.CheckQueued,
    runs.WriteRefused,
    runs.Merged,
    runs.MergeRefused,
    runs.DiscardRequested,
    runs.WorktreeRemoved,
)


def each_finish_once(run: Run, event: AnyEvent) -> str | None:
    if isinstance(event, runs.RunStarted):
        return "the run had started already"
    if run.finish and not isinstance(event, _MAY_FOLLOW_A_FINISH):
        return f"the run had finished as {run.finish.status}, and was not resumed"
    if isinstance(event, phases.PhaseFinished) and (
        run.round is None or run.round.finish or run.round.phase.name != event.phase
    ):
        return f"{event.phase} was not running, so it cannot finish"
    if isinstance(event, runs.RunFinished) and (run.processes or not run.halted):
        return "the run finished before its processes had ended"
    return None


def nothing_after_a_kill(run: Run, event: AnyEvent) -> str | None:
    if run.ending is None or run.ending.status != "killed":
        return None
    goes_on = (
        isinstance(event, _DECIDES_TO_GO_ON)
        or (isinstance(event, phases.PhaseFinished) and not event.stopped)
        or (isinstance(event, runs.RunEnding | runs.RunFinished) and event.status != "killed")
        or (isinstance(event, runs.ProcessStarted) and run.halted and event.role != "notify")
        or (isinstance(event, runs.Merged) and run.finish is not None)
    )
    return "the run had been killed, and was not resumed" if goes_on else None


def no_success_without_evidence(run: Run, event: AnyEvent) -> str | None:
    match event:
        case phases.GatesRun(results=results):
            for result in results:
                if result.passed and not all(check.ok for check in result.checks):
                    return f"{result.gate} passed with a failed check"
        case phases.PhaseFinished(status="success") if run.round:
            if missing := _missing_evidence(run, run.round):
                return f"{event.phase} succeeded without {missing}"
        case runs.RunEnding() | runs.RunFinished() if event.status in COMPLETE:
            for phase in run.spec.plan.phases:
                if not phase.optional and run.results.get(phase.name, {}).get("status") != "success":
                    return f"the run was {event.status}, but {phase.name} had not succeeded"
            if not run.sealed:
                return f"the run was {event.status} before its work was committed"
    return None


def accepted_means_proven(run: Run, event: AnyEvent) -> str | None:
    if (
        isinstance(event, runs.RunEnding | runs.RunFinished)
        and event.status == "accepted"
        and proof.doubts(run)
    ):
        return "the run was accepted, though its tests left a doubt"
    lands_by_itself = isinstance(event, runs.Merged) and run.finish is None
    if lands_by_itself and (proof.doubts(run) or proof.rests_on_claim(run)):
        return "the run merged by itself, though only a person may land it"
    return None


def _missing_evidence(run: Run, round: Round) -> str | None:
    match round.phase:
        case AgentPhase() as phase:
            return _missing_from_turn(run, phase, round.turn)
        case CommandPhase() as phase if proof.is_proven(run.spec, phase):
            return None if round.verdict and round.verdict.outcome == "holds" else "a proof"
        case CommandPhase():
            return None if round.command and round.command.exit_code == 0 else "a clean exit"
        case CommitPhase():
            attempt = run.commit.attempt
            return None if attempt and attempt.outcome in ("committed", "nothing") else "a commit"
        case AskPhase():
            return None if round.answer and round.answer.approved else "a person's approval"


def _missing_from_turn(run: Run, phase: AgentPhase, turn: Turn | None) -> str | None:
    if turn is None or turn.end is None or turn.end.ending != "completed":
        return "a completed turn"
    if turn.writes is None or turn.writes.undone:
        return "a clean boundary"
    if turn.envelope is None or turn.envelope.get("status") != "success":
        return "an envelope that reports success"
    if run.spec.plan.agents[phase.agent].envelope == "review" and not turn.envelope.get("approved"):
        return "the reviewer's approval"
    if [result.gate for result in turn.gates or () if result.passed] != [gate.gate for gate in phase.gates]:
        return "green gates"
    return None


INVARIANTS = (each_finish_once, nothing_after_a_kill, no_success_without_evidence, accepted_means_proven)
