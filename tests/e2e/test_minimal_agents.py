"""A harness of the user's own, which does no more than its protocol needs."""

import json
import sys
from pathlib import Path

AGENT = Path(__file__).parents[1] / "support/minimal_droid.py"


def use(project, habit, settings=""):
    command = json.dumps([sys.executable, str(AGENT), habit])
    project.configure(
        f'harness = "mine"\n{settings}\n[harnesses.mine]\nprotocol = "droid"\ncommand = {command}'
    )
    agents = {"first": "scout", "other": "planner", "again": "scout"}
    project.pipeline(*(f'name = "{name}"\nagent = "{agent}"' for name, agent in agents.items()))


def test_late_spend_lands_on_the_last_phase_of_the_agent_that_spent_it(project):
    use(project, "late")

    run = project.run()

    assert [phase["usage"]["input_tokens"] for phase in run["phases"]] == [100, 101, 101]
    assert (run["usage"]["input_tokens"], run["usage"]["complete"]) == (302, True)


def test_late_spend_counts_against_the_budget(project):
    use(project, "late")

    assert "200 of 150 tokens" in project.run("--budget-tokens", "150", status="failed")["outcome_detail"]


def test_a_failed_reload_is_told_after_the_death_that_led_to_it(project):
    use(project, "dies")

    assert project.run(status="failed")["outcome_detail"].splitlines() == [
        "first: the agent exited with code 1 before its turn was over",
        "out of memory",
        "Then, on the second try: mine refused to reload the session: signed out",
    ]


def test_an_unanswered_opening_points_at_the_harness_and_quotes_its_stderr(project):
    use(project, "mute", 'idle_timeout = "1s"')
    project.pipeline('name = "build"\nagent = "builder"')

    assert project.run(status="failed")["outcome_detail"] == (
        "build: no session opened in 1 s. Check the harness's `protocol` and `command`.\nunknown flag"
    )
