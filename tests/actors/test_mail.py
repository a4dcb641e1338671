"""Mailboxes carry encoded messages, and nothing that is told can raise or go stale."""

import queue

import pytest

from foundry.actors.base import RuleFollower
from foundry.actors.crew import Crew
from foundry.actors.journal import Journal
from foundry.actors.messages import StepDone, Wake, decode_for_host
from foundry.errors import LogError
from foundry.events.log import Log
from foundry.events.run import RunStarted, Warned
from foundry.events.session import UsageReported
from foundry.events.spec import Base, Place, Plan, RunSpec
from foundry.events.values import Usage
from foundry.rules.steps import SettleCommand

SPEC = RunSpec("run_1", "request", Plan("p", ()), Place("/c", "/w", "b", Base("main", "0" * 40, "main")))


class Insistent(RuleFollower):
    def next_step(self, run):
        return SettleCommand()

    def pass_on(self, wait):
        raise AssertionError


@pytest.fixture
def log(tmp_path):
    with Log(tmp_path / "log") as log:
        yield log


@pytest.fixture
def journal(log):
    journal = Journal(log, "run_1")
    journal.record("supervisor", [RunStarted(SPEC)])
    return journal


def test_an_actor_has_one_step_out_and_drops_a_stale_result(log, journal):
    to_host = queue.Queue()
    crew = Crew(to_host.put)
    crew.hire(Insistent, "here", journal, "run")
    try:
        crew.tell("here", Wake("run_1"))
        crew.tell("here", Wake("run_1"))
        step = decode_for_host(to_host.get(timeout=60)).step_id
        crew.tell("here", StepDone(step + 100, (Warned("stale"),)))
        crew.tell("here", StepDone(step, (Warned("fresh"),)))
        crew.tell("here", StepDone(step, (Warned("repeated"),)))
    finally:
        crew.stop()

    assert [record.event for record in log.read("run_1", after=1)] == [Warned("fresh")]
    assert to_host.qsize() == 1


def test_after_the_crew_has_stopped_nobody_is_told_or_hired(journal):
    sent = []
    crew = Crew(sent.append)
    crew.hire(Insistent, "here", journal, "run")
    crew.stop()

    crew.hire(Insistent, "here", journal, "run")
    crew.tell("here", Wake("run_1"))
    crew.stop()

    assert sent == []


def test_an_event_that_could_not_be_read_back_is_never_stored(log, journal):
    before = journal.state

    with pytest.raises(Exception, match="Expected `int`"):
        journal.record("run", [Warned("fine"), UsageReported(Usage(input_tokens=None))])

    assert journal.state is before
    assert len(log.read("run_1")) == 1


def test_a_second_writer_is_refused(log, journal):
    rival = Journal(log, "run_1")
    journal.record("run", [Warned("first")])

    with pytest.raises(LogError, match="two processes are driving one run"):
        rival.record("run", [Warned("second")])
