"""What Foundry needs of a forge, from each adapter. Every list is longer than a page."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from foundry.errors import ForgeError
from foundry.forge.protocol import Description, Project
from foundry.forge.remotes import Site
from tests.forge.github import Refusal, refusing, spent
from tests.forge.team import on_both, on_gitea

BRANCH = "foundry/größe-1"


def site_for(forge, user):
    return Site(forge.kind, forge.url, {forge.variable: forge.tokens[user]}, is_users=False)


@pytest.fixture
def adapter(forge):
    site = site_for(forge, "writer")
    with closing(site.rest):
        yield site.repository(forge.name)


@pytest.fixture
def pull(team, adapter):
    team.repo.commit({"a": "one\ntwo\n"})
    team.repo.git("push", "--quiet", team.signed_in(), f"HEAD:refs/heads/{BRANCH}")
    assert adapter.find_pull(team.forge.name, BRANCH, "main") is None
    return adapter.open_pull(team.forge.name, BRANCH, "main", Description("Add a", "Text", draft=False))


def many(forge):
    return [f"item {number}" for number in range(forge.page_size + 1)]


@on_both
def test_who_may_write(forge, adapter):
    users = ("owner", "writer", "stranger", "no-such-user", "dependabot[bot]", "")

    assert [adapter.can_write(user) for user in users] == [True, True, False, False, False, False]
    assert adapter.project() == Project(forge.name, None)


@on_both
def test_issues_their_labels_and_comments(forge, adapter, pull):
    numbers = [forge.open_issue("stranger", title) for title in many(forge)]
    closed, other = forge.open_issue("owner", "Closed"), forge.open_issue("owner", "Other", "Its text")
    for number in (*numbers, closed, pull.number):
        forge.label(number, "Go")
    forge.label(other, "a, b")
    forge.edit(closed, "owner", state="closed")
    for text in many(forge):
        forge.comment(other, "stranger", text)
    adapter.comment(other, "Ours")

    assert [each.number for each in adapter.labelled("Go")] == numbers
    assert [each.number for each in adapter.labelled("go")] == numbers
    assert adapter.labelled("unknown") == []
    assert adapter.labelled("a, b") == [adapter.issue(other)]
    assert adapter.issue(other)[2:] == ("Other", "Its text", "owner", True, False)
    assert (adapter.issue(closed).is_open, adapter.issue(pull.number).is_pull) == (False, True)
    said = [(each.author, each.text) for each in adapter.comments(other)]
    assert said == [*(("stranger", text) for text in many(forge)), ("writer", "Ours")]


@on_both
def test_the_last_labelling_and_the_edits_since(forge, adapter):
    numbers = before, body, title, commented = [
        forge.open_issue("stranger", "Title", "Text") for _ in range(4)
    ]
    forge.edit(before, "stranger", title="Early", body="Early")
    assert adapter.labelling(before, "go") is None
    forge.label(title, "go", by="writer")
    forge.unlabel(title, "go")
    for name in many(forge):
        forge.label(title, name)
    forge.await_next_second()
    for number in numbers:
        forge.label(number, "go")
    forge.await_next_second()
    forge.edit(body, "stranger", body="Late")
    forge.edit(title, "stranger", title="Late")
    forge.comment(commented, "stranger", "Late")

    added = {number: adapter.labelling(number, "go") for number in numbers}

    assert {each.by for each in added.values()} == {"owner"}
    assert [number for number in numbers if adapter.is_edited_since(number, added[number].at)] == [
        body,
        title,
    ]


@on_gitea
def test_an_edit_is_seen_in_a_private_repository_too(forge, adapter):
    forge.call("PATCH", "", private=True)
    forge.call("PUT", "collaborators/stranger", permission="read")
    forge.label(number := forge.open_issue("stranger", "Title", "Text"), "go")
    added = adapter.labelling(number, "go")
    forge.await_next_second()
    forge.edit(number, "stranger", body="Late")

    assert adapter.can_write("stranger") is False
    assert adapter.is_edited_since(number, added.at)


@on_both
def test_a_pull_request_from_its_opening_to_its_merge(team, forge, adapter, pull):
    assert (pull.state, pull.draft, pull.base, pull.merge_commit) == ("open", False, "main", None)
    assert pull.head == team.repo.git("rev-parse", "HEAD")
    with pytest.raises(ForgeError, match="already exists"):
        adapter.open_pull(forge.name, BRANCH, "main", Description("Again", "", draft=False))

    draft = adapter.update_pull(pull, "Other text", draft=True)
    assert (draft.draft, draft.body) == (team.pull["draft"], team.pull["body"]) == (True, "Other text")
    ready = adapter.update_pull(draft, "Other text", draft=False)
    assert (ready.draft, ready.title) == (False, "Add a")

    forge.edit(pull.number, "owner", state="closed")
    assert adapter.find_pull(forge.name, BRANCH, "main").state == "closed"
    forge.edit(pull.number, "owner", state="open")
    forge.merge(pull.number)
    merged = adapter.find_pull(forge.name, BRANCH, "main")
    assert (merged.state, merged.head, merged.merge_commit) == ("merged", pull.head, team.refs()["main"])


@on_both
def test_a_review_has_all_but_what_is_unsent_dismissed_or_approving(forge, adapter, pull):
    forge.dismiss(pull.number, forge.review(pull.number, "owner", "changes", "Void", [("a", 1, "Void")]))
    for text in many(forge):
        forge.review(pull.number, "owner", "comment", text, [("a", 2, f"On {text}")])
    forge.review(pull.number, "stranger", "changes", "No")
    forge.review(pull.number, "owner", "approve", "Good", [("a", 1, "A nit")])
    forge.review(pull.number, "writer", "unsent", "Unsent", [("a", 1, "Unsent")])
    forge.comment(pull.number, "owner", "Why?")

    said = adapter.review(adapter.pull(pull.number))

    assert len({each.id for each in said}) == len(said)
    assert {(each.author, each.text, each.path, each.line) for each in said} == {
        *(("owner", text, "", None) for text in many(forge)),
        *(("owner", f"On {text}", "a", 2) for text in many(forge)),
        ("stranger", "No", "", None),
        ("owner", "A nit", "a", 1),
        ("owner", "Why?", "", None),
    }
    assert all(each.hunk.rstrip().endswith("+two") for each in said if each.line == 2)


@on_both
def test_the_latest_status_of_each_name_counts(forge, adapter, pull):
    assert adapter.checks(pull.head) == []
    for name in many(forge):
        forge.status(pull.head, name, "failure")
        forge.status(pull.head, name, "success")
    for state in ("pending", "failure", "error"):
        forge.status(pull.head, state, state, f"It is {state}")

    checks = {each.name: each for each in adapter.checks(pull.head)}

    others = {"pending": "pending", "failure": "failure", "error": "failure"}
    assert {name: each.state for name, each in checks.items()} == dict.fromkeys(
        many(forge), "success"
    ) | others
    assert (checks["error"].summary, adapter.log(pull.head, checks["error"])) == ("It is error", "")


def test_check_runs_and_the_log_of_a_job(forge, adapter):
    commit, stamp = "a" * 40, "2026-01-01T00:00:00.1234567Z "
    lines = ("E501 too long", "##[error]Process completed with exit code 1.", "Post job cleanup.")
    for name in many(forge):
        forge.check_run(commit, name, "success")
    for conclusion in (None, "neutral", "skipped", "cancelled", "timed_out"):
        forge.check_run(commit, str(conclusion), conclusion)
    forge.check_run(
        commit, "lint", "failure", "1 error", "\ufeff" + "".join(f"{stamp}{each}\n" for each in lines)
    )

    checks = {each.name: each for each in adapter.checks(commit)}

    others = {"None": "pending", "cancelled": "pending", "timed_out": "failure", "lint": "failure"}
    assert {name: each.state for name, each in checks.items()} == dict.fromkeys(
        many(forge), "success"
    ) | others
    assert (checks["lint"].summary, adapter.log(commit, checks["lint"])) == ("1 error", "\n".join(lines[:2]))
    assert adapter.log(commit, checks["timed_out"]) == ""
    assert [each.headers["Authorization"] for each in forge.storage.heard] == [None]


def test_an_unchanged_list_costs_nothing_and_a_full_page_may_gain_a_successor(forge, adapter):
    number = forge.open_issue("owner", "Title")
    for text in many(forge)[1:]:
        forge.comment(number, "owner", text)
    first, counted = adapter.comments(number), forge.counted

    assert (adapter.comments(number), forge.counted) == (first, counted)
    forge.comment(number, None, "From a deleted account")
    assert [(each.author, each.text) for each in adapter.comments(number)[100:]] == [
        ("", "From a deleted account")
    ]


def test_a_fork_within_one_organisation_is_named(team, forge, adapter):
    fork = forge.fork("owner", "owner/copy")
    team.repo.commit({"a": "a"})
    team.repo.git("push", "--quiet", team.signed_in(fork), "HEAD:refs/heads/topic")

    opened = adapter.open_pull(fork, "topic", "main", Description("Add a", "", draft=False))

    assert adapter.find_pull(fork, "topic", "main").number == opened.number
    assert team.pull["source"] == fork


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr("foundry.forge.rest.time", SimpleNamespace(time=time.time, sleep=slept.append))
    return slept


@pytest.mark.parametrize(
    ("refusal", "least_s"),
    [
        (lambda: spent(50), 20),
        (lambda: Refusal(429, "You have exceeded a secondary rate limit.", {"Retry-After": 7}), 7),
        (lambda: Refusal(403, "You have exceeded a secondary rate limit."), 60),
    ],
    ids=["primary", "secondary", "secondary without a time"],
)
def test_a_short_rate_limit_is_waited_out(forge, adapter, waits, refusal, least_s):
    number = forge.open_issue("owner", "Title")
    forge.before = refusing(refusal())

    adapter.comment(number, "Once")

    assert forge.comments(number) == [("writer", "Once")]
    assert len(waits) == 1 and least_s <= waits[0] <= 60


def test_a_long_rate_limit_is_named_and_is_not_taken_for_an_answer(forge, adapter, waits):
    forge.check_run("a" * 40, "lint", "failure", log="E501")
    [check] = adapter.checks("a" * 40)
    for ask in (lambda: adapter.can_write("owner"), lambda: adapter.log("a" * 40, check)):
        forge.before = refusing(spent(1800))
        with pytest.raises(
            ForgeError, match=r"rate limit of 127.0.0.1:\d+ is spent. Try again in \d\d minutes"
        ):
            ask()
    assert not waits


def test_the_rate_limit_of_graphql_passes_too(forge, adapter, pull):
    # It comes with the status 200.
    errors = [{"type": "RATE_LIMITED", "message": "API rate limit exceeded for user ID 1."}]
    forge.before = refusing(Refusal(200, "", errors=errors))

    with pytest.raises(ForgeError, match="rate limit") as caught:
        adapter.update_pull(pull, "Text", draft=True)

    assert caught.value.wait_s >= 60


def test_a_read_is_tried_again_and_a_write_is_not(forge, adapter, waits):
    number = forge.open_issue("owner", "Title")
    forge.before = refusing(Refusal(502, "Server Error"), ConnectionError())
    assert adapter.issue(number).title == "Title"

    for fault, complaint in (
        (Refusal(502, "Server Error"), "is failing"),
        (ConnectionError(), "Cannot reach"),
    ):
        forge.after = refusing(fault)
        with pytest.raises(ForgeError, match=complaint):
            adapter.comment(number, complaint)

    assert [text for _, text in forge.comments(number)] == ["is failing", "Cannot reach"]
