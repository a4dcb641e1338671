"""A provider's limit pauses a run, which then goes on. What time cannot heal fails it at once."""

import time

import pytest

from foundry import Foundry
from foundry.events.phase import PhaseFinished
from foundry.events.queue import RunPaused, RunWoken
from foundry.events.run import RunFinished
from foundry.events.session import SessionOpened
from foundry.system import clock
from foundry.testing import Turn, envelope, provider_error, wait_for, write
from tests.support.stopping import BUILD, RUN, assert_ended, crash, still_running
from tests.support.tasks import told
from tests.support.waiting import wait_until

HOUR_MS = 3_600_000
WORK = (write("a.txt", "a"), envelope())


def limit(words="", times=1):
    return provider_error(f"429 Too many requests. {words}", "model_rate_limited", times=times)


def start_paused(project, *phases):
    project.pipeline(*phases, BUILD)
    project.script(Turn(envelope(), agent="scout"), Turn(limit("Retry after 3600s"), *WORK))
    owner = project.start(*RUN)
    project.wait_for(RunPaused)
    return owner


@pytest.mark.parametrize(
    "error",
    [
        limit("Retry after 0.2s"),
        provider_error("503 Overloaded. Retry after 0.2s", "model_provider_unavailable"),
        provider_error("402 Usage limit reached. Retry after 0.2s", "model_usage_exhausted"),
    ],
    ids=["rate limit", "outage", "quota"],
)
def test_the_run_goes_on_in_the_same_session_and_spends_no_retry(project, error):
    project.pipeline(f"{BUILD}\nretries = 0")
    project.script(Turn(write("early.txt", "e"), error, *WORK))

    run = project.run()

    assert (run["files"], run["cause"], run["resumes_at"]) == (["a.txt", "early.txt"], None, None)
    assert [each.reloaded for each in project.events(SessionOpened)] == [False, True]
    assert len(project.events(RunPaused)) == len(project.events(RunFinished)) == 1


def test_a_paused_run_is_live_keeps_no_process_and_wakes_for_resume(project):
    owner = start_paused(project, 'name = "look"\nagent = "scout"')

    [run] = project.json("list", "--live")
    assert (run["status"], run["cause"]) == ("paused", "rate_limit")
    for phase in (run["phases"][1], project.json("show", "last", "build")):
        assert (phase["status"], phase["stopped"]) == ("paused", False)
    assert abs(run["resumes_at"] - clock.now_ms() - HOUR_MS) < 120_000
    assert still_running(project) == []
    assert project.json("resume", "last")["status"] == "accepted"
    assert owner.wait() == 0 and [each.by for each in project.events(RunWoken)] == ["person"]


def test_a_paused_run_can_be_killed_and_resumed(project):
    owner = start_paused(project)

    project.foundry("kill", "last", exits=0)

    assert owner.wait() == 130
    assert_ended(project, "killed")
    project.json("resume", "last")


def test_a_paused_run_that_crashes_is_failed_and_resumes(project):
    crash(project, start_paused(project))

    run = project.json("show")

    assert (run["status"], run["cause"], run["resumes_at"]) == ("failed", "crash", None)
    assert (run["phases"][0]["status"], run["phases"][0]["stopped"]) == ("fail", True)
    project.json("resume", "last")


def test_a_paused_run_can_go_on_with_another_model(project):
    start_paused(project)

    run = project.json("resume", "last", "--model", "scripted-large")

    assert run["phases"][0]["model"] == "scripted-large"


@pytest.mark.parametrize(
    ("of_day", "uptime", "wakes"),
    [(2, 2, True), (2, 0, True), (-5, 2, True), (-5, 0, False)],
    ids=["suspended", "set forward", "set back, and the hour passes", "set back"],
)
def test_the_wait_survives_a_suspend_and_a_change_of_the_clock(project, monkeypatch, of_day, uptime, wakes):
    project.pipeline(BUILD)
    project.script(Turn(limit("Retry after 3600s"), *WORK))
    monkeypatch.setenv("FOUNDRY_SCRIPT", project.env["FOUNDRY_SCRIPT"])
    looks, hours, real_now, real_uptime = [], [0, 0], clock.now_ms, clock.uptime_ms
    monkeypatch.setattr(clock, "now_ms", lambda: real_now() + hours[0] * HOUR_MS)
    monkeypatch.setattr(clock, "uptime_ms", lambda: looks.append(1) or real_uptime() + hours[1] * HOUR_MS)
    job = Foundry(project.repo.path).prepare("Do it", pipeline="test").start()
    wait_until(lambda: len(looks) > 1)

    hours[:] = of_day, uptime
    looks.clear()
    wait_until(lambda: job.finished.is_set() or (len(looks) > 3 and not wakes))
    job.kill()

    assert job.wait().status == ("accepted" if wakes else "killed")


def test_the_clock_of_a_wait_counts_the_time_of_a_suspend():
    if hasattr(time, "CLOCK_BOOTTIME"):
        before = time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1_000_000
        assert before <= clock.uptime_ms() <= time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1_000_000


@pytest.mark.parametrize(
    ("setting", "ci", "error", "words", "pauses"),
    [
        ('provider_wait = "0.5s"', "", limit(times=None), "all of `provider_wait`", True),
        ('provider_wait = "0s"', "", limit(), "429", False),
        ("", "", limit("Resets at 2999-01-01T09:00:00Z"), "2999-01-01 09:00 UTC", False),
        ("", "true", limit("Retry after 3600s"), "beyond `provider_wait`", False),
    ],
    ids=["lasting", "no wait", "far reset", "CI"],
)
def test_a_limit_that_outlasts_provider_wait_fails_the_run(project, setting, ci, error, words, pauses):
    project.configure(setting)
    project.env["CI"] = ci
    project.pipeline(BUILD)
    project.script(Turn(error, *WORK))

    run = project.run(status="failed")

    assert run["cause"] == "rate_limit" and words in run["outcome_detail"]
    assert bool(project.events(RunPaused)) == pauses


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (provider_error(), "auth"),
        (provider_error("402 Out of credit", "model_usage_exhausted"), "billing"),
        (provider_error("404 No such model", "error"), "agent"),
    ],
)
def test_what_time_cannot_heal_fails_at_once_with_its_cause(project, error, cause):
    project.pipeline(BUILD)
    project.script(Turn(error, *WORK))

    assert project.run(status="failed")["cause"] == cause
    assert len(told(project)) == 1


@pytest.mark.parametrize(("times", "status"), [(1, "accepted"), (None, "failed")])
def test_a_refused_conversation_is_replaced_once_and_the_files_stay(project, times, status):
    project.pipeline(BUILD)
    too_long = provider_error("400 Prompt is too long", "model_request_rejected", times=times)
    project.script(Turn(write("early.txt", "e"), envelope(status="nonsense")), Turn(too_long, *WORK))

    run = project.run(status=status)

    _, refused, fresh = project.transcript.prompts()
    assert fresh.session != refused.session and "Do the job" in fresh.text
    assert "early.txt" in run["files"] and "refused the conversation" in run["warnings"][-1]


def test_one_member_s_limit_pauses_the_group_and_a_finished_member_is_not_repeated(project):
    review = 'agent = "reviewer"\ngroup = "checks"\nname = '
    project.pipeline(BUILD, f'{review}"style"', f'{review}"logic"')
    done = project.outside / "done"
    project.script(
        Turn(*WORK, agent="builder"),
        Turn(envelope(approved=True), agent="reviewer/style"),
        Turn(wait_for(done), limit("Retry after 0.2s"), envelope(approved=True), agent="reviewer/logic"),
    )
    owner = project.start(*RUN)
    project.wait_for(PhaseFinished, where=lambda event: event.phase == "style")
    done.touch()

    assert owner.wait() == 0
    assert (len(told(project, "reviewer/style")), len(told(project, "reviewer/logic"))) == (1, 2)
