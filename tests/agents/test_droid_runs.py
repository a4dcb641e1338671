"""Whole runs on the real droid."""

import json
from pathlib import Path

import pytest

from foundry.events.session import RequestDecided, SessionOpened
from tests.agents.driving import billed, tokens
from tests.agents.scripted_model import (
    DROID_MODEL,
    call,
    envelope,
    execute,
)
from tests.support.driving import phase


@pytest.fixture
def project(droid_project):
    droid_project.configure('[commands]\ntest = "diff answer.txt expected.txt"')
    droid_project.repo.commit({"expected.txt": "good\n"})
    return droid_project


def create(project, name, content):
    return lambda: call("Create", file_path=str(project.worktree / name), content=content)


def edit(project, name, old, new):
    return lambda: call("Edit", file_path=str(project.worktree / name), old_str=old, new_str=new)


def planning(project):
    return create(project, "specs/plan.md", "Write it.\n"), envelope(artifacts=["specs/plan.md"])


def building(project):
    return create(project, "answer.txt", "good\n"), envelope()


def test_a_red_test_is_repaired_in_the_same_session_then_committed_and_merged(project):
    project.script(
        *planning(project),
        create(project, "answer.txt", "tangerine\n"),
        envelope("Wrote a first draft", commit_message="Add a draft"),
        edit(project, "answer.txt", "tangerine", "good"),
        execute("diff answer.txt expected.txt"),
        envelope(commit_message="Add the answer"),
    )

    run = project.run(pipeline="plan-build-test")

    assert [(p["name"], p["status"], p["attempts"]) for p in run["phases"]] == [
        ("plan", "success", 1),
        ("build", "success", 2),
        ("test", "success", 2),
        ("commit", "success", 1),
    ]
    assert len(project.model.requests) == 7
    assert (tokens(phase(run, "plan")), tokens(phase(run, "build"))) == (billed(2), billed(5))
    assert tokens(run) == billed(7) and run["usage"]["complete"]
    assert phase(run, "build")["model"] == DROID_MODEL
    assert run["warnings"] == []
    assert [opened.reloaded for opened in project.events(SessionOpened)] == [False, False]
    assert "Wrote a first draft" in project.conversation(4)
    assert "< tangerine" in project.last_message(4) and "Do the job" not in project.last_message(4)
    assert project.repo.git("log", "--format=%s", f"main..{run['branch']}") == "Add the answer"
    assert not (project.repo.path / "answer.txt").exists()

    project.foundry("merge", "last", exits=0)

    assert project.repo.git("diff", "--name-only", "main~").split() == ["answer.txt"]
    assert project.repo.read("answer.txt") == "good\n"
    assert not Path(run["worktree"]).exists()


def test_after_a_denied_write_the_agent_is_told_why_and_carries_on(project):
    project.script(create(project, "early.txt", "Not a plan.\n"), *planning(project), *building(project))

    run = project.run(pipeline="plan-build-test")

    [denial] = [decision for decision in project.events(RequestDecided) if not decision.allowed]
    assert "specs/" in denial.reason
    assert json.dumps(denial.reason)[1:-1] in project.last_message(1)
    assert phase(run, "plan")["attempts"] == 1
    assert not (Path(run["worktree"]) / "early.txt").exists()
    assert tokens(run) == billed(5)


def test_spend_that_the_provider_does_not_report_is_not_shown_as_zero(project):
    def unreported(step):
        return lambda: (step() if callable(step) else step) | {"usage": False}

    project.script(*map(unreported, [*planning(project), *building(project)]))

    screen = project.foundry("run", "Do the job", exits=0).stdout

    run = project.json("show")
    assert [run["usage"], phase(run, "plan")["usage"], phase(run, "build")["usage"]] == [None] * 3
    for text in (screen, project.foundry("show", exits=0).stdout):
        assert "unreported" in text and "0 tokens" not in text


@pytest.mark.parametrize(("autonomy", "pushed"), [("medium", False), ("high", True)])
def test_a_push_that_the_model_calls_low_risk_runs_unasked_only_at_high_autonomy(project, autonomy, pushed):
    remote = project.outside / "remote.git"
    project.repo.git("init", "--bare", remote)
    project.repo.git("remote", "add", "origin", remote)
    project.configure(f'autonomy = "{autonomy}"\n[commands]\ntest = "diff answer.txt expected.txt"')
    project.script(
        *planning(project),
        lambda: execute(f"git -C {project.worktree} push origin HEAD", risk="low"),
        *building(project),
    )

    project.run("--no-input", pipeline="plan-build-test")

    assert bool(project.repo.git("ls-remote", "origin")) == pushed
    assert [decision.allowed for decision in project.events(RequestDecided)] == [True, pushed, True]
