"""Keeping a pull request in step with its checks, its reviewers and its base."""

import os
from pathlib import Path

import pytest

from foundry.events.session import PromptSent
from foundry.testing import Turn, envelope, usage, wait_for, write
from tests.forge.following import Follower
from tests.forge.github import Refusal, refusing, spent
from tests.forge.team import CONFLICT, on_both, writes
from tests.support.tasks import add, adds, feature
from tests.support.waiting import wait_until


def test_a_rejected_repair_is_not_pushed_nor_tried_again(team, forge):
    number = team.open(writes("broken", when="E501"))
    head = team.pull["head"]
    forge.check_run(head, "lint", "failure", log="E501")

    for _ in range(2):
        assert team.sync(exits=1)["status"] == "rejected"

    [report] = team.reports(number)
    assert "ended as rejected, so nothing was pushed" in report
    assert (team.pull["head"], len(team.prompts)) == (head, 2)


def test_a_repair_with_a_new_doubt_waits_for_a_person(team, forge, project):
    excuse = envelope(tests_changed=[{"test": "test_old.py", "reason": "It is two now"}])
    project.script(Turn(*feature("old", value=2), excuse, when="not two"), adds("new"))
    run = add(project, "new", "--pr")
    forge.status(run["commit"], "ci", "failure", "not two")

    repaired = team.sync(exits=1)

    assert (repaired["status"], team.pull["head"]) == ("unproven", run["commit"])
    assert "nothing was pushed" in team.reports(team.pull["number"])[0]
    team.foundry("pr", "last", exits=0)
    assert (team.pull["head"], team.pull["draft"]) == (repaired["commit"], True)


def test_one_pass_answers_a_question_and_mends_a_red_check(team, forge):
    number = team.open(writes("b", when="E501"), Turn(envelope(summary="On purpose"), when="Why so"))
    # The token is theirs, but the comment is not Foundry's.
    forge.comment(number, "writer", "Why so?")
    forge.status(team.pull["head"], "lint", "failure", "E501")

    team.sync()

    assert [each.rpartition("\n")[2] for each in team.reports(number)] == ["On purpose", "Wrote b"]


def test_a_closed_pull_request_gets_nothing_until_it_is_reopened(team, forge):
    number = team.open(writes("b", when="Add b"))
    head = team.pull["head"]
    forge.comment(number, "owner", "Add b")
    forge.edit(number, "owner", state="closed")

    assert team.project.json("pr", "last", "--follow", exits=1)["pull_request"]["state"] == "closed"
    assert "is closed, so nothing was pushed. Reopen it" in team.foundry("pr", "last", exits=1).stderr
    assert (team.pull["head"], len(team.prompts)) == (head, 1)

    forge.edit(number, "owner", state="open")
    assert team.sync()["commit"] == team.pull["head"] != head


def test_a_refusal_that_has_passed_is_forgotten(team, forge):
    team.open()
    forge.before = refusing(spent(1800), only="pulls/get")
    team.foundry("pr", "last", exits=1)

    assert team.sync()["publish_detail"] == ""


@on_both
def test_a_colleagues_push_is_never_overwritten_and_is_taken_in(team, forge):
    number, branch = team.open(writes("b")), team.pull["branch"]
    theirs = team.push(branch, {"c": "c"})

    assert "Someone else has pushed" in team.foundry("pr", "last", exits=1).stderr
    assert team.sync()["commit"] == team.pull["head"] == theirs
    assert (len(team.prompts), team.reports(number)) == (1, [])

    forge.comment(number, "owner", "Add b")
    assert team.repo.git("rev-parse", f"{team.sync()['commit']}^") == theirs
    assert team.files(branch) == {"a", "b", "c"}


def test_a_push_just_before_ours_is_not_overwritten(team, forge):
    number, branch = team.open(writes("b")), team.pull["branch"]
    theirs = team.push("main", {"c": "c"})
    forge.comment(number, "owner", "Add b")
    forge.before = lambda operation: operation == "push offer" and forge.set_branch(branch, theirs)

    assert "Someone pushed" in team.sync(exits=1)["publish_detail"]
    assert team.refs()[branch] == theirs


@pytest.mark.parametrize("how", ["amends", "merges the base", "rebases", "takes our repair back"])
def test_a_colleagues_history_stands(team, forge, how):
    number, branch = team.open(writes("b"), writes("d")), team.pull["branch"]
    if how == "takes our repair back":
        forge.comment(number, "owner", "Add d")
        team.sync()
    moved, clone = team.push("main", {"c": "c"}), team.colleague(branch)
    steps = {
        "amends": ("commit", "--amend", "-m", "Better words"),
        "merges the base": ("merge", "--no-edit", moved),
        "rebases": ("rebase", moved),
        "takes our repair back": ("reset", "--hard", "HEAD^"),
    }
    clone.git(*steps[how])
    clone.git("push", "--quiet", "--force")
    theirs, has_base = clone.git("rev-parse", "HEAD"), how in ("merges the base", "rebases")

    run = team.sync()

    assert (run["commit"], team.pull["head"], run["base_commit"] == moved) == (theirs, theirs, has_base)
    assert run["files"] == ["a"]
    forge.comment(number, "owner", "Add b")
    assert team.repo.git("rev-parse", f"{team.sync()['commit']}^") == theirs
    assert team.files(branch) - {"c"} == {"a", "b"}


def test_a_push_during_a_repair_is_joined_with_it(team, forge, project):
    go = project.outside / "go"
    number, branch = team.open(writes("b", wait_for(go))), team.pull["branch"]
    forge.comment(number, "owner", "Add b")
    syncing = project.start("pr", "last", "--sync")
    wait_until(lambda: len(project.events(PromptSent)) == 2, every=0.1)
    assert "Another `foundry pr` is at work" in team.sync(exits=1)["publish_detail"]
    theirs = team.push(branch, {"c": "c"})
    go.touch()

    assert "Someone else has pushed" in syncing.communicate()[0]
    assert team.pull["head"] == theirs
    assert team.sync()["commit"] == team.pull["head"]
    assert (team.files(branch), len(team.prompts), len(team.reports(number))) == ({"a", "b", "c"}, 2, 1)


def test_a_colleagues_push_that_fails_the_checks_is_not_called_proven(team):
    team.open()
    theirs = team.push(team.pull["branch"], {"broken": "x"})

    assert (team.sync(exits=1)["status"], team.pull["head"]) == ("rejected", theirs)


def test_a_base_that_moves_without_a_conflict_is_left_alone(team):
    team.open()
    head = team.pull["head"]
    team.push("main", {"c": "c"})

    assert (team.sync()["commit"], len(team.prompts)) == (head, 1)


@on_both
def test_a_merge_without_the_runs_last_commit_keeps_the_run(team, forge, project):
    project.script(writes("b"), writes("a"))
    project.run(request="Add a")
    number = project.json("pr", "last")["pull_request"]["number"]
    project.json("resume", "last", "Add b")
    forge.merge(number)

    run = team.sync(exits=1)

    assert "was merged without the run's last commit" in run["said"] and not run["merged"]
    team.foundry("clean", exits=0)
    assert Path(run["worktree"], "b").exists()


@on_both
def test_a_merge_with_a_colleagues_commit_on_top_counts(team, forge):
    number = team.open()
    team.push(team.pull["branch"], {"c": "c"})
    team.pulls()
    forge.merge(number)

    assert team.sync()["merged"]


def test_a_comment_is_posted_once_whether_an_outage_comes_before_it_or_after(team, forge):
    number = team.open(writes("b"))
    forge.comment(number, "owner", "Add b")

    for hook in ("before", "after"):
        setattr(forge, hook, refusing(Refusal(502, "Server Error"), only="issues/create-comment"))
        assert "is failing" in team.sync(exits=1)["publish_detail"]
    team.sync()

    assert (len(team.reports(number)), len(team.prompts)) == (1, 2)


@on_both
def test_following_mends_what_comes_and_ends_with_the_merge(team, forge, project):
    team.configure('[forge]\npoll = "1s"')
    number = team.open(Turn(write("a", "Both\n"), envelope(), when=CONFLICT), writes("b", when="E501"))
    forge.status(team.pull["head"], "lint", "failure", "E501")
    if forge.kind == "github":
        forge.before = refusing(Refusal(503, "Service Unavailable"), only="push")
    following = project.start("pr", "last", "--follow")
    wait_until(lambda: team.reports(number), every=0.2)
    team.push("main", {"a": "Theirs\n"})
    wait_until(lambda: len(team.reports(number)) == 2, every=0.2)
    team.pulls()
    forge.merge(number)

    outcome, progress = following.communicate()
    assert "(merged)" in outcome and following.returncode == 0
    assert progress.startswith("Following 1 pull request until")
    assert (team.files("main"), project.history.summary().merged) == ({"a", "b"}, True)


def always_red(forge):
    def fail(operation):
        if operation == "pulls/get":
            forge.status(forge.pulls()[0]["head"], "lint", "failure", "E501")

    forge.before = fail


def test_following_stops_at_its_bound_of_repairs(team, forge):
    team.configure('[forge]\npoll = "1s"\nrepairs = 2')
    team.open(*(writes(name, when="E501") for name in "bcd"))
    always_red(forge)

    for _ in range(2):
        run = team.project.json("pr", "last", "--follow", exits=1)
        assert "has had its 2 repairs" in run["publish_detail"] and len(team.prompts) == 3


def test_following_stops_when_the_budget_is_spent_and_goes_on_with_more(team, forge, project):
    team.configure("budget_tokens = 5000")
    number = team.open(writes("b", usage(input_tokens=3000), when="E501"))
    head = team.pull["head"]
    forge.status(head, "lint", "failure", "E501")

    for _ in range(2):
        done = team.foundry("pr", "last", "--follow")
        assert done.returncode and "budget" in done.stdout + done.stderr
        assert (team.pull["head"], len(team.prompts)) == (head, 2)

    assert team.sync("--budget-tokens", 100_000)["commit"] == team.pull["head"] != head
    assert len(team.reports(number)) == 1


def test_a_rate_limit_holds_back_every_pull_request_that_is_followed(team, forge, project):
    project.script(writes("a"), writes("b"))
    numbers = [project.run("--pr", request=f"Add {name}")["pull_request"]["number"] for name in "ab"]
    for number in numbers:
        forge.merge(number)
    follow = Follower(team.repo.path, os.environ | project.env)
    asked_at, refuse = [], refusing(spent(1800), only="pulls/get")

    def note(operation):
        asked_at.extend([follow.now] * (operation == "pulls/get"))
        refuse(operation)

    forge.before = note

    assert follow() == {}
    assert len(asked_at) == 3 and min(asked_at[1:]) > 1500
    assert all(each.merged for each in project.history.runs())


def test_an_hour_of_following_takes_under_a_tenth_of_the_limit_however_much_changes(team, forge, project):
    team.configure('[forge]\npoll = "1s"')
    team.open()
    forge.before, counted = lambda operation: operation == "pulls/get" and forge.stir(), forge.counted

    assert Follower(team.repo.path, os.environ | project.env)() is None
    assert 400 < forge.counted - counted < 500 and len(team.prompts) == 1
