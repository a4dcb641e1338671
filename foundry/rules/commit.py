"""Committing, for a commit phase and for what is left at acceptance.

Only checked content is committed. If a hook or anyone else changed it, the checks run again, and the
commit is retried once.
"""

from typing import NamedTuple

from foundry.events.phase import CommandFinished
from foundry.events.proof import TestsJudged
from foundry.rules import commands, proof
from foundry.rules.envelopes import SUBJECT_LENGTH
from foundry.rules.state import Run
from foundry.rules.steps import Commit, Step


class CommitVerdict(NamedTuple):
    ok: bool
    detail: str
    evidence: str = ""


def next_step(run: Run, phase: str | None, message: str = "") -> Step | CommitVerdict:
    progress, attempt = run.commit, run.commit.attempt
    if failed := progress.failed_check:
        return _failed_again(failed)
    if attempt and attempt.outcome == "committed":
        return CommitVerdict(True, f"committed {attempt.checkpoint.head[:10]}")
    if attempt and attempt.outcome == "nothing":
        return CommitVerdict(True, "nothing to commit")
    if attempt and attempt.leaks:
        return CommitVerdict(False, "a secret must not be committed", attempt.excerpt)
    if attempt and attempt.outcome == "refused":
        # A failure without evidence would start no feedback.
        evidence = attempt.excerpt or "`git commit` failed and printed nothing; see the commit hooks."
        return CommitVerdict(False, "git or a commit hook refused the commit", evidence)
    if attempt and progress.setbacks > 1:
        who = "a commit hook" if attempt.outcome == "rewritten" else "something"
        return CommitVerdict(
            False, f"{who} changed the files again after the checks had rerun", attempt.excerpt
        )
    if run.checks_due:
        check = run.checks_due[0]
        if proof.is_proven(run.spec, check):
            return proof.next_step(run, phase, check)
        return commands.step_for(run, phase, "recheck", check)
    return Commit(phase, message.strip() or _proposed_message(run), run.checkpoint)


def _failed_again(failed: CommandFinished | TestsJudged) -> Step | CommitVerdict:
    lead = "the files changed after the checks, and now"
    if isinstance(failed, TestsJudged):
        ending = proof.cannot_judge(failed, repairable=False)
        return ending or CommitVerdict(False, f"{lead} {failed.detail}", failed.evidence)
    verdict = commands.verdict(failed.command, failed.exit_code)
    return CommitVerdict(False, f"{lead} {verdict}", commands.report_of(failed))


def _proposed_message(run: Run) -> str:
    proposed = [result["commit_message"] for result in run.results.values() if result.get("commit_message")]
    return str(proposed[-1]) if proposed else run.spec.request.strip().partition("\n")[0][:SUBJECT_LENGTH]
