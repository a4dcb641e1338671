"""A crash goes to the parent, with its traceback. A child is rebuilt once, and then fails the run."""

import threading
from pathlib import Path

import pytest

from foundry import Foundry, FoundryError
from foundry.actors.droid_actor import DroidActor
from foundry.actors.messages import Recorded, Report
from foundry.actors.phase_actor import PhaseActor
from foundry.actors.run_actor import RunActor
from foundry.actors.supervisor import Supervisor
from foundry.events.run import ActorCrashed, ProcessEnded, ProcessStarted, QuestionAsked
from foundry.events.session import ToolFinished, ToolStarted, UsageReported
from foundry.rules.news import Reply
from foundry.testing import Turn, ask, envelope, hang, read, say, sneak, write
from tests.support.stopping import Hold, crash, running, start_held, still_running


@pytest.fixture
def foundry(project, monkeypatch):
    monkeypatch.setenv("FOUNDRY_SCRIPT", project.env["FOUNDRY_SCRIPT"])
    project.pipeline('name = "build"\nagent = "builder"')
    project.script(
        Turn(write("a.txt", "a\n"), read("a.txt"), say("No envelope")),
        Turn(envelope(summary="done"), repeat=True),
    )
    threads = set(threading.enumerate())
    yield Foundry(project.repo.path)
    assert still_running(project) == []
    assert {t for t in threading.enumerate() if not t.name.startswith("Trio thread")} <= threads


def break_on(patch, actor, when, times=1, after=False):
    """`actor` raises at the first message that `when` picks and at those after it, `times` in all."""
    working, left = actor.handle, [times]

    def handle(self, message):
        strikes = left[0] and (left[0] < times or when(message))
        if after or not strikes:
            working(self, message)
        if strikes:
            left[0] -= 1
            raise ZeroDivisionError("on purpose")

    patch.setattr(actor, "handle", handle)


def nth(number):
    seen = []
    return lambda message: seen.append(message) or len(seen) == number


def carrying(kind):
    return lambda message: (
        isinstance(message, Recorded) and any(isinstance(each, kind) for each in message.news)
    )


def course_of(project, summary):
    """What happened, less what differs between any two runs."""
    steps = (
        "PhaseStarted",
        "SessionOpened",
        "PromptSent",
        "RequestDecided",
        "WritesChecked",
        "PhaseFinished",
    )
    kinds = (type(event).__name__ for event in project.events(run=summary.id))
    return summary.status, summary.usage, summary.files, [kind for kind in kinds if kind in steps]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("after", [False, True], ids=["before it has proposed", "after"])
@pytest.mark.parametrize("actor", [PhaseActor, DroidActor])
def test_a_child_that_crashes_at_any_message_is_rebuilt_and_the_run_ends_as_it_would_have(
    foundry, project, monkeypatch, actor, after
):
    usual = course_of(project, foundry.prepare("Add a file", pipeline="test").run())
    for number in range(1, 11):
        with monkeypatch.context() as patch:
            break_on(patch, actor, nth(number), after=after)
            run = foundry.prepare("Add a file", pipeline="test").run()

        assert course_of(project, run) == usual
        [crashed] = project.events(ActorCrashed)
        assert crashed.name == ("phase:build" if actor is PhaseActor else "droid:builder")
        assert "ZeroDivisionError: on purpose" in Path(crashed.traceback).read_text().splitlines()[-1]
        assert any(crashed.traceback in warning for warning in run.warnings)


def test_a_session_that_is_rebuilt_still_takes_the_answer_that_it_waits_for(foundry, project, monkeypatch):
    project.script(Turn(ask("Colour?", ["red", "blue"]), envelope()))
    break_on(monkeypatch, DroidActor, carrying(QuestionAsked), after=True)
    job = foundry.prepare("Ask", pipeline="test").start()
    project.wait_for(ActorCrashed)

    foundry.answer(job.id, approve=True, text="blue")

    assert job.wait().status == "accepted"
    assert [each.text for each in project.transcript.answers()] == ["blue"]


@pytest.mark.parametrize(
    ("actor", "when", "times"),
    [
        *((PhaseActor, carrying(kind), times) for kind in (UsageReported, Reply) for times in (2, 1000)),
        *((DroidActor, carrying(ToolStarted), times) for times in (2, 1000)),
        (RunActor, lambda message: isinstance(message, Report), 1),
    ],
)
def test_a_crash_that_comes_again_fails_the_run_and_a_resume_finishes_it(
    foundry, project, monkeypatch, actor, when, times
):
    with monkeypatch.context() as patch:
        break_on(patch, actor, when, times)
        run = foundry.prepare("Add a file", pipeline="test").run()

    assert (run.status, run.phases[0].status) == ("failed", "fail")
    assert "ZeroDivisionError: on purpose" in run.outcome_detail
    assert "in handle" in Path(run.outcome_detail.rpartition("The traceback is in ")[2]).read_text()
    assert len(project.events(ProcessStarted)) == len(project.events(ProcessEnded)) == 1

    assert foundry.prepare_resume(run.id).run().status == "accepted"
    assert project.repo.git("show", f"{run.branch}:a.txt") == "a"


def test_a_member_s_write_that_is_undone_only_in_a_resume_is_never_taken_for_the_work(
    foundry, project, monkeypatch
):
    hold = Hold(project)
    project.configure(f"commands.lint = '{hold.command}; grep -q Sample README.md'")
    project.pipeline(
        'name = "lint"\ncommand = "lint"\ngroup = "checks"',
        'name = "review"\nagent = "reviewer"\ngroup = "checks"',
    )
    project.script(
        Turn(envelope(approved=True), when="undone", repeat=True),
        Turn(sneak("echo x > README.md"), hang(), envelope(approved=True)),
    )
    with monkeypatch.context() as patch:
        break_on(patch, DroidActor, carrying(ToolFinished), 1000)
        run = foundry.prepare("Review", pipeline="test").run()
    hold.release()

    run = foundry.prepare_resume(run.id).run()

    assert (run.status, run.diffstat.files) == ("accepted", 0), run.outcome_detail


def test_a_fork_does_not_commit_a_member_s_write_that_its_parent_undid_in_a_resume(
    foundry, project, monkeypatch
):
    project.pipeline('name = "review"\nagent = "reviewer"\ngroup = "checks"', running("true", "after"))
    project.script(
        Turn(envelope(approved=True), when="undone", repeat=True),
        Turn(sneak("echo x > README.md"), hang(), envelope(approved=True)),
    )
    with monkeypatch.context() as patch:
        break_on(patch, DroidActor, carrying(ToolFinished), 1000)
        run = foundry.prepare("Review", pipeline="test").run()
    assert foundry.prepare_resume(run.id).run().files == ()

    fork = foundry.prepare_fork(run.id, "after").run()

    assert (fork.status, fork.files) == ("accepted", ())


@pytest.mark.parametrize("actor", [RunActor, Supervisor])
def test_when_nothing_can_be_recorded_processes_end_and_the_lock_is_freed(
    foundry, project, monkeypatch, actor
):
    with monkeypatch.context() as patch:
        break_on(patch, actor, lambda _: bool(foundry.count() and project.events(ToolStarted)), 1000)
        with pytest.raises(FoundryError, match="ZeroDivisionError: on purpose") as raised:
            foundry.prepare("Add a file", pipeline="test").run()

    assert "in handle" in Path(str(raised.value).rpartition("The traceback is in ")[2]).read_text()
    assert project.events(ProcessStarted) and still_running(project) == []
    assert foundry.summary().status == "failed"
    assert foundry.prepare_resume("last").run().status == "accepted"


def test_a_swept_run_whose_actor_keeps_crashing_holds_up_no_other(foundry, project, monkeypatch):
    owner, _ = start_held(project)
    crash(project, owner)
    swept = foundry.find("last")
    project.pipeline(running("true"))
    working = RunActor.handle

    def handle(self, message):
        if self.name == swept and isinstance(message, Report):
            raise ZeroDivisionError("on purpose")
        working(self, message)

    with monkeypatch.context() as patch:
        patch.setattr(RunActor, "handle", handle)
        assert foundry.prepare("Go on", pipeline="test").run().status == "accepted"

    assert project.events(ActorCrashed, swept) and foundry.summary(swept).status == "failed"
