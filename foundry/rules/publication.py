"""The rules of a run's pull request.

- Only the checked commit of a finished run is pushed. Unasked, only one that brings no new doubt.
- Each comment, red check and conflict goes to the builder once: the resume that carries it also names it.
- Each repair is reported once, in a comment whose mark a second attempt would find.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec.structs import replace

from foundry.events import forge
from foundry.events.forge import Check, CheckState, Comment, Pull, PullRequest, Route
from foundry.events.record import Record
from foundry.events.run import RunImported, RunResumed
from foundry.events.values import COMPLETE, Brief, Value
from foundry.rules import proof
from foundry.rules.prompts import MAX_EVIDENCE_CHARS, bounded
from foundry.rules.run import Run
from foundry.text import without_terminal_codes

_MARK = "<!-- foundry"
_HUNK_LINES = 8
# More would leave too little of each log. The other red checks are only named.
MOST_LOGS = 10
_NAMES_CHARS = 1000


class Publication(Value, frozen=True):
    """`published` is the latest such event. `unreported` is a repair's resume, until it is reported."""

    route: Route | None = None
    pushed: tuple[str, ...] = ()
    published: forge.Published | None = None
    pull_request: PullRequest | None = None
    refusal: str = ""
    answered: frozenset[str] = frozenset()
    repairs: int = 0
    unreported: Record | None = None


def publication_of(records: Iterable[Record]) -> Publication:
    state = Publication()
    for record in records:
        match event := record.event:
            case forge.BranchPushed():
                state = replace(state, route=event.route, pushed=(*state.pushed, event.commit))
            case forge.Published():
                state = replace(state, published=event, pull_request=event.pull_request, refusal="")
            case forge.PublishRefused():
                state = replace(state, refusal=event.reason)
            case forge.PullRequestSeen():
                state = replace(state, pull_request=event.pull_request)
            case forge.RepairReported():
                state = replace(state, unreported=None)
            case RunImported():
                state = Publication()
            case RunResumed(answers=()):
                state = replace(state, refusal="")
            case RunResumed():
                state = replace(
                    state,
                    refusal="",
                    answered=state.answered.union(event.answers),
                    repairs=state.repairs + bool(event.brief),
                    unreported=record if event.brief else state.unreported or record,
                )
    return state


def has_work(run: Run) -> bool:
    return bool(run.finish and run.finish.status in COMPLETE and run.work.is_committed and not run.removed)


def doubts_of(run: Run) -> tuple[str, ...]:
    assert run.finish
    return proof.doubts(run.work) or ((run.finish.detail,) if run.finish.status == "unproven" else ())


def is_out(run: Run, state: Publication) -> bool:
    """Whether the pull request has the run's work as it stands."""
    told = state.published
    return bool(
        told and has_work(run) and (told.commit, told.doubts) == (run.work.checkpoint.head, doubts_of(run))
    )


def is_due(run: Run, state: Publication) -> bool:
    """Whether it lacks work that may go there without a person's look, or the last attempt was refused."""
    told, is_behind = state.published, state.refusal or not is_out(run, state)
    return bool(told and has_work(run) and is_behind and set(doubts_of(run)) <= set(told.doubts))


def is_draft(pull: Pull, state: Publication, doubts: tuple[str, ...]) -> bool:
    """A person may change that, and it stays so until the doubts change."""
    before = state.published.doubts if state.published else ()
    return pull.draft if doubts == before else bool(doubts)


def seen(pull: Pull, checks: Sequence[Check]) -> PullRequest:
    worst_first: tuple[CheckState, ...] = ("failure", "pending", "success")
    states = {check.state for check in checks}
    combined: CheckState | Literal["none"] = next((each for each in worst_first if each in states), "none")
    return PullRequest(pull.number, pull.url, pull.state, combined, pull.draft, pull.head)


def mark_of(run: str, seq: int) -> str:
    return f"{_MARK} {run} {seq} -->"


def is_ours(comment: Comment) -> bool:
    """Foundry posts as the token's owner, whose other comments do count."""
    return comment.text.startswith(_MARK)


def unanswered(comments: Iterable[Comment], state: Publication) -> list[Comment]:
    return [
        each for each in comments if each.id not in state.answered and each.text.strip() and not is_ours(each)
    ]


def check_key(commit: str, check: Check) -> str:
    return f"check {commit} {check.name}"


def review_brief(comments: Sequence[Comment], shortfall: str) -> Brief:
    """Its first line is the commit's subject, unless the builder gives one."""
    return Brief("follow_up", shortfall, said="\n\n".join(["Address the review", *map(_quoted, comments)]))


def checks_brief(logs: Sequence[tuple[Check, str]], others: Sequence[Check] = ()) -> Brief:
    room = (MAX_EVIDENCE_CHARS - _NAMES_CHARS) // len(logs)
    told = []
    for check, log in logs:
        head = bounded(
            "\n".join(filter(None, (f"{check.name} failed.", check.summary, check.url))), room // 2
        )
        # A log ends on its failure.
        told.append(f"{head}\n{without_terminal_codes(log)[-(room - len(head)) + 100 :]}".rstrip())
    if others:
        told.append(bounded(f"These failed too: {', '.join(each.name for each in others)}", _NAMES_CHARS))
    return Brief("checks", "\n\n".join(told))


def _quoted(comment: Comment) -> str:
    place = f" on {comment.path}" * bool(comment.path) + f", line {comment.line}" * bool(comment.line)
    hunk = [f"> {line}" for line in comment.hunk.splitlines()[-_HUNK_LINES:]]
    return "\n".join([f"{comment.author} wrote{place}:", *hunk, comment.text.replace("\r\n", "\n").strip()])
