"""Giving a waiting run its answer, and finding out whether that is the one it took."""

import time

from msgspec.structs import replace

from foundry.api.follower import POLL_S, Follower
from foundry.errors import FoundryError, UsageError
from foundry.events.log import Log
from foundry.events.run import QuestionAnswered
from foundry.projections.documents import Pending, RunSummary
from foundry.text import as_typed

# A suspended owner takes no answer. The message then waits for it, and the caller need not.
ANSWER_PATIENCE_S = 5


def answer_question(follower: Follower, log: Log, approve: bool, text: str, question: str | None) -> Pending:
    follower.poll()
    pending = _open_question(follower.summary, question)
    answer = _answer_to(pending, approve, text)
    if earlier := _first_answer(log, follower.run_id, pending):
        raise _too_late(earlier)
    log.post(follower.run_id, answer)
    taken = _await_taken(follower, pending)
    if (decisive := taken or _first_answer(log, follower.run_id, pending) or answer) != answer:
        raise _too_late(decisive)
    if not taken and (ending := follower.summary.ending):
        raise FoundryError(
            f"{follower.run_id} ended as {ending} before it took the answer. The answer is kept, "
            f"and counts if `foundry resume {follower.run_id}` comes to the same question."
        )
    return pending


def _open_question(summary: RunSummary, question: str | None) -> Pending:
    if question is None and len(summary.pending) > 1:
        asked = ", ".join(f"{each.id} from {each.phase}" for each in summary.pending)
        raise UsageError(f"{summary.id} is waiting on several questions: {asked}. Name one with --question.")
    for pending in summary.pending:
        if question in (None, pending.id):
            return pending
    if summary.pending:
        raise UsageError(f"{summary.id} is waiting on another question. See `foundry show {summary.id}`.")
    raise UsageError(f"{summary.id} is {summary.status}, and is not waiting for an answer.")


def _answer_to(pending: Pending, approve: bool, text: str) -> QuestionAnswered:
    text = as_typed(text).encode(errors="replace").decode().strip()
    if approve and pending.options:
        numbered = {str(number): option for number, option in enumerate(pending.options, 1)}
        if not text:
            choices = "; ".join(f"{number}. {option}" for number, option in numbered.items())
            raise UsageError(f"Give the answer as TEXT, in your own words or by its number: {choices}")
        if text not in pending.options:
            text = numbered.get(text, text)
    return QuestionAnswered(pending.id, approve, text)


def _first_answer(log: Log, run_id: str, pending: Pending) -> QuestionAnswered | None:
    """The message that the run's owner takes."""
    messages = log.inbox(run_id).values()
    return next(
        (each for each in messages if isinstance(each, QuestionAnswered) and each.id == pending.id), None
    )


def _await_taken(follower: Follower, pending: Pending) -> QuestionAnswered | None:
    deadline = time.monotonic() + ANSWER_PATIENCE_S
    while pending in follower.summary.pending and time.monotonic() < deadline:
        time.sleep(POLL_S)
        for record in follower.poll():
            if isinstance(record.event, QuestionAnswered) and record.event.id == pending.id:
                return replace(record.event, round=0, turn=0)
    return None


def _too_late(decisive: QuestionAnswered) -> UsageError:
    if decisive.by == "timeout":
        return UsageError("Your answer was not used: the question had timed out.")
    verdict = "approved" if decisive.approved else "rejected"
    said = f" ({decisive.text})" if decisive.text else ""
    return UsageError(f"Your answer was not used: the question was already {verdict}{said}.")
