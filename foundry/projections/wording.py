"""The engine's terms in a person's words, where both documents and screens need them."""

from foundry.events.run import ActorCrashed, Merged
from foundry.events.session import FellBack, SessionDropped
from foundry.events.values import Action
from foundry.projections.documents import PhaseSummary

STEPS = {
    "FindPrograms": "look for the programs",
    "PrepareWorktree": "prepare the worktree",
    "TakeInBase": "merge the base into the worktree",
    "RunCommand": "run the command",
    "RunCheck": "run the check in a clean checkout",
    "RunTests": "run the tests in a clean checkout",
    "SetPlanAside": "set the plan aside",
    "SettleCommand": "set aside a command's leftover files",
    "BeginTurn": "begin the agent's turn",
    "OpenSession": "start the agent",
    "SendPrompt": "send the prompt",
    "Listen": "follow the agent",
    "CheckWrites": "check what the agent changed",
    "RunGates": "run the gates",
    "Commit": "commit",
    "AwaitAnswer": "wait for an answer",
    "AwaitReset": "wait for the provider",
    "Merge": "merge",
    "TryRivals": "run the rivals' new tests",
    "RemoveWorktree": "remove the worktree",
    "CancelEffects": "cancel the run's work",
    "KillTrees": "end the run's processes",
    "Announce": "send the notification",
    "StartNext": "start the next run of the queue",
    "Release": "let go of the run",
}

TREES = {
    "baseline": "the base's tests",
    "work": "the work's tests",
    "base_form": "the base's tests on the new code",
    "base": "the base's tests again",
    "new_tests": "the new tests on the base's code",
}

UNDERCOUNTED = "Some tokens went unreported, so the run may have spent more than its budget counted."


def fallback(event: FellBack) -> str:
    return f"The protocol of {event.agent} failed twice, so it goes on read-only through {event.protocol}."


def dropped(event: SessionDropped) -> str:
    return f"The provider refused the conversation of {event.agent}, so a new one went on with its files."


def crash(event: ActorCrashed) -> str:
    return (
        f"The actor {event.name} met a bug in Foundry ({event.error}), and was rebuilt from its events. "
        f"The traceback is in {event.traceback}"
    )


def verdict(phase: PhaseSummary) -> str:
    return f"{phase.name}: {phase.detail}" if phase.detail else phase.name


def landing(event: Merged, checked: bool) -> str:
    """Where the work went, and what was done to it on the way."""
    how = ", checked again" if checked else ""
    if event.combined:
        how = ", combined and checked again" if checked else ", combined, with no check to run"
    return f"into {event.target} at {event.commit[:10]}{how}"


def step_failure(step: str) -> str:
    """Any other `step` is an actor that crashed."""
    return f"could not {STEPS[step]}" if step in STEPS else "an internal error in Foundry"


def subject(action: Action, worktree: str) -> str:
    """A path inside the worktree is relative to it."""
    return action.subject.removeprefix(f"{worktree}/") if action.kind in ("read", "write") else action.subject
