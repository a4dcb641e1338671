"""What is pushed, where to, and what is refused."""

import pytest

from foundry.testing import Turn, envelope, write
from tests.e2e.test_rivals import contest, halves
from tests.forge.github import Refusal, refusing, spent
from tests.forge.team import on_both, writes
from tests.support.tasks import PIPELINE, add, feature, settle, source
from tests.support.waiting import wait_until


@on_both
def test_an_unproven_run_is_a_draft_until_it_is_proven_and_a_persons_text_stays(team, forge, project):
    project.script(
        Turn(*feature("new"), envelope(summary="Tested"), when="Test it"),
        Turn(write("new.py", source("new")), envelope(summary="Guessed", untested="No time")),
    )
    add(project, "new", "--pr", status="unproven")
    pull = team.pull
    assert pull["draft"] and "**Unproven.**" in pull["body"]
    # A browser sends its line ends so.
    forge.edit(pull["number"], "owner", body=f"Above\n\n{pull['body']}\n\nBelow".replace("\n", "\r\n"))

    run = project.json("resume", "last", "Test it")

    pull = team.pull
    assert (pull["draft"], pull["head"], pull["title"].startswith("WIP")) == (False, run["commit"], False)
    assert pull["body"].startswith("Above") and pull["body"].endswith("Below")
    assert "**Accepted.**" in pull["body"] and "Guessed" not in pull["body"]


def test_publishing_again_writes_nothing_and_a_persons_text_outlives_a_lost_mark(team, forge):
    number = team.open()
    forge.operations.clear()
    forge.before = refusing(AssertionError("It pushed"), only="push")
    team.foundry("pr", "last", exits=0)
    assert not {"pulls/create", "pulls/update"} & {*forge.operations}

    forge.edit(number, "owner", body=team.pull["body"].replace("<!-- foundry: end -->", "Mine"))
    for _ in range(2):
        team.foundry("pr", "last", exits=0)

    assert "Mine" in team.pull["body"] and team.pull["body"].count("<!-- foundry: end -->") == 1


@on_both
def test_a_protected_branch_is_named_and_the_work_stays_accepted(team, forge, project):
    forge.protect("foundry/*")
    project.script(writes("a"))

    run = project.json("run", "Add a", "-p", "test", "--pr", exits=3)

    assert (run["status"], run["pull_request"], team.pulls()) == ("accepted", None, [])
    assert "Have the forge allow pushes to it" in run["publish_detail"]


@on_both
@pytest.mark.parametrize("tracked", ["origin", "upstream"])
def test_the_branch_goes_to_a_fork_and_the_pull_request_to_its_parent(team, forge, project, tracked):
    fork, project.env[forge.variable] = forge.fork("stranger"), forge.tokens["stranger"]
    team.repo.git("remote", "rename", "origin", "upstream")
    team.repo.git("remote", "add", "origin", f"{forge.url}/{fork}.git")
    team.repo.git("config", "branch.main.remote", tracked)
    team.repo.git("config", "branch.main.merge", "refs/heads/main")

    number = team.open()

    pull = team.pull
    assert pull["source"] == fork and pull["branch"] not in team.refs()
    assert team.refs(fork)[pull["branch"]] == pull["head"]
    if tracked == "origin":
        forge.comment(number, "owner", "Why?")
        # Only GitHub keeps from a reader who may write.
        project.script(Turn(envelope(summary="Because")))
        said = team.sync()["said"]
        assert ("the token may not ask" in said, len(team.prompts)) == (
            (True, 1) if forge.kind == "github" else (False, 2)
        )
        forge.merge(number)
        assert team.sync()["merged"]


def test_a_token_that_may_not_push_is_pointed_to_a_fork(team, forge, project):
    project.env[forge.variable] = forge.tokens["stranger"]
    project.script(writes("a"))

    run = project.json("run", "Add a", "-p", "test", "--pr", exits=3)

    assert "remote.pushDefault" in run["publish_detail"]


def test_unpushed_commits_of_the_base_are_not_published(team, project):
    team.repo.commit({"private": "Not yet"})
    project.script(writes("a"))

    assert "1 commit that origin/main lacks" in team.foundry("run", "Add a", "--pr", exits=2).stderr
    assert project.history.count() == 0
    project.run(request="Add a")
    assert "git push origin main:main" in team.foundry("pr", "last", exits=2).stderr
    assert set(team.refs()) == {"HEAD", "main"}

    team.repo.git("push", "--quiet", team.signed_in(), "main")
    assert project.json("pr", "last")["commit"] == team.pull["head"]


def test_rejected_work_is_not_published(team, project):
    project.script(writes("a", write("broken", "")))

    project.run("--pr", request="Add a", status="rejected")

    assert "nothing to publish" in team.foundry("pr", "last", exits=2).stderr
    assert set(team.refs()) == {"HEAD", "main"}


def test_each_run_of_a_chain_gets_a_pull_request_and_they_merge_in_turn(team, forge, project):
    project.script(writes("a"), writes("b"))
    chain = ("queue", "-p", "test", "--chain", "--pr", "-m", "Add a", "-m", "Add b")
    runs = team.foundry(*chain, exits=0).stdout.split()
    wait_until(lambda: all(project.history.summary(run).pull_request for run in runs), 120, every=0.2)
    settle(project, runs, "accepted", "accepted")
    pulls = {each["title"]: each for each in team.pulls()}
    assert team.files(pulls["Add b"]["branch"]) == {"a", "b"} and runs[0] in pulls["Add b"]["body"]

    forge.merge(pulls["Add a"]["number"])
    assert [each["merged"] for each in project.json("pr", "--all", "--sync") if each["id"] == runs[0]] == [
        True
    ]
    forge.merge(pulls["Add b"]["number"])

    assert [(each["id"], each["merged"]) for each in project.json("pr", "--all", "--sync")] == [
        (runs[1], True)
    ]
    assert (team.files("main"), len(team.prompts)) == ({"a", "b"}, 2)


def test_only_the_winner_among_rivals_is_published(team, project, monkeypatch):
    monkeypatch.setattr(
        "tests.e2e.test_rivals.make_library", lambda _, settings: team.configure(settings.strip())
    )
    tries = contest(project, wordy=halves("n / 2", 3, padding=9), short=halves("n / 2", 3))

    winner = project.json("run", "Halve it", *PIPELINE, *tries, "--pr")

    assert (winner["rank"], winner["commit"]) == (1, team.pull["head"])
    assert "Halves" not in team.colleague(team.pull["branch"]).read("half.py")


@on_both
def test_an_expired_token_is_named(team, forge, project):
    project.env[forge.variable], revoke = forge.spare_token()
    team.open()
    revoke()

    for command in (("pr", "last"), ("pr", "last", "--follow"), ("run", "Add b", "--pr")):
        done = team.foundry(*command)
        said = " ".join((done.stdout + done.stderr).split())
        assert done.returncode and f"The token from {forge.variable} is wrong, expired or revoked" in said
    assert project.history.count() == 1


def test_outages_and_rate_limits_delay_a_pull_request_and_never_double_it(team, forge, project):
    project.script(writes("a"))
    project.run(request="Add a")
    outage = Refusal(502, "Server Error")

    for hook, operation, fault, complaint in (
        ("before", "push", outage, "502"),
        ("after", "push", outage, "502"),
        ("before", "pulls/create", spent(1800), "rate limit"),
        ("before", "pulls/create", outage, "is failing (502"),
    ):
        setattr(forge, hook, refusing(fault, only=operation))
        said = team.foundry("pr", "last", exits=1).stderr
        assert complaint in said and "token" not in said and forge.pulls() == []
    forge.after = refusing(outage, only="pulls/create")
    run = project.json("pr", "last")

    assert (run["pull_request"]["number"], run["publish_detail"]) == (team.pull["number"], "")
