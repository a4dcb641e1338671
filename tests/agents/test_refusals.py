"""What each real agent makes of its provider's refusals."""

import time

import pytest

from foundry.events.run import ProcessStarted
from foundry.events.session import TurnEnded
from tests.agents.driving import add_settings
from tests.agents.scripted_model import turn_down
from tests.support.stopping import RUN, still_running
from tests.support.waiting import wait_until

HOUR = 3600


def refusal_after(project, step):
    """Starts or resumes the run on a provider that keeps refusing, and stops it after one turn."""
    project.model.script[:] = [step] * 50
    resumed = project.history.count()
    before = len(project.events(TurnEnded)) if resumed else 0
    owner = project.start(*(("resume", "last") if resumed else RUN))
    wait_until(project.history.count)
    ended = wait_until(lambda: project.events(TurnEnded)[before:], timeout=90)[0]
    agents = [started.command for started in project.events(ProcessStarted) if started.role == "agent"]
    assert ended.refusal, ended
    # A conversation may be replaced at once, by a new process.
    assert ended.refusal.cause == "conversation" or not set(agents) & set(still_running(project))
    project.foundry("kill", "--all")
    owner.wait()
    return ended.refusal


def test_each_refusal_ends_the_turn_with_its_cause_and_a_spent_quota_with_its_reset(project, harness):
    resets_at = int(time.time()) + HOUR
    # droid would spend 20 s on each 429, and its own provider sends these two as 402.
    status = 402 if harness == "droid" else None

    # Left alone, Codex and OpenCode sleep through this hour.
    assert refusal_after(project, turn_down("rate_limit", resets_at)).cause == "rate_limit"
    assert refusal_after(project, turn_down("outage")).cause == "outage"
    assert refusal_after(project, turn_down("billing", status=status)).cause == "billing"

    # Claude has a quota only on a subscription.
    project.env |= {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy-claude-token"}
    spent = refusal_after(project, turn_down("quota", resets_at, status))
    assert spent.cause == "quota"
    if harness in ("claude", "codex"):
        assert spent.resets_at == 1000 * resets_at
    else:
        assert resets_at - time.time() - 1 <= spent.retry_after_s <= HOUR

    assert refusal_after(project, turn_down("conversation")).cause == "conversation"


@pytest.mark.parametrize("harness", ["claude"])
def test_claude_tries_a_wrong_key_only_twice(project):
    del project.env["CLAUDE_CODE_MAX_RETRIES"]

    assert refusal_after(project, turn_down("auth")).cause == "auth"
    assert len(project.model.requests) == 2


@pytest.mark.parametrize("harness", ["gemini"])
def test_gemini_does_not_retry_an_empty_account(project, rig):
    add_settings(rig.home, {".gemini/settings.json": {"general": {"enableAutoUpdate": False}}})

    assert refusal_after(project, turn_down("billing")).cause == "billing"
    assert len(project.model.requests) == 1
