"""When Foundry sends ACP's `authenticate`, and when it must not."""

import subprocess

import pytest

from foundry.events.session import SessionOpened, TurnEnded
from tests.harness.acp_peer import Peer

KEY = {"id": "api-key", "name": "API Key"}
BROWSER = {"id": "chat-gpt", "name": "ChatGPT"}
BY_VARIABLE = {"id": "token", "name": "Token", "type": "env_var", "vars": [{"name": "MY_TOKEN"}]}


def refused(peer, *methods, agent="mine"):
    peer.answer(
        protocolVersion=1,
        agentCapabilities={"loadSession": True},
        agentInfo={"name": agent},
        authMethods=methods,
    )
    peer.refuse(-32000, "Authentication required")
    return peer


@pytest.mark.parametrize("method", [KEY, BY_VARIABLE, {"id": "k", "name": "K", "_meta": {"api-key": {}}}])
@pytest.mark.parametrize("session", [None, "s"])
def test_a_method_that_needs_no_person_is_used_and_no_key_is_sent(method, session):
    peer = refused(Peer(environ={"MY_TOKEN": "hush"}, session_id=session), BROWSER, method)

    assert (peer.request["method"], peer.request["params"]) == ("authenticate", {"methodId": method["id"]})
    peer.answer()
    peer.answer(sessionId="s")

    assert peer.events == [SessionOpened("s", None, bool(session))] and "hush" not in str(peer.sent)


@pytest.mark.parametrize(
    "method",
    [BROWSER, BY_VARIABLE, KEY | {"type": "terminal"}, KEY | {"description": "Make one in your browser"}, 7],
)
def test_any_other_is_left_to_the_user(method):
    peer = refused(Peer(), method)

    assert peer.request["method"] == "session/new" and peer.events[-1].refusal.cause == "auth"


def test_each_method_is_tried_once():
    peer = refused(Peer(), KEY, KEY | {"id": "other"})
    peer.refuse(-32603, "MY_KEY is not set")
    peer.answer()
    peer.refuse(-32000, "Authentication required")

    assert [frame["method"] for frame in peer.sent].count("authenticate") == 2
    assert peer.events[-1].refusal.cause == "auth"


def test_an_agent_that_asks_only_at_the_prompt_gets_the_prompt_again():
    peer = Peer()
    peer.answer(protocolVersion=1, authMethods=[KEY])
    peer.answer(sessionId="s")
    peer.wire.prompt("Go")
    prompt = peer.request["params"]
    peer.refuse(-32000, "Authentication required")
    peer.answer()

    assert peer.request["params"] == prompt
    peer.answer(stopReason="end_turn")
    assert [ended.ending for ended in peer.of(TurnEnded)] == ["completed"]


def test_gemini_is_never_signed_in_since_that_deletes_its_login():
    peer = refused(Peer(), {"id": "gemini-api-key", "name": "Gemini API key"}, agent="gemini-cli")

    assert peer.request["method"] == "session/new" and peer.launch.second_try() is None


def test_codex_is_signed_in_only_with_a_key_and_once_it_is_started_to_store_none():
    assert refused(Peer("codex"), KEY).launch.second_try() is None
    peer = Peer("codex", {"CODEX_API_KEY": "hush", "CODEX_PATH": "echo"})
    assert peer.launch.second_try() is None

    again = refused(peer, KEY).launch.second_try()

    assert peer.request["method"] == "session/new"
    arguments = subprocess.check_output([again.env["CODEX_PATH"], "app-server"], text=True)
    assert arguments == 'app-server -c cli_auth_credentials_store="ephemeral"\n'
