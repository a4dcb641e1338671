"""The ACP wire against what four real agents sent."""

import json
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import json as strict_json

from foundry.events.run import Warned
from foundry.events.session import (
    ContextReported,
    PermissionRequested,
    SessionOpened,
    ToolFinished,
    ToolStarted,
    TurnEnded,
    UsageReported,
)
from foundry.events.values import Action, Usage
from foundry.harness.jsonrpc import LineBuffer
from tests.harness.acp_peer import Peer

MODELS = {
    "claude": "claude-opus-5-5",
    "codex": "gpt-5.5",
    "gemini": "gemini-2.5-pro",
    "opencode": "mock/scripted",
}
each_agent = pytest.mark.parametrize("agent", MODELS)


@cache
def connections(agent):
    """The first process, and the one that reloaded its session."""
    lines = (Path(__file__).parents[1] / "recordings" / "acp" / f"{agent}.jsonl").read_text().splitlines()
    entries = [json.loads(line) for line in lines]
    second = [n for n, entry in enumerate(entries) if entry["frame"].get("method") == "initialize"][1]
    return entries[:second], entries[second:]


def play(peer, entries, deliver=None):
    """Acts as the recorded client did, and gives the recorded responses the ids of our own requests."""
    for entry in entries:
        frame = entry["frame"]
        if entry["from"] == "agent":
            if (
                "method" in frame
                or not peer.of(SessionOpened)
                or "stopReason" in str(frame)
                or "error" in frame
            ):
                frame = frame if "method" in frame else frame | {"id": peer.request["id"]}
                deliver(frame) if deliver else peer.send(**frame)
            if "method" not in frame and peer.request["method"].startswith("session/set_"):
                peer.answer()
                if "/cost" in str(peer.request):  # The recorded process was killed, so it saved no total.
                    peer.send(method="_claude/sdkMessage", params={"message": {"total_cost_usd": 0}})
                    peer.answer(stopReason="end_turn")
        elif frame.get("method") == "session/prompt" and peer.of(SessionOpened):
            peer.wire.prompt(frame["params"]["prompt"][0]["text"])
        elif "result" in frame:
            allowed = frame["result"]["outcome"]["optionId"] not in ("reject", "cancel")
            outcome = peer.decide(allowed, str(frame["id"])) if not deliver else None
            assert deliver or outcome == frame["result"]["outcome"]
    return peer


@each_agent
def test_turns_end_as_they_really_did(agent):
    peer = play(Peer(agent), connections(agent)[0])

    first, second, denied, cancelled, refused = peer.of(TurnEnded)
    assert first == TurnEnded("completed", '{"status":"success"}', model=MODELS[agent])
    assert second.reply == "second answer"
    assert (denied.ending, denied.reply) == ("completed", "I was refused." * (agent in ("claude", "gemini")))
    assert cancelled.ending == "error", "Foundry did not ask for that stop"
    assert refused.ending == "error" and "sign in" in refused.detail
    assert "scripted error" in refused.detail or agent == "codex"
    assert peer.of(Warned) == [] and peer.of(ContextReported)[0].limit >= 100_000


@each_agent
def test_requests_become_actions_and_calls_become_spans(agent):
    peer = play(Peer(agent), connections(agent)[0])

    write, second, *_ = (request.actions for request in peer.of(PermissionRequested))
    assert write == (Action("write", "/repo/a.txt"),)
    if agent != "codex":
        assert second == (
            Action("command", "cat a.txt && touch b.txt", cwd=None if agent == "claude" else "/repo"),
        )
    started, finished = peer.of(ToolStarted), peer.of(ToolFinished)
    assert [span.id for span in started] == [span.id for span in finished]
    assert [span.title for span in started][2:] == ["/repo/no.txt", "tail -f README"]
    assert [span.ok for span in finished][:3] == [True, True, False] and finished[1].output.strip() == "hi"


@pytest.mark.parametrize(
    ("agent", "first", "after_reload"),
    [
        ("claude", Usage(1807, 33, 1200, usd=0.008128), Usage(600, 10, 400, usd=0.002768)),
        ("codex", Usage(1800, 30, 1200), Usage(600, 10, 400)),
        ("gemini", Usage(1800, 30, 1200), Usage(600, 10, 400)),
        ("opencode", Usage(600, 10, 400, usd=0.00222, complete=False), Usage(600, 10, 400, usd=0.00074)),
    ],
)
def test_spend_is_counted_once_and_a_reload_repeats_no_history(agent, first, after_reload):
    before = play(Peer(agent), connections(agent)[0])
    spends = [report.usage for report in before.of(UsageReported)]
    id = before.of(SessionOpened)[0].session_id

    after = play(Peer(agent, session_id=id, counted=sum(spends, Usage())), connections(agent)[1])

    assert spends[0] == first
    assert after.of(UsageReported) == [UsageReported(after_reload, MODELS[agent])]
    assert after.events[0].reloaded and after.of(ToolStarted) == []
    assert after.events[-1].reply == "still here"
    assert after.sent[2]["method"].startswith("session/set_"), "the mode is set again"


@pytest.mark.parametrize("name", ["codex", "mine"])
def test_an_agent_is_known_by_what_it_calls_itself(name):
    peer = play(Peer(name, system="Be brief."), connections("codex")[0])

    assert peer.sent[2]["params"]["modeId"] == "read-only"
    system = peer.sent[1]["params"]["systemPrompt"]["content"][0]["text"]
    assert system.startswith("Be brief.") and "require_escalated" in system


@settings(max_examples=10, deadline=None)
@given(st.sampled_from(list(MODELS)), st.integers(1, 500))
def test_the_size_of_the_chunks_changes_nothing(agent, size):
    def in_chunks_of(size):
        peer, lines = Peer(agent), LineBuffer()

        def deliver(frame):
            stream = b"noise\n" + json.dumps(frame).encode() + b"\r\n"
            for start in range(0, len(stream), size):
                for line in lines.feed(stream[start : start + size]):
                    peer.events += peer.wire.receive(line)

        return play(peer, connections(agent)[0], deliver).events

    assert in_chunks_of(size) == in_chunks_of(10**6)


JUNK = (None, True, -1, 10**400, 1e999, "", "\ud83d", "x" * 100_000, [], [None], [{}], {}, {"options": 1})


@settings(max_examples=60, deadline=None)
@given(st.sampled_from(list(MODELS)), st.randoms(use_true_random=False))
def test_no_malformed_or_oversized_value_raises_or_spoils_an_event(agent, random):
    def spoiled(value):
        if isinstance(value, dict | list) and value and random.random() < 0.85:
            copy = value.copy()
            key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
            copy[key] = spoiled(value[key])
            return copy
        return random.choice(JUNK)

    peer = Peer(agent)

    def deliver(frame):
        for each in (spoiled(frame), frame) if random.random() < 0.3 else (frame,):
            peer.events += peer.wire.receive(json.dumps(each).encode())

    play(peer, connections(agent)[0], deliver)

    for event in peer.events:
        assert strict_json.decode(strict_json.encode(event), type=type(event)) == event
