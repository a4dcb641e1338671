"""A stopped run goes on from where it was."""

import shutil
from pathlib import Path

import pytest

from foundry.events import proof
from foundry.events.run import RunResumed
from foundry.events.session import SessionOpened, ToolStarted
from foundry.testing import Turn, envelope, provider_error, sneak, write
from tests.support.stopping import BUILD, RUN, Hold, assert_ended, crash, running, start_held


@pytest.mark.parametrize("how", ["kill", "crash"])
def test_resume_repeats_no_phase_reloads_the_session_and_counts_every_token(project, how):
    hold, count = Hold(project), project.outside / "count"
    project.pipeline(running(f"echo once >> {count}") + "\nrecheck = false", BUILD)
    project.script(Turn(write("a.txt", "a"), sneak(hold.command), envelope()))
    owner = project.start(*RUN)
    hold.wait()
    project.wait_for(ToolStarted, where=lambda tool: "reached" in tool.input)
    project.foundry("kill", "last", exits=0) if how == "kill" else crash(project, owner)
    hold.release()

    run = project.json("resume", "last")

    assert count.read_text() == "once\n"
    first, second = project.events(SessionOpened)
    assert second.reloaded and second.session_id == first.session_id
    # Two calls before the stop, and three when the turn is played again.
    assert (run["usage"]["input_tokens"], run["usage"]["output_tokens"]) == (500, 35)
    assert_ended(project, "accepted")


def test_resume_gets_past_a_crash_that_left_the_worktree_s_git_link_half_written(project):
    hold = Hold(project)
    project.pipeline(BUILD)
    project.script(Turn(write("a.txt", "a"), sneak(hold.command), envelope()))
    owner = project.start(*RUN)
    hold.wait()
    crash(project, owner)
    Path(project.history.summary().worktree, ".git").write_bytes(b"")
    hold.release()

    run = project.json("resume", "last")

    assert project.repo.git("show", f"{run['branch']}:a.txt") == "a"


def test_resume_gets_past_a_failed_setup_a_provider_error_and_a_deleted_worktree(project):
    ready = project.outside / "ready"
    project.configure(f'setup = "test -e {ready} && touch installed"')
    project.pipeline(running("echo early > early.txt"), BUILD, running("test -e installed", "check"))
    project.script(Turn(provider_error()))
    assert "setup failed" in project.run(status="failed")["outcome_detail"]
    ready.touch()
    failed = project.json("resume", "last", exits=3)
    assert "401" in failed["outcome_detail"]
    shutil.rmtree(failed["worktree"])
    project.script(Turn(write("a.txt", "a"), envelope()))

    run = project.json("resume", "last")

    files = project.repo.git("ls-tree", "--name-only", run["branch"]).split()
    assert files == ["README.md", "a.txt", "early.txt"]


@pytest.mark.parametrize(("edit", "exits"), [("good too", 0), ("bad", 1)])
@pytest.mark.parametrize("stopped_in", ["command", "agent"])
def test_hand_edits_are_checked_before_they_are_committed(project, edit, exits, stopped_in):
    hold = Hold(project)
    project.repo.commit({"a.txt": "good enough\n"})
    project.configure('[commands]\ntest = "grep good a.txt"')
    project.agent("idler", 'envelope = "generic"')
    waits = {
        "command": f"{running(hold.command)}\nrecheck = false",
        "agent": 'name = "idle"\nagent = "idler"',
    }
    make = f"{running('echo good > a.txt', 'make')}\nrecheck = false"
    project.pipeline(make, 'name = "test"\ncommand = "test"', waits[stopped_in])
    project.script(Turn(sneak(hold.command), envelope()))
    owner = project.start(*RUN)
    hold.wait()
    crash(project, owner)
    Path(project.history.summary().worktree, "a.txt").write_text(edit)
    hold.release()

    run = project.json("resume", "last", exits=exits)

    assert [(e.phase, e.name) for e in project.events(proof.TestsJudged)] == [
        ("test", "test"),
        (None, "test"),
    ]
    assert project.repo.git("rev-list", "--count", f"main..{run['branch']}") == str(1 - exits)


def test_a_live_run_is_refused(project):
    owner, hold = start_held(project)
    assert "is live" in project.foundry("resume", "last", exits=2).stderr
    assert "is live" in project.foundry("resume", "last", "--detach", exits=2).stderr
    hold.release()
    assert owner.wait() == 0
    assert project.events(RunResumed) == []


def test_a_discarded_run_is_refused(project):
    project.pipeline(running("false"))
    project.configure('setup = "false"')
    project.run(status="failed")
    project.foundry("discard", "last", exits=0)
    assert "was discarded" in project.foundry("resume", "last", exits=2).stderr


def test_of_two_resumes_at_once_one_drives_the_run(project):
    owner, hold = start_held(project)
    crash(project, owner)
    hold.release()

    both = [project.start("resume", "last") for _ in range(2)]

    assert sorted(process.wait() for process in both) == [0, 2]
    assert len(project.events(RunResumed)) == 1


def test_what_an_interrupted_step_wrote_repeats_no_earlier_run_phase(project):
    hold, tally = Hold(project), project.outside / "tally"
    project.pipeline(running(f"echo once >> {tally}", "first"), running(f"touch half.txt; {hold.command}"))
    owner = project.start(*RUN)
    hold.wait()
    crash(project, owner)
    hold.release()

    project.foundry("resume", "last", exits=0)

    assert tally.read_text() == "once\n"
