"""Finding the envelope in a reply, and turns that end without one."""

import shlex

import psutil
import pytest

from foundry.events.phase import EnvelopeParsed
from foundry.events.session import SessionOpened, ToolFinished, ToolStarted
from foundry.testing import Turn, die, envelope, hang, provider_error, say, sneak, write
from tests.support.driving import phase


def test_the_envelope_is_found_among_prose_fences_and_other_json(project):
    replies = {
        "one": 'A 5" disk } here.\n{"status": "success", "summary": "one"}\nThat is " all }',
        "a } and ```{```": '```json\n{"status": "success", "summary": "a } and ```{```"}\n```',
        "three": 'Set:\n```json\n{"port": 80}\n```\n{"status": "success", "summary": "three", "extra": 1}',
    }
    project.pipeline(*(f'name = "look{n}"\nagent = "scout"' for n in range(3)))
    project.script(*(Turn(say(reply)) for reply in replies.values()))

    assert [(p["summary"], p["attempts"]) for p in project.run()["phases"]] == [(s, 1) for s in replies]


def test_a_draft_never_stands_in_for_a_broken_or_failing_last_envelope(project):
    draft = '```json\n{"status": "success", "summary": "draft"}\n```\n'
    project.script(
        Turn(say(draft + '{"status": "fail", "summary": "no",}')),
        Turn(say(draft + '{"status": "fail", "summary": "It cannot be done"}')),
    )

    run = project.run(pipeline="scout", status="rejected")

    assert "trailing comma" in project.transcript.prompts()[1].text
    assert "It cannot be done" in run["outcome_detail"]


def test_an_agent_that_never_gives_an_envelope_is_rejected(project):
    project.script(Turn(say("Done."), repeat=True))

    assert phase(project.run(pipeline="scout", status="rejected"), "scout")["attempts"] == 4


QUESTION = "Should the flag be --loud or --verbose?"


@pytest.mark.parametrize("pipeline", ["scout", "prompt", "test"])
def test_a_question_in_prose_is_quoted_and_the_command_that_is_given_answers_it(project, pipeline):
    project.agent("asker", 'envelope = "generic"\nwrites = []')
    project.pipeline('name = "first"\nagent = "asker"', 'name = "build"\nagent = "builder"')
    project.script(Turn(say(f"I have looked.\n{QUESTION}")), Turn(say("I am still waiting."), repeat=True))

    said = project.foundry("run", "Add a flag", "-p", pipeline, exits=1).stdout

    detail = project.json("show")["outcome_detail"]
    project.foundry("show", "--html", project.outside / "report.html", exits=0)
    for text in (said.rpartition("Rejected:")[2], detail, (project.outside / "report.html").read_text()):
        assert QUESTION in text and "Answer with" in text

    command = shlex.split(detail.split("`")[-2].replace("...", "Call it --loud"))
    project.script(Turn(envelope(), repeat=True))
    assert project.json(*command[1:])["status"] == "accepted"
    first, *_, answer = project.transcript.prompts()[:5]
    assert "Call it --loud" in answer.text and answer.session == first.session


def test_a_custom_field_is_shown_required_typed_and_handed_on(project):
    project.agent("rater", 'envelope = "generic"\n[fields]\nrisk = "int"')
    project.agent("reader", 'envelope = "generic"\nprompt = "Risk plus one is {{ rate.risk + 1 }}"')
    project.pipeline(
        'name = "rate"\nagent = "rater"',
        'name = "read"\nagent = "reader"',
        """name = "context"\nrun = 'grep -E "risk.: ?41" "$FOUNDRY_CONTEXT"'""",
    )
    project.script(Turn(envelope()), Turn(envelope(risk="high")), Turn(envelope(risk=41)), Turn(envelope()))

    project.run()

    task, missing, mistyped, handed = project.transcript.prompts()
    assert "risk" in task.system + task.text and "risk" in missing.text and "risk" in mistyped.text
    assert "Risk plus one is 42" in handed.text
    assert project.events(EnvelopeParsed)[0].envelope["risk"] == 41


def test_a_provider_error_fails_the_run_at_once_in_the_providers_words(project):
    project.script(Turn(provider_error("402 Out of credit", "model_usage_exhausted"), envelope()))

    run = project.run(pipeline="scout", status="failed")

    assert "402 Out of credit" in run["outcome_detail"]
    assert phase(run, "scout")["attempts"] == 1


def test_a_missing_agent_is_named_with_its_fix_before_a_worktree_is_made(project):
    project.configure(f'harness = "droid"\n[harnesses.droid]\ncommand = ["{project.outside}/droid"]')

    run = project.run(pipeline="scout", status="failed")

    advice = "Install it, or correct `command` under [harnesses.droid]"
    assert f"droid` was not found. {advice}" in run["outcome_detail"]
    assert not run["worktree_created"]


def test_an_agent_that_dies_is_reloaded_into_its_session_with_its_tool_calls_closed(project):
    project.script(Turn(write("a.txt", "a\n"), die(), envelope()))

    project.run(pipeline="prompt")

    first, second = project.transcript.prompts()
    assert first.session == second.session and first.pid != second.pid
    assert [event.reloaded for event in project.events(SessionOpened)] == [False, True]
    assert [e.id for e in project.events(ToolStarted)] == [e.id for e in project.events(ToolFinished)]


def test_a_silent_agent_fails_the_run_and_is_not_left_running(project):
    project.configure('idle_timeout = "2s"')
    project.script(Turn(hang(times=None)))

    run = project.run(pipeline="scout", status="failed")

    (prompt,) = project.transcript.prompts()
    assert "silent" in run["outcome_detail"]
    assert not psutil.pid_exists(prompt.pid)


@pytest.mark.slow
def test_a_quiet_command_may_outlast_the_idle_timeout_and_silence_after_it_may_not(project):
    project.configure('idle_timeout = "2s"')
    project.script(Turn(sneak("sleep 3"), hang(times=None)))

    run = project.run(pipeline="prompt", status="failed")

    assert [event.ok for event in project.events(ToolFinished)] == [True]
    assert "silent for 2 s" in run["outcome_detail"]


@pytest.mark.slow
def test_an_agent_that_only_prints_and_never_opens_a_session_is_given_up_on(project):
    chatter = '["sh", "-c", "while echo Waiting for login; do sleep 0.05; done"]'
    project.configure(
        f'idle_timeout = "1s"\nharness = "mine"\n[harnesses.mine]\nprotocol = "acp"\ncommand = {chatter}'
    )
    project.pipeline('name = "build"\nagent = "builder"')

    assert "no session opened in 1 s" in project.run(status="failed")["outcome_detail"]
