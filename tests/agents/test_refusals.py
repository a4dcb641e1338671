"""What a run on each real agent makes of its provider's refusals."""

import json
import time

import pytest

from foundry.events.queue import RunPaused, RunWoken
from foundry.events.session import SessionOpened, TurnEnded
from tests.agents.driving import add_settings
from tests.agents.scripted_model import envelope, turn_down, write
from tests.support.stopping import RUN, assert_ended, still_running
from tests.support.waiting import wait_until

HOUR = 3600


def causes(project):
    return [ended.refusal.cause for ended in project.events(TurnEnded) if ended.refusal]


def paused(project, count):
    wait_until(lambda: len(project.events(RunPaused)) == count, timeout=90)
    run = project.json("show")
    assert (run["status"], still_running(project)) == ("paused", [])
    return run


def wake(project):
    count = len(project.events(RunPaused))
    project.start("resume", "last")
    wait_until(lambda: len(project.events(RunWoken)) == count)


def test_a_run_outlasts_a_quota_a_429_a_503_and_a_refused_conversation(project, harness):
    resets_at = int(time.time()) + HOUR
    # Claude has a quota only on a subscription.
    project.env |= {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy-claude-token"}
    refusals = [
        # droid would spend 20 s on a 429, and its own provider sends a 402.
        turn_down("quota", resets_at, 402 if harness == "droid" else None),
        # Left alone, Codex and OpenCode sleep through this hour.
        turn_down("rate_limit", resets_at),
        turn_down("outage"),
        turn_down("conversation"),
    ]
    work = [lambda: write(project.worktree / "a.txt", "a\n"), envelope]

    def provider():
        """Each refusal lasts until it has ended a turn, however often the agent retries."""
        return (refusals[len(causes(project)) :] or [work.pop(0)()])[0]

    project.script(*[provider] * 100)
    owner = project.start(*RUN, "--json")
    wait_until(project.history.count)

    spent = paused(project, 1)
    assert spent["cause"] == "quota"
    # A wait is counted from the end of the turn, and the provider stated it a moment before.
    late = spent["resumes_at"] / 1000 - resets_at
    assert late == 0 if harness in ("claude", "codex") else -1 <= late < 60
    wake(project)
    assert paused(project, 2)["cause"] == "rate_limit"
    wake(project)
    assert paused(project, 3)["cause"] == "outage"
    wake(project)

    run = json.loads(owner.communicate()[0])
    assert_ended(project, "accepted")
    assert causes(project) == ["quota", "rate_limit", "outage", "conversation"]
    assert project.repo.git("show", f"{run['branch']}:a.txt") == "a"
    *refused, new = project.events(SessionOpened)
    assert not new.reloaded and new.session_id not in {opened.session_id for opened in refused}


def test_an_empty_account_fails_the_run_at_once(project, harness, rig):
    # With its own default of ten attempts.
    add_settings(rig.home, {".gemini/settings.json": {"general": {"enableAutoUpdate": False}}})
    project.script(*[turn_down("billing", status=402 if harness == "droid" else None)] * 50)

    assert project.run(status="failed")["cause"] == "billing"
    # OpenCode is told to retry at once, and may do so before it is stopped.
    assert harness == "opencode" or len(project.model.requests) == 1


@pytest.mark.parametrize("harness", ["claude"])
def test_claude_tries_a_wrong_key_only_twice(project):
    del project.env["CLAUDE_CODE_MAX_RETRIES"]
    project.script(*[turn_down("auth")] * 50)

    assert project.run(status="failed")["cause"] == "auth"
    assert len(project.model.requests) == 2
