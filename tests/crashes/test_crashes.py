"""A crash loses nothing. `make test` takes a sample, and `make test-crashes` takes them all."""

import os
import random
import signal
import time

import pytest

from foundry.events.queue import RunPaused
from tests.crashes.scenario import RUN, GroupScenario, RepairScenario, Scenario

KINDS = (Scenario, GroupScenario)
EVERY = int(os.environ.get("CRASH_EVERY", 12))
KILLS = int(os.environ.get("CRASH_KILLS", 4))
SEED = int(os.environ.get("CRASH_SEED", 1))
# The third scenario is long, so it is cut more thinly, and at these points besides.
THINNER = 7
POINTS = [
    ("repair", "before:base_taken_in"),
    ("repair", "after:merge_requested"),
    ("repair", "after:merge_refused"),
    ("repair", "after:run_resumed"),
    ("repair", "after:worktree_ready"),
    ("repair", "after:base_taken_in"),
    ("repair", "after:turn_requested"),
    ("repair", "after:prompt_sent"),
    ("repair", "before:writes_checked"),
    ("repair", "before:commit_attempted"),
    ("repair", "after:run_finished"),
    ("repair", "before:merged"),
    ("repair", "after:merged"),
    ("repair", "before:worktree_removed"),
    ("run", "before:run_pausing"),
    ("run", "after:run_pausing"),
    ("run", "after:run_paused"),
    ("run", "after:run_woken"),
    ("follow-up", "before:run_resumed"),
    ("follow-up", "after:run_resumed"),
    ("follow-up", "before:commit_attempted"),
]


@pytest.fixture
def scenario(kind, project):
    return kind(project)


@pytest.mark.parametrize("kind", KINDS)
def test_the_scenario_without_a_crash(scenario):
    scenario.attend(scenario.start(*RUN))

    scenario.check_result()
    assert len(scenario.project.events()) in scenario.EVENTS


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("kind", "seq"), [(kind, seq) for kind in KINDS for seq in range(1, kind.EVENTS.stop, EVERY)]
)
def test_a_run_that_is_cut_after_any_event_resumes_to_the_same_result(scenario, seq):
    process = scenario.start_cut_at(seq)
    scenario.attend(process)

    assert process.returncode == -signal.SIGKILL or len(scenario.project.events()) < seq
    scenario.recover()


@pytest.mark.sampled(1)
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


@pytest.mark.slow
def test_the_repair_scenario_without_a_crash(project):
    scenario = RepairScenario(project)

    assert not scenario.play()

    scenario.check_result()
    assert len(project.events(RunPaused)) == 1 and len(project.events()) in scenario.EVENTS


@pytest.mark.slow
@pytest.mark.parametrize("seq", range(THINNER, RepairScenario.EVENTS.start, THINNER * EVERY))
def test_a_pause_a_follow_up_and_a_repair_that_are_cut_anywhere_land_the_same(project, seq):
    scenario = RepairScenario(project)

    assert scenario.play(seq)

    scenario.recover()


@pytest.mark.sampled(1)
@pytest.mark.parametrize(("command", "point"), POINTS[::EVERY])
def test_a_pause_a_follow_up_and_a_repair_that_are_cut_at_a_seam_land_the_same(project, command, point):
    scenario = RepairScenario(project)

    assert scenario.play(point, during=[command])

    scenario.recover()
