"""Committing, for a commit phase and for what is left at acceptance.

Only checked content is committed. If a hook or anyone else changed it, the checks run again, and the
commit is retried once. A secret or a conflict marker is never committed.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from foundry.events.phase import CommandFinished
from foundry.events.proof import TestsJudged
from foundry.events.values import MASKED, Leak
from foundry.rules import commands, proof
from foundry.rules.envelopes import SUBJECT_LENGTH
from foundry.rules.steps import Commit, Step
from foundry.rules.work import Work

_REMEDY = (
    "A secret must not be committed. Read it from the environment, or put a placeholder in its place. "
    "Do not encode or split it. A value that the base holds already does not count."
)


class CommitVerdict(NamedTuple):
    ok: bool
    detail: str
    evidence: str = ""


def next_step(work: Work, phase: str | None, message: str = "") -> Step | CommitVerdict:
    progress, attempt = work.commit, work.commit.attempt
    if failed := progress.failed_check:
        return _failed_again(failed)
    if attempt and attempt.outcome == "committed":
        return CommitVerdict(True, f"committed {attempt.checkpoint.head[:10]}")
    if attempt and attempt.outcome == "nothing":
        return CommitVerdict(True, "nothing to commit")
    if attempt and attempt.leaks:
        return CommitVerdict(False, "a secret must not be committed", attempt.excerpt)
    if attempt and attempt.markers:
        return CommitVerdict(False, "conflict markers must not be committed", "\n".join(attempt.markers))
    if attempt and attempt.outcome == "refused":
        # A failure without evidence would start no feedback.
        evidence = attempt.excerpt or "`git commit` failed and printed nothing; see the commit hooks."
        return CommitVerdict(False, "git or a commit hook refused the commit", evidence)
    if attempt and progress.setbacks > 1:
        who = "a commit hook" if attempt.outcome == "rewritten" else "something"
        detail = f"{who} changed the files again after the checks had rerun"
        return CommitVerdict(False, detail, attempt.excerpt)
    if work.checks_due:
        check = work.checks_due[0]
        if proof.is_proven(work.spec, check):
            return proof.next_step(work, phase, check)
        return commands.step_for(work, phase, "recheck", check)
    amend = work.checkpoint.head == work.provisional
    return Commit(phase, message.strip() or _proposed_message(work), work.checkpoint, amend)


def _failed_again(failed: CommandFinished | TestsJudged) -> Step | CommitVerdict:
    lead = "the files changed after the checks, and now"
    if isinstance(failed, TestsJudged):
        ending = proof.cannot_judge(failed, repairable=False)
        return ending or CommitVerdict(False, f"{lead} {failed.detail}", failed.evidence)
    verdict = commands.verdict_of(failed)
    return CommitVerdict(False, f"{lead} {verdict}", commands.report_of(failed))


def _proposed_message(work: Work) -> str:
    proposed = [result["commit_message"] for result in work.results.values() if result.get("commit_message")]
    return str(proposed[-1]) if proposed else work.spec.request.strip().partition("\n")[0][:SUBJECT_LENGTH]


def standing_message(work: Work, phase: str) -> str:
    """The commit message that a repair keeps. A report of failure or a secret gives none."""
    earlier = work.envelopes.get(phase, {})
    message = str(earlier.get("commit_message", ""))
    return "" if earlier.get("status") == "fail" or MASKED in message else message


def report_of(leaks: Iterable[Leak]) -> str:
    """Names the place of each secret, and never the value."""
    return "\n".join([*dict.fromkeys(map(str, leaks)), _REMEDY])


def secret_in_message(envelope: dict[str, Any]) -> str:
    """The fault of the proposed commit message, if any. A reply is masked before it is parsed."""
    lines = str(envelope.get("commit_message", "")).split("\n")
    masked = [f"commit_message, line {n}, holds a secret: {s}" for n, s in enumerate(lines, 1) if MASKED in s]
    return "\n".join([*masked, "Give a commit_message without it."]) if masked else ""
