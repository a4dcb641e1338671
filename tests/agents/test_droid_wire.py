"""The wire against the real droid."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from foundry.events.run import Warned
from foundry.events.session import (
    AgentAsked,
    ContextReported,
    PermissionRequested,
    RequestDecided,
    SessionOpened,
    ToolFinished,
    ToolStarted,
    TurnEnded,
    UsageReported,
)
from foundry.events.values import Action, Usage
from foundry.harness.droid.wire import DroidWire
from foundry.harness.protocol import SessionSetup
from tests.agents.scripted_model import DROID_MODEL, INPUT_TOKENS, OUTPUT_TOKENS, call, execute, refuse, say
from tests.support.waiting import wait_until

COMMAND = ["droid", "exec", "--input-format", "stream-jsonrpc", "--output-format", "stream-jsonrpc"]


def calls(count, **more):
    return Usage(INPUT_TOKENS * count, OUTPUT_TOKENS * count, **more)


class Droid:
    def __init__(self, process, setup):
        self.process, self.wire, self.events = process, DroidWire("droid", setup), []
        self.opening = self.until(SessionOpened | TurnEnded)

    def until(self, kind, allowed=True, reason=""):
        """Reads up to an event of that kind, settling the requests on the way."""
        while True:
            self.process.stdin.write(self.wire.outgoing())
            self.process.stdin.flush()
            line = self.process.stdout.readline()
            assert line, f"droid exited after {self.events}"
            events = self.wire.receive(line)
            self.events += events
            for event in events:
                if isinstance(event, kind):
                    return event
                if isinstance(event, PermissionRequested | AgentAsked):
                    self.wire.reply(RequestDecided(event.id, allowed, reason))

    def turn(self, **decision):
        self.wire.prompt("go")
        return self.until(TurnEnded, **decision)

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def spend(self):
        return sum((event.usage for event in self.seen(UsageReported)), Usage())


@pytest.fixture
def start(rig, repo):
    def start(model=DROID_MODEL, **setup):
        pipe = subprocess.PIPE
        process = subprocess.Popen(COMMAND, cwd=repo.path, env=rig.env, stdin=pipe, stdout=pipe)
        stack.enter_context(process)
        stack.callback(process.kill)
        return Droid(process, SessionSetup(str(repo.path), model=model, **setup))

    with ExitStack() as stack:
        yield start


def test_tools_ask_first_even_if_the_users_default_is_high_autonomy(rig, repo, start):
    defaults = {"sessionDefaultSettings": {"autonomyLevel": "high", "autonomyMode": "auto-high"}}
    (rig.home / ".factory/settings.json").write_text(json.dumps(rig.model.droid_settings() | defaults))
    path = str(repo.path / "a.txt")
    rig.model.script += [
        call("Create", file_path=path, content="hi\n"),
        call("Edit", file_path=path, old_str="hi", new_str="ho"),
        execute("cp a.txt b.txt"),
        say("done"),
    ]
    droid = start(system="Mind the tangerine.")
    assert droid.turn() == TurnEnded("completed", "done", model=DROID_MODEL)
    actions = [action for request in droid.seen(PermissionRequested) for action in request.actions]
    assert actions == [Action("write", path), Action("write", path), Action("command", "cp a.txt b.txt")]
    assert [span.name for span in droid.seen(ToolStarted)] == ["Create", "Edit", "Execute"]
    assert [span.ok for span in droid.seen(ToolFinished)] == [True] * 3
    assert (repo.path / "b.txt").read_text() == "ho\n"
    assert droid.spend == calls(4)
    assert droid.seen(ContextReported)[-1].limit
    assert "Mind the tangerine." in json.dumps(rig.model.requests[0])


def test_a_denial_stops_the_call_and_the_session_goes_on(rig, repo, start):
    rig.model.script += [execute("rm README.md", "high"), say("understood")]
    droid = start()
    assert droid.turn(allowed=False) == TurnEnded("completed", "", model=DROID_MODEL)
    assert (repo.path / "README.md").exists()
    assert droid.turn().reply == "understood"
    assert droid.spend == calls(2)


@pytest.mark.parametrize(("allowed", "told"), [(True, "[answer] DuckDB"), (False, "your own judgement")])
def test_an_answer_reaches_the_model(rig, start, allowed, told):
    questionnaire = "1. [question] Which database?\n[topic] DB\n[option] SQLite\n[option] Postgres"
    rig.model.script += [call("AskUser", questionnaire=questionnaire), say("done")]
    assert start().turn(allowed=allowed, reason="DuckDB").reply == "done"
    assert told in json.dumps(rig.model.requests[-1]["messages"][-1])


def test_a_401_is_an_error_in_the_providers_words(rig, start):
    rig.model.script += [refuse(401)]
    ended = start().turn()
    assert ended.ending == "error"
    assert "401 scripted refusal" in ended.detail


def test_an_unreported_call_makes_the_spend_incomplete(rig, start):
    rig.model.script += [execute("touch a"), say("done", usage=False)]
    droid = start()
    droid.turn()
    assert droid.spend == calls(1, complete=False)


def test_a_reload_after_sigkill_keeps_the_conversation_and_recovers_the_spend(rig, start):
    rig.model.script += [say("tangerine"), execute("touch a"), execute("touch b"), say("resumed")]
    first = start()
    first.turn()
    counted = first.spend
    first.wire.prompt("go on")
    first.until(PermissionRequested)
    wait_until(lambda: saved_input_tokens(rig, first.opening.session_id) == 2 * INPUT_TOKENS)
    first.process.kill()
    first.process.wait()

    second = start(session_id=first.opening.session_id, counted=counted)
    assert second.events == [
        UsageReported(calls(1), DROID_MODEL, recovered=True),
        SessionOpened(first.opening.session_id, DROID_MODEL, reloaded=True),
    ]
    assert second.turn().reply == "resumed"
    assert len(second.seen(PermissionRequested)) == 1
    assert counted + second.spend == calls(4)
    assert "tangerine" in json.dumps(rig.model.requests[-1])


def saved_input_tokens(rig, session_id):
    [saved] = rig.home.glob(f".factory/sessions/**/{session_id}.settings.json")
    return json.loads(saved.read_text() or "{}").get("tokenUsage", {}).get("inputTokens")


def test_an_unknown_session_is_opened_afresh(start):
    droid = start(session_id="11111111-1111-4111-8111-111111111111")
    assert [type(event) for event in droid.events] == [Warned, SessionOpened]
    assert not droid.opening.reloaded


def test_an_unlisted_custom_model_opens_no_session(start):
    ended = start(model="custom:Missing-0").opening
    assert ended.ending == "error"
    assert DROID_MODEL in ended.detail


def test_closing_while_droid_waits_for_leave_makes_it_exit(rig, repo, start):
    rig.model.script += [execute("rm README.md")]
    droid = start()
    droid.wire.prompt("go")
    droid.until(PermissionRequested)
    droid.wire.close()
    droid.process.stdin.write(droid.wire.outgoing())
    droid.process.stdin.flush()
    assert droid.process.wait(timeout=60) == 0
    assert (repo.path / "README.md").exists()
