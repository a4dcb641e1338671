"""However a person says stop, the run ends as killed, and nothing follows."""

import os
import signal
from pathlib import Path

import pytest

from foundry import Foundry
from foundry.api.owners import kill_runs
from foundry.events.phase import PhaseStarted
from foundry.events.run import Merged, ProcessStarted, QuestionAsked, RunEnding, RunFinished
from foundry.events.session import AgentSpoke
from foundry.testing import Turn, envelope, flood, sneak, write
from tests.support.stopping import BUILD, RUN, Hold, assert_ended, crash, running, start_held
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("number", "detail"),
    [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM"), (signal.SIGHUP, "terminal")],
)
def test_a_signal_kills_the_run_even_when_nobody_reads_its_output(project, number, detail):
    reader, writer = os.pipe()
    owner, _ = start_held(project, stdout=writer, start_new_session=True)
    os.close(reader)
    os.close(writer)

    os.killpg(owner.pid, number)

    assert (owner.wait(), owner.stderr.read()) == (130, "")
    assert_ended(project, "killed")
    assert detail in project.history.summary().outcome_detail


def test_a_second_ctrl_c_does_not_cut_the_clean_up_short(project):
    hold = Hold(project)
    project.configure(f'''setup = "trap '' TERM; {hold.command}"''')
    project.pipeline(running("true"))
    owner = project.start(*RUN, start_new_session=True)
    hold.wait()

    os.killpg(owner.pid, signal.SIGINT)
    project.wait_for(RunEnding)
    os.killpg(owner.pid, signal.SIGINT)

    assert owner.wait() == 130
    assert_ended(project, "killed")
    assert project.events(PhaseStarted) == []


def test_a_kill_before_the_run_has_opened_starts_no_process(project):
    project.pipeline(running("true"))
    job = Foundry(project.repo.path).prepare("Do the job", pipeline="test")

    job.kill()

    assert job.run().status == "killed"
    assert project.events(ProcessStarted) == []


def test_a_kill_in_the_last_turn_undoes_forbidden_writes_and_merges_nothing(project):
    hold = Hold(project)
    project.configure('merge = "auto"\nprotected = ["README.md"]')
    project.pipeline(BUILD)
    project.script(Turn(write("a.txt", "a"), sneak(f"echo x > README.md; {hold.command}"), envelope()))
    owner = project.start(*RUN)
    hold.wait()

    assert "is killed" in project.foundry("kill", "last", exits=0).stdout

    assert_ended(project, "killed")
    assert owner.wait() == 130
    worktree = Path(project.history.summary().worktree)
    assert [(worktree / name).read_text() for name in ("README.md", "a.txt")] == ["# Sample\n", "a"]
    assert len(project.transcript.prompts()) == 1 and project.events(Merged) == []


def test_the_sweep_undoes_a_forbidden_write_that_a_crash_left(project):
    hold = Hold(project)
    project.configure('protected = ["README.md"]')
    project.pipeline(BUILD)
    project.script(Turn(sneak(f"echo x > README.md; {hold.command}"), envelope()))
    owner = project.start(*RUN)
    hold.wait()
    crash(project, owner)

    assert "has ended as failed" in project.foundry("kill", "last", exits=0).stdout

    assert Path(project.history.summary().worktree, "README.md").read_text() == "# Sample\n"


def test_kill_all_ends_a_flooding_a_waiting_and_a_suspended_run(project):
    project.script(Turn(flood(10**9), envelope()))
    project.pipeline(BUILD, name="flood")
    project.pipeline('name = "approve"\nask = "Ship it?"', name="ask")
    suspended, _ = start_held(project)
    project.wait_for(ProcessStarted)
    suspended.send_signal(signal.SIGSTOP)
    waiting = project.start("run", "Ask", "-p", "ask")
    project.wait_for(QuestionAsked)
    flooding = project.start("run", "Flood", "-p", "flood")
    project.wait_for(AgentSpoke)

    told = project.foundry("kill", "--all", exits=0)

    assert told.stdout.count("is killed") == 3
    for run in project.history.runs():
        assert_ended(project, "killed", run.id)
        assert not run.pending
    assert [owner.wait() for owner in (suspended, waiting, flooding)] == [130] * 3


def test_a_kill_is_repeated_if_a_new_owner_drops_it(project):
    owner, _ = start_held(project)
    project.wait_for(ProcessStarted)
    run = project.history.find("last")
    with project.history.repository.store.open_log() as log:
        post, lost = log.post, []
        log.post = lambda *message: post(*message) if lost else lost.append(message)

        kill_runs(project.history.repository.store, log, [run])

    assert owner.wait() == 130
    assert len(project.events(RunFinished)) == 1


def test_an_owner_that_is_suspended_while_it_winds_down_is_woken_again(project):
    hold = Hold(project)
    project.pipeline(running(f"trap '' TERM; {hold.command}"))
    owner = project.start(*RUN)
    hold.wait()
    killer = project.start("kill", "last")
    project.wait_for(RunEnding)

    owner.send_signal(signal.SIGSTOP)

    wait_until(lambda: killer.poll() is not None)
    assert (killer.returncode, owner.wait()) == (0, 130)


def test_kill_and_discard_print_the_run_as_json(project):
    start_held(project)

    [killed] = project.json("kill", "--all")
    discarded = project.json("discard", "last")

    assert (killed["status"], killed["worktree_removed"]) == ("killed", False)
    assert (discarded["id"], discarded["worktree_removed"]) == (killed["id"], True)
