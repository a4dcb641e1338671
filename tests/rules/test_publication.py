"""What goes from a pull request to the builder, and how often."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from foundry.events import forge
from foundry.events.forge import Check, Comment, Pull, PullRequest
from foundry.events.record import Record
from foundry.events.run import RunResumed
from foundry.events.spec import Budget
from foundry.events.values import Brief
from foundry.rules import publication
from foundry.rules.prompts import MAX_EVIDENCE_CHARS


def state_after(*events):
    return publication.publication_of(Record("run_1", seq, 0, "", each) for seq, each in enumerate(events, 1))


def resumed(*answers, brief=None):
    return RunResumed(budget=Budget(), interactive=False, answers=answers, brief=brief)


def pull(draft=False):
    return Pull(1, "url", "open", draft, "Title", "", "head", "main", "base", None, None, 0, 0)


def test_a_comment_is_answered_once_and_foundrys_own_never():
    comments = [
        Comment("comment 1", "a", "Answered"),
        Comment("line 1", "a", "New"),
        Comment("review 2", "a", " \n"),
        Comment("comment 3", "a", f"{publication.mark_of('run_1', 9)}\nDone"),
        Comment("comment 4", "a", f"> {publication.mark_of('run_1', 9)}\nNot so"),
    ]
    state = state_after(resumed("comment 1", brief=Brief("follow_up")))

    assert [each.id for each in publication.unanswered(comments, state)] == ["line 1", "comment 4"]


def test_a_repair_is_counted_and_stays_unreported_through_other_resumes():
    events = resumed("check", brief=Brief("checks")), resumed(), resumed("push 1")
    state = state_after(*events, resumed(brief=Brief("follow_up")))

    assert (state.repairs, state.unreported.seq, state.answered) == (1, 1, {"check", "push 1"})
    assert state_after(*events, forge.RepairReported()).unreported is None


@given(st.lists(st.sampled_from(["success", "pending", "failure"]), max_size=4))
def test_checks_are_green_only_if_there_are_some_and_all_are(states):
    combined = publication.seen(pull(), [Check("ci", each) for each in states]).checks

    assert (combined == "success") == ({*states} == {"success"})
    assert (combined == "failure", combined == "none") == ("failure" in states, not states)


@pytest.mark.parametrize("is_draft", [True, False])
def test_a_persons_choice_of_draft_holds_until_the_doubts_change(is_draft):
    state = state_after(forge.Published(PullRequest(1, "url"), "head", ("untested",)))

    drafts = [publication.is_draft(pull(is_draft), state, each) for each in (("untested",), (), ("other",))]

    assert drafts == [is_draft, False, True]


def test_a_line_comment_comes_with_its_place_and_the_end_of_its_hunk():
    hunk = "\n".join(f"+line {number}" for number in range(20))

    said = publication.review_brief([Comment("line 1", "ann", "One\r\nTwo", "a.py", 19, hunk)], "").said

    assert said.startswith("Address the review\n\nann wrote on a.py, line 19:\n> +line 12\n")
    assert said.endswith("> +line 19\nOne\nTwo")


@given(st.integers(1, 300), st.sampled_from([0, 50, 20_000]), st.sampled_from([0, 50, 20_000]))
@example(200, 0, 20_000)
def test_red_checks_share_the_room_and_each_log_keeps_its_end(count, summary, log):
    red = [Check(f"job {n}", "failure", "s" * summary) for n in range(count)]
    logs = [(each, "l" * log + "\x1b[31mE501") for each in red[: publication.MOST_LOGS]]

    evidence = publication.checks_brief(logs, red[len(logs) :]).evidence

    assert len(evidence) <= MAX_EVIDENCE_CHARS and "\x1b" not in evidence
    assert f"job {count - 1}" in evidence and evidence.count("E501") == len(logs)
