"""A run does not overspend, and never pretends to keep a budget that it cannot measure."""

import json
import sys

import pytest

from foundry.events.phase import FeedbackSent
from foundry.events.run import QuestionAsked, RunResumed
from foundry.events.session import RequestDecided, TurnEnded
from foundry.testing import (
    Turn,
    envelope,
    pause,
    provider_error,
    raw,
    read,
    run,
    sneak,
    unreported,
    usage,
    write,
)
from tests.support.driving import phase

# A dollar for every thousand input tokens.
PRICE = '[prices."scripted"]\ninput = 1000\noutput = 0\n'
AGENT = [sys.executable, "-P", "-m", "foundry.testing.agent"]
# Nothing is known of whether a harness like this reports dollars.
OWN_HARNESS = f'harness = "own"\n[harnesses.own]\nprotocol = "droid"\ncommand = {json.dumps(AGENT)}\n'


@pytest.fixture(autouse=True)
def two_phases(project):
    project.pipeline('name = "first"\nagent = "scout"', 'name = "second"\nagent = "scout"')


def prompts(project):
    return len(project.transcript.prompts())


def refused(project, *arguments):
    return project.foundry(*arguments, exits=2).stderr


def notice(**notification):
    return json.dumps({"method": "droid.session_notification", "params": {"notification": notification}})


def test_a_budget_spans_phases_and_resumes_and_a_completed_turn_is_paid_for_once(project):
    project.script(Turn(usage(600), envelope(), repeat=True))

    failed = project.run("--budget-tokens", 1000, status="failed")
    assert "1,200 of 1,000 tokens" in failed["outcome_detail"]

    assert "higher --budget-tokens" in refused(project, "resume", "last")
    assert "1,200 of 1,100 tokens" in refused(project, "resume", "last", "--budget-tokens", 1100)
    assert not project.events(RunResumed)

    resumed = project.json("resume", "last", "--budget-tokens", 1200)
    assert (resumed["usage"]["input_tokens"], prompts(project)) == (1200, 2)


def test_a_reply_whose_report_breaks_the_budget_is_not_cut_off(project):
    report = notice(type="session_token_usage_changed", tokenUsage={"inputTokens": 600})
    project.script(Turn(usage(600), raw(report), pause(0.3), envelope()))

    project.run("--budget-tokens", 500, pipeline="scout", status="failed")

    assert [ended.ending for ended in project.events(TurnEnded)] == ["completed"]


def test_a_budget_that_is_exactly_spent_begins_no_turn_even_on_resume(project):
    project.configure("budget_usd = 0.5\n" + PRICE)
    project.script(Turn(usage(500), envelope(), repeat=True))

    project.run(status="failed")
    again = project.json("resume", "last", exits=3)

    assert "$0.5 of $0.5" in again["outcome_detail"] and prompts(project) == 1


@pytest.mark.parametrize("budget", [("--budget-tokens", 1000), ("--budget-usd", 1)])
def test_a_turn_is_stopped_midway(project, budget):
    project.configure(PRICE)
    project.script(Turn(usage(600), read("README.md"), sneak("sleep 300"), envelope()))

    failed = project.run(*budget, status="failed")

    assert f"higher {budget[0]}" in failed["outcome_detail"]
    assert failed["usage"]["input_tokens"] == 1200
    assert [ended.ending for ended in project.events(TurnEnded)] == ["interrupted"]


def test_spend_counts_while_a_person_is_being_asked(project):
    project.pipeline('name = "build"\nagent = "builder"')
    report, go = project.outside / "report", project.outside / "go"
    report.write_text(notice(type="session_token_usage_changed", tokenUsage={"inputTokens": 5000}) + "\n")
    # The shell stands in for a subagent, which goes on spending while its parent waits.
    beside = f'(until [ -e {go} ]; do sleep 0.05; done; cat {report}) & exec "$@"'
    command = json.dumps(["sh", "-c", beside, "sh", *AGENT])
    project.configure(f'harness = "own"\n[harnesses.own]\nprotocol = "droid"\ncommand = {command}')
    project.script(Turn(run("git push"), envelope()))

    process = project.start("run", "Do the job", "-p", "test", "--budget-tokens", 1000)
    project.wait_for(QuestionAsked)
    go.touch()

    assert process.wait() == 3
    assert "5,000 of 1,000 tokens" in project.json("show")["outcome_detail"]
    assert not project.events(RequestDecided)


def test_a_named_model_without_a_price_is_refused_on_run_resume_and_fork(project):
    project.script(Turn(provider_error()))
    unpriced = '[prices."scripted"]'

    assert unpriced in refused(project, "run", "Do", "-p", "test", "--model", "scripted", "--budget-usd", 1)
    assert project.history.count() == 0

    project.run(status="failed")
    assert unpriced in refused(project, "resume", "last", "--budget-usd", 1)
    fork = ("fork", "last", "--from", "first", "--model", "scripted", "--budget-usd", 1)
    assert unpriced in refused(project, *fork)
    assert (project.history.count(), prompts(project)) == (1, 1)


def test_a_default_model_without_a_price_gets_no_prompt_until_it_has_one(project):
    project.script(Turn(envelope(), repeat=True))

    failed = project.run("--budget-usd", 1, status="failed")
    assert '[prices."scripted"]' in failed["outcome_detail"] and prompts(project) == 0

    project.configure(PRICE)
    assert project.json("resume", "last")["usage"]["usd"] == pytest.approx(0.2)


def test_spend_that_had_no_price_is_priced_and_counted_on_resume(project):
    project.configure(OWN_HARNESS)
    project.script(Turn(usage(600), envelope(), repeat=True))

    failed = project.run("--budget-usd", 1, status="failed")
    assert "cannot be measured" in failed["outcome_detail"] and prompts(project) == 1
    assert "cannot be measured" in refused(project, "resume", "last")

    project.configure(OWN_HARNESS + PRICE)
    resumed = project.json("resume", "last", exits=3)
    assert "$1.2 of $1" in resumed["outcome_detail"] and prompts(project) == 2
    assert (phase(resumed, "first")["usage"]["usd"], resumed["usage"]["usd"]) == (0.6, 1.2)


def test_cached_tokens_without_a_rate_stop_the_turn_and_the_rate_can_be_added(project):
    project.configure(PRICE)
    project.script(Turn(usage(100, cache_read_tokens=1000), sneak("sleep 300"), envelope()))

    failed = project.run("--budget-usd", 5, pipeline="scout", status="failed")
    assert "`cache_read`" in failed["outcome_detail"]

    project.configure(PRICE + "cache_read = 100")
    project.script(Turn(usage(100), envelope()))
    assert project.json("resume", "last")["usage"]["usd"] == pytest.approx(0.3)


@pytest.mark.parametrize("budget", [("--budget-tokens", 1000), ("--budget-usd", 1)])
def test_a_turn_that_reports_nothing_stops_the_run_and_a_resume_goes_on_with_a_warning(project, budget):
    project.configure(PRICE)
    project.script(Turn(unreported(), envelope()), Turn(envelope()))

    failed = project.run(*budget, status="failed")
    assert "cannot be measured" in failed["outcome_detail"] and prompts(project) == 1

    assert "more than its budget counted" in project.json("resume", "last")["warnings"][0]
    assert prompts(project) == 2


def test_an_undercount_is_a_warning_for_tokens_and_a_stop_for_dollars(project):
    project.configure(PRICE)
    project.script(Turn(read("README.md"), unreported(), envelope(), repeat=True))

    assert "more than its budget counted" in project.run("--budget-tokens", 1000)["warnings"][0]
    assert "only some" in project.run("--budget-usd", 1, status="failed")["outcome_detail"]


def test_a_quota_error_spends_no_retry_and_resumes(project):
    project.configure('envelope_retries = 0\nprovider_wait = "0s"')
    project.script(Turn(provider_error("429 Monthly quota used up", "model_usage_exhausted"), envelope()))

    failed = project.run("--budget-tokens", 1000, pipeline="scout", status="failed")
    assert "429 Monthly quota used up" in failed["outcome_detail"] and prompts(project) == 1

    resumed = project.json("resume", "last")
    assert (phase(resumed, "scout")["attempts"], resumed["warnings"]) == (1, [])


def test_the_same_failure_on_the_same_tree_stops_a_feedback_loop(project):
    project.pipeline(
        'name = "build"\nagent = "builder"',
        'name = "check"\nrun = "echo took $$ ms; exit 1"\nfeedback_to = "build"\nfeedback_retries = 5',
    )
    project.script(Turn(write("a.txt", "a\n"), envelope(), repeat=True))

    rejected = project.run(status="rejected")

    assert "stopped early" in rejected["outcome_detail"]
    assert (len(project.events(FeedbackSent)), prompts(project)) == (1, 2)
