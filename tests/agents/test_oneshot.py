"""The real droid with one process for each turn."""

import json

from foundry.events.session import FellBack
from tests.agents.scripted_model import DROID_MODEL, INPUT_TOKENS, call, envelope, execute, refuse, say

ONESHOT = ("--harness", "droid-oneshot", "--model", DROID_MODEL)


def test_a_reader_cannot_write_and_is_reminded_of_its_reply_without_a_login(droid_project):
    project = droid_project
    project.agent("scout", 'envelope = "scout"\nwrites = []\nsystem = "Speak like a sailor."')
    project.script(execute(f"touch {project.outside}/made"), say("The answer is 42."), envelope())

    run = project.run(*ONESHOT, pipeline="scout")

    assert not (project.outside / "made").exists()
    offered = {tool["function"]["name"] for tool in project.model.requests[0]["tools"]}
    assert offered == {"Read", "Grep", "Glob", "LS"}
    assert "The answer is 42." in project.conversation(2)
    assert "Speak like a sailor." in project.conversation(2)
    assert (run["usage"]["input_tokens"], run["warnings"]) == (3 * INPUT_TOKENS, [])


def test_a_writer_writes_with_a_warning(droid_project):
    project = droid_project
    project.pipeline('name = "build"\nagent = "builder"')
    project.script(lambda: call("Create", file_path=str(project.worktree / "a.txt"), content="a"), envelope())

    run = project.run(*ONESHOT)

    assert project.repo.git("diff", "--name-only", "main", run["branch"]).split() == ["a.txt"]
    assert "permission rules are not applied" in run["warnings"][0]


def test_an_unlisted_custom_model_is_refused(droid_project):
    run = droid_project.run(*ONESHOT[:2], "--model", "custom:Mine", pipeline="scout", status="failed")

    assert "Invalid model: custom:Mine" in run["outcome_detail"]
    assert droid_project.model.requests == []


def test_a_provider_error_fails_the_run_and_it_resumes(droid_project):
    droid_project.script(refuse(402), envelope())

    failed = droid_project.run(*ONESHOT, pipeline="scout", status="failed")

    assert "key and quota" in failed["outcome_detail"] and len(droid_project.model.requests) == 1
    assert droid_project.json("resume", "last")["status"] == "accepted"


def test_a_reader_falls_back_when_no_session_opens(droid_project):
    command = ["sh", "-c", 'case "$*" in *jsonrpc*) exit 2;; esac; exec droid "$@"', "sh"]
    droid_project.configure(f"[harnesses.droid]\ncommand = {json.dumps(command)}")
    droid_project.script(envelope())

    droid_project.run(pipeline="scout")

    assert len(droid_project.events(FellBack)) == 1
