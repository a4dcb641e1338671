"""What a run spent, and on which model."""

import pytest

from foundry.testing import Turn, die, envelope, read, say, unreported, usage
from tests.support.driving import phase


def test_running_totals_are_counted_once_and_priced_from_the_configuration(project):
    project.configure('[prices."scripted"]\ninput = 1000\noutput = 0')
    project.script(Turn(usage(321), say("No envelope.")), Turn(usage(107), envelope()))

    spent = project.run(pipeline="scout")["usage"]

    assert (spent["input_tokens"], spent["usd"], spent["complete"]) == (428, pytest.approx(0.428), True)


def test_no_report_is_never_shown_as_zero(project):
    project.script(Turn(unreported(), envelope()))

    assert project.run(pipeline="scout")["usage"] is None
    assert "unreported" in project.foundry("show", exits=0).stdout


def test_a_total_with_an_unreported_turn_is_incomplete_and_has_no_guessed_price(project):
    project.script(Turn(unreported(), say("No envelope.")), Turn(envelope()))

    spent = project.run(pipeline="scout")["usage"]

    assert (spent["input_tokens"], spent["usd"], spent["complete"]) == (100, None, False)


def test_the_spend_of_a_crashed_turn_counts(project):
    project.script(Turn(read("README.md"), die(), envelope()))

    # A read and the fatal call, then the read again and the reply.
    assert project.run(pipeline="scout")["usage"]["input_tokens"] == 400


def test_a_replaced_model_is_a_warning_and_the_real_one_is_shown(project):
    project.script(Turn(envelope()))

    run = project.run("--model", "retired", pipeline="scout")

    assert phase(run, "scout")["model"] == "scripted"
    assert any("retired" in warning for warning in run["warnings"])


def test_an_unlisted_custom_model_fails_before_any_prompt(project):
    project.script(Turn(envelope()))

    run = project.run("--model", "custom:Mine", pipeline="scout", status="failed")

    assert "custom:Mine" in run["outcome_detail"] and "custom:Scripted-0" in run["outcome_detail"]
    assert project.transcript.prompts() == []
