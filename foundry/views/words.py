"""What events mean, in the same words wherever they are shown. Callers make the result plain."""

from foundry.events.phase import CommitAttempted
from foundry.events.values import Brief, Check

_CAUSES = {
    "task": "given its task",
    "feedback": "given the feedback",
    "envelope": "asked for a valid envelope",
    "boundary": "told which changes were undone",
    "gates": "asked to fix what the gates found",
    "denied": "told why it was denied",
}
_ENDINGS = {
    "error": "the agent stopped on an error",
    "died": "the agent died",
    "silent": "the agent went silent",
    "interrupted": "the turn was interrupted",
}
_COMMITS = {
    "nothing": "nothing to commit",
    "rewritten": "a hook changed files, so they must be checked again",
    "drifted": "files changed after their checks, so they must be checked again",
    "refused": "the commit was refused",
}


def because(what: str, why: str) -> str:
    return f"{what}: {why}" if why else what


def brief(given: Brief) -> str:
    return _CAUSES[given.cause] + (" again, after an interruption" if given.interrupted else "")


def turn_ending(ending: str, detail: str) -> str:
    """Empty for a turn that completed."""
    return "" if ending == "completed" else because(_ENDINGS[ending], detail)


def commit(event: CommitAttempted) -> str:
    return _COMMITS.get(event.outcome) or f"committed {event.checkpoint.head[:10]}"


def check(evidence: Check) -> str:
    return because(evidence.item, evidence.note)


def ruling(allowed: bool, reason: str) -> str:
    return because("allowed" if allowed else "denied", reason)


def answer(approved: bool, by: str, said: str) -> str:
    verdict = "approved" if approved else "rejected"
    return because(f"{verdict} by a person" if by == "person" else f"{verdict} (no answer in time)", said)
