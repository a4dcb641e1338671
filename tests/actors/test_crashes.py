"""A pykka actor dies silently. Foundry's never do: the run fails, says why, and can be resumed."""

import threading

import pytest

from foundry import Foundry, FoundryError
from foundry.actors.droid_actor import DroidActor
from foundry.actors.phase_actor import PhaseActor
from foundry.actors.run_actor import RunActor
from foundry.actors.supervisor import Supervisor
from foundry.events.run import ProcessStarted
from foundry.system.process import pids
from foundry.testing import Turn, envelope, write


@pytest.fixture
def foundry(project, monkeypatch):
    monkeypatch.setenv("FOUNDRY_SCRIPT", project.env["FOUNDRY_SCRIPT"])
    project.pipeline('name = "build"\nagent = "builder"')
    project.script(Turn(write("a.txt", "a\n"), envelope(summary="done")))
    return Foundry(project.repo.path)


def break_mid_turn(patch, actor, times):
    """`actor` raises once its run's agent has had a prompt."""
    working, left = actor.next_step, [times]

    def next_step(self, run):
        if run.turn and run.turn.sent and left[0]:
            left[0] -= 1
            raise ZeroDivisionError("on purpose")
        return working(self, run)

    patch.setattr(actor, "next_step", next_step)


def survivors(project):
    return [p.pid for p in project.events(ProcessStarted) if pids.identity(p.pid) == p.identity]


@pytest.mark.parametrize("times", [1, 1000])
@pytest.mark.parametrize("actor", [RunActor, PhaseActor, DroidActor])
def test_a_crash_fails_the_run_and_a_resume_finishes_it(foundry, project, monkeypatch, actor, times):
    threads = set(threading.enumerate())
    with monkeypatch.context() as patch:
        break_mid_turn(patch, actor, times)
        run = foundry.prepare("Add a file", pipeline="test").run()

    assert run.status == "failed"
    assert "ZeroDivisionError: on purpose" in run.outcome_detail
    assert run.phases[0].status == "fail"
    assert survivors(project) == []
    assert {t for t in threading.enumerate() if not t.name.startswith("Trio thread")} <= threads

    assert foundry.prepare_resume(run.id).run().status == "accepted"
    assert project.repo.git("show", f"{run.branch}:a.txt") == "a"


def test_when_the_supervisor_crashes_processes_end_and_the_lock_is_freed(foundry, project, monkeypatch):
    with monkeypatch.context() as patch:
        working = Supervisor._advance

        def advance(self, ward):
            if ward.journal.state.processes:
                raise ZeroDivisionError("on purpose")
            working(self, ward)

        patch.setattr(Supervisor, "_advance", advance)
        with pytest.raises(FoundryError, match="ZeroDivisionError: on purpose"):
            foundry.prepare("Add a file", pipeline="test").run()

    assert project.events(ProcessStarted) and survivors(project) == []
    assert foundry.summary().status == "failed"
    assert foundry.prepare_resume("last").run().status == "accepted"
