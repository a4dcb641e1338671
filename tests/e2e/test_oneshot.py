"""droid with one process for each turn, by choice or as the last resort of a read-only agent."""

import json
import sys

import pytest

from foundry.events.run import ProcessStarted
from foundry.events.session import FellBack, PromptSent
from foundry.testing import Script, Turn, die, envelope, hang, provider_error, raw, say, write
from tests.support.stopping import BUILD

AGENT = [sys.executable, "-P", "-m", "foundry.testing.agent"]
GARBLED = raw(json.dumps({"id": None, "error": {"code": -32700, "message": "Invalid message"}}))


def use(project, protocol, command=AGENT, settings=""):
    table = f'[harnesses.own]\nprotocol = "{protocol}"\ncommand = {json.dumps(command)}'
    project.configure(f'harness = "own"\n{settings}\n{table}')


def agents(project):
    return [
        " ".join(started.command) for started in project.events(ProcessStarted) if started.role == "agent"
    ]


def test_each_turn_is_a_process_that_is_told_what_came_before_even_after_a_resume(project):
    use(project, "droid-oneshot")
    project.script(
        Turn(say("The answer is 42. " + "and so on " * 20_000)),
        Turn(provider_error("Out of credit")),
        Turn(envelope()),
    )

    failed = project.run(request="Find the answer", pipeline="scout", status="failed")
    assert "Out of credit" in failed["outcome_detail"]
    resumed = project.json("resume", "last")

    prompts = project.transcript.prompts()
    assert len({prompt.pid for prompt in prompts}) == 3
    assert "The answer is 42." in prompts[2].text and "Find the answer" in prompts[2].text
    assert len(prompts[2].text) < 15_000 and prompts[2].system
    assert project.events(PromptSent)[2].text == prompts[2].text
    assert (resumed["usage"]["input_tokens"], resumed["warnings"]) == (200, [])
    assert not any("--auto" in command for command in agents(project))


def test_a_writer_runs_at_its_autonomy_with_a_warning_and_within_its_boundary(project):
    use(project, "droid-oneshot", settings='autonomy = "low"\nprotected = ["keep.txt"]')
    project.pipeline(BUILD)
    project.script(Turn(write("a.txt", "a"), write("keep.txt", "no"), envelope()), Turn(envelope()))

    run = project.run()

    assert project.repo.git("diff", "--name-only", "main", run["branch"]).split() == ["a.txt"]
    assert ["--auto=low" in command for command in agents(project)] == [True, True]
    assert ["permission rules are not applied" in warning for warning in run["warnings"]] == [True]


def test_a_refused_model_is_tried_once(project):
    use(project, "droid-oneshot")
    project.script(Turn(envelope()))

    run = project.run("--model", "custom:Mine", pipeline="scout", status="failed")

    assert "Invalid model: custom:Mine" in run["outcome_detail"] and len(agents(project)) == 1


@pytest.mark.slow
def test_a_turn_that_never_ends_is_timed_out(project):
    use(project, "droid-oneshot", settings='idle_timeout = "1s"')
    project.script(Turn(hang()))

    assert "3 times `idle_timeout`" in project.run(pipeline="scout", status="failed")["outcome_detail"]


def test_a_reader_falls_back_after_two_garbled_turns_and_stays_there_on_resume(project):
    garbling = Script(Turn(GARBLED, hang(times=None))).save(project.outside / "garbling.json")
    choose = f'case "$*" in *jsonrpc*) export FOUNDRY_SCRIPT={garbling};; esac; exec "$@"'
    use(project, "droid", ["sh", "-c", choose, "sh", *AGENT, "--auto", "high"])
    project.script(Turn(provider_error(), envelope()))

    told = project.foundry("run", "Look", "-p", "scout", exits=3)
    resumed = project.json("resume", "last")

    assert "goes on read-only through droid-oneshot" in told.stdout + told.stderr
    assert "droid-oneshot" in resumed["warnings"][0]
    assert ["--output-format=json" in command for command in agents(project)] == [False, False, True, True]
    assert "--auto" not in agents(project)[-1] and "--model=scripted" in agents(project)[-1]


def test_a_process_that_never_opens_a_session_is_a_protocol_failure(project):
    use(project, "droid", ["sh", "-c", 'case "$*" in *jsonrpc*) exit 2;; esac; exec "$@"', "sh", *AGENT])
    project.script(Turn(envelope()))

    project.run(pipeline="scout")

    assert "with code 2" in project.events(FellBack)[0].reason


@pytest.mark.parametrize(
    ("agent", "steps"), [("builder", (GARBLED, hang(times=None))), ("scout", (die(times=None),))]
)
def test_a_writer_and_a_plain_death_never_fall_back(project, agent, steps):
    project.pipeline(f'name = "work"\nagent = "{agent}"')
    project.script(Turn(*steps))

    project.run(status="failed")

    assert not project.events(FellBack) and len(agents(project)) == 2
