"""A crash loses nothing. `make test` takes a sample, and `make test-crashes` takes them all."""

import os
import random
import signal
import time

import pytest

from tests.crashes.scenario import RUN, GroupScenario, Scenario

KINDS = (Scenario, GroupScenario)
EVERY = int(os.environ.get("CRASH_EVERY", 12))
KILLS = int(os.environ.get("CRASH_KILLS", 4))
SEED = int(os.environ.get("CRASH_SEED", 1))


@pytest.fixture
def scenario(kind, project):
    return kind(project)


@pytest.mark.parametrize("kind", KINDS)
def test_the_scenario_without_a_crash(scenario):
    scenario.attend(scenario.start(*RUN))

    scenario.check_result()
    assert len(scenario.project.events()) in scenario.EVENTS


@pytest.mark.parametrize(
    ("kind", "seq"), [(kind, seq) for kind in KINDS for seq in range(1, kind.EVENTS.stop, EVERY)]
)
def test_a_run_that_is_cut_after_any_event_resumes_to_the_same_result(scenario, seq):
    process = scenario.start_cut_at(seq)
    scenario.attend(process)

    assert process.returncode == -signal.SIGKILL or len(scenario.project.events()) < seq
    scenario.recover()


@pytest.mark.parametrize(("kind", "number"), [(KINDS[number % 2], number) for number in range(KILLS)])
def test_a_run_that_is_sigkilled_at_any_moment_resumes_to_the_same_result(scenario, number):
    # Counting events first spreads the moments over the whole run, however busy the machine is.
    chance = random.Random(f"{SEED}/{number}")
    after_events, delay_s = chance.randrange(scenario.EVENTS.start), chance.uniform(0, 0.1)
    scenario.linger.touch()
    process = scenario.start(*RUN)
    scenario.attend(process, until=lambda seq: seq >= after_events)
    time.sleep(delay_s)
    process.kill()
    scenario.linger.unlink()

    assert process.wait() == -signal.SIGKILL
    scenario.recover()
