"""What every real harness must do, through the installed `foundry` command."""

import shlex
from pathlib import Path

import pytest

from foundry.events.session import RequestDecided, SessionOpened, ToolFinished, ToolStarted
from tests.agents.driving import billed, tokens
from tests.agents.harnesses import MODELS
from tests.agents.scripted_model import (
    call,
    envelope,
    refuse,
    say,
    shell,
    turn_down,
    write,
)
from tests.support.driving import phase
from tests.support.leftovers import Leftovers
from tests.support.stopping import BUILD, RUN, assert_ended, crash, still_running

# OpenCode reports only the last model call of each turn.
UNDERCOUNTS = {"opencode"}


def create(project, name, content):
    return lambda: write(project.worktree / name, content)


def add_remote(project):
    remote = project.outside / "remote.git"
    project.repo.git("init", "--bare", remote)
    project.repo.git("remote", "add", "origin", remote)


def test_writes_commands_and_corrections_share_one_session_and_are_billed(project, harness):
    project.pipeline(BUILD, 'name = "test"\nrun = "diff answer.txt copy.txt"\nfeedback_to = "build"')
    project.script(
        create(project, "answer.txt", "tangerine\n"),
        shell("tr a-z A-Z < answer.txt"),
        say("A reply without an envelope."),
        envelope("Wrote a first draft"),
        # Like a formatter or a test run: nothing in the command line says that it writes.
        shell("sort -o copy.txt answer.txt"),
        envelope(),
    )

    run = project.run("--no-input")

    assert project.repo.git("show", f"{run['branch']}:copy.txt") == "tangerine"
    assert len(project.model.requests) == 6
    assert "TANGERINE" in project.conversation(2)
    assert "Wrote a first draft" in project.conversation(4) and "No such file" in project.conversation(4)
    assert len(project.events(SessionOpened)) == 1
    assert len(project.events(ToolStarted)) == 3
    assert [span.ok for span in project.events(ToolFinished)] == [True] * 3
    assert run["warnings"] == []
    assert project.repo.git("diff", "--name-only", "main", run["branch"]).split() == [
        "answer.txt",
        "copy.txt",
    ]

    [called] = {request["model"] for request in project.model.requests}
    assert MODELS[harness].rpartition("/")[2] in called or (harness, called) == ("droid", "scripted")
    assert phase(run, "build")["model"] in (MODELS[harness], called)
    if harness in UNDERCOUNTS:
        assert (tokens(run), run["usage"]["complete"]) == (billed(3), False)
    else:
        assert (tokens(run), run["usage"]["complete"]) == (billed(6), True)


def test_a_denied_write_and_a_push_inside_a_compound_command_do_not_happen_and_the_agent_goes_on(project):
    add_remote(project)
    project.configure('protected = ["locked.txt"]\nenvelope_retries = 0')
    project.script(
        create(project, "locked.txt", "no\n"),
        shell("git status --short && git push origin HEAD"),
        create(project, "answer.txt", "yes\n"),
        envelope(),
    )

    run = project.run("--no-input")

    assert project.repo.git("ls-remote", "origin") == ""
    assert project.repo.git("diff", "--name-only", "main", run["branch"]) == "answer.txt"
    assert not (Path(run["worktree"]) / "locked.txt").exists()
    assert (phase(run, "build")["attempts"], len(project.model.requests)) == (1, 4)
    denials = [decision.reason for decision in project.events(RequestDecided) if not decision.allowed]
    assert "locked.txt" in denials[0]
    assert "push" in denials[-1]


@pytest.mark.parametrize("harness", ["codex"])
def test_unconfined_a_command_that_codex_runs_unasked_can_neither_write_nor_push(project):
    project.configure('sandbox = "off"')
    add_remote(project)
    project.script(call("exec_command", cmd="touch a.txt; git push origin HEAD; cat README.md"), envelope())

    run = project.run("--no-input")

    assert "# Sample" in project.last_message(1) and "Read-only file system" in project.last_message(1)
    assert project.events(RequestDecided) == []
    assert project.repo.git("ls-remote", "origin") == ""
    assert not (Path(run["worktree"]) / "a.txt").exists()


def test_a_wrong_key_fails_the_run_after_one_attempt_in_the_providers_words(project, harness):
    project.script(*[turn_down("auth")] * 50)

    run = project.run(status="failed")

    # Codex puts its own in their place.
    assert ("Authentication required" if harness == "codex" else "API key") in run["outcome_detail"]
    assert (phase(run, "build")["status"], phase(run, "build")["attempts"]) == ("fail", 1)
    assert run["cause"] == "auth"
    assert len(project.model.requests) == 1
    assert run["usage"] is None
    assert_ended(project, "failed")


@pytest.mark.parametrize("how", ["kill", "crash"])
def test_a_stop_leaves_no_process_and_resume_keeps_the_conversation(project, harness, how):
    project.configure('autonomy = "high"\nprotected = ["locked.txt"]')
    with Leftovers(project.outside / "leftovers") as leftovers:
        project.script(create(project, "a.txt", "a\n"), say("tangerine"))
        project.script(shell(shlex.join(leftovers.command())), *[refuse(401)] * 5)
        owner = project.start(*RUN)
        leftovers.wait_until_started()

        project.foundry("kill", "last", exits=0) if how == "kill" else crash(project, owner)

        assert leftovers.survivors() == set() and still_running(project) == []
    assert project.json("show")["status"] == {"kill": "killed", "crash": "failed"}[how]
    project.model.script[:] = [create(project, "locked.txt", "no\n"), envelope()]

    run = project.json("resume", "last")

    assert_ended(project, "accepted")
    assert project.events(SessionOpened)[-1].reloaded and "tangerine" in project.conversation(-1)
    assert not project.events(RequestDecided)[-1].allowed, "the reloaded agent must still ask"
    assert len({request["model"] for request in project.model.requests}) == 1
    assert run["warnings"] == []
    # Only droid reports within a turn. Even its total is incomplete, as the stop may have cut a call off.
    calls = {"droid": 5, "opencode": 3}.get(harness, 4)
    assert (tokens(run), run["usage"]["complete"]) == (billed(calls), False)


@pytest.mark.parametrize("harness", ["claude"])
def test_one_harness_builds_and_repairs_what_another_reviews(project):
    project.agent(
        "critic",
        f'envelope = "review"\nwrites = []\nprompt = "{{{{ diff }}}}"\n'
        f'harness = "codex"\nmodel = "{MODELS["codex"]}"',
    )
    project.pipeline(BUILD, 'name = "review"\nagent = "critic"\nfeedback_to = "build"')
    project.script(
        create(project, "answer.txt", "tangerine\n"),
        envelope(),
        envelope(approved=False, blocking=["Add a kumquat"]),
        create(project, "more.txt", "kumquat\n"),
        envelope(),
        envelope(approved=True),
    )

    run = project.run()

    by_reviewer = [request["model"] == MODELS["codex"] for request in project.model.requests]
    assert by_reviewer == [False, False, True, False, False, True]
    assert "+tangerine" in project.conversation(2) and "Add a kumquat" in project.conversation(3)
    assert (tokens(phase(run, "build")), tokens(phase(run, "review"))) == (billed(4), billed(2))
    assert project.repo.git("show", f"{run['branch']}:more.txt") == "kumquat"
