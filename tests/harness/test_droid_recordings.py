import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry.events.run import Warned
from foundry.events.session import (
    AgentAsked,
    PermissionRequested,
    SessionOpened,
    ToolFinished,
    ToolStarted,
    TurnEnded,
    UsageReported,
)
from foundry.events.values import Action, Usage
from tests.harness.droid_peer import CUSTOM, HOSTED, Peer, only, recording

CALL = Usage(100, 7)


def play(name, **setup):
    return Peer(**setup).play(recording(name))


def test_streamed_tool_calls_become_one_span_each_and_each_model_call_counts_once():
    events = play("two-turns-with-tools")
    spans = [(type(event), event.id) for event in only(ToolStarted | ToolFinished, events)]
    assert spans == [(kind, id) for id in ("call_1", "call_2") for kind in (ToolStarted, ToolFinished)]
    assert only(ToolStarted, events)[0].title == "/repo/a.txt"
    assert '"content"' in only(ToolStarted, events)[0].input
    assert only(UsageReported, events) == [UsageReported(CALL, CUSTOM)] * 4
    assert [turn.ending for turn in only(TurnEnded, events)] == ["completed"] * 2


def test_a_denial_ends_the_turn_without_a_reply_and_the_next_goes_on():
    peer = Peer()
    events = peer.play(recording("permission-allowed-then-denied"))
    assert [request.actions for request in only(PermissionRequested, events)] == [
        (Action("write", "/repo/a.txt"),),
        (Action("command", "rm -rf a.txt", rated_high=True),),
    ]
    order = [type(event) for event in only(ToolStarted | PermissionRequested | ToolFinished, events)]
    assert order == [ToolStarted, PermissionRequested, ToolFinished] * 2
    assert peer.results == [{"selectedOption": "proceed_once"}, {"selectedOption": "cancel"}]
    assert only(TurnEnded, events) == [
        TurnEnded("completed", "", model=CUSTOM),
        TurnEnded("completed", "after denial", model=CUSTOM),
    ]


def test_a_question_is_put_and_answered():
    peer = Peer()
    [asked] = only(AgentAsked, peer.play(recording("ask-user")))
    assert (asked.text, asked.options) == ("Which database?", ("SQLite", "Postgres"))
    assert peer.results == [{"answers": [{"index": 1, "question": "Which database?", "answer": "Postgres"}]}]


def test_zeros_are_not_reported_as_spend():
    events = play("no-usage")
    assert only(UsageReported, events) == []
    assert events[-1] == TurnEnded("completed", "x", model=CUSTOM)


@pytest.mark.parametrize(
    ("name", "words", "needs_login"),
    [("model-401", "401 scripted error", False), ("not-logged-in", "No access token available", True)],
)
def test_a_refusal_carries_the_providers_words(name, words, needs_login):
    [turn] = only(TurnEnded, play(name))
    assert turn.ending == "error"
    assert words in turn.detail
    assert ("Run `droid` and sign in" in turn.detail) == needs_login


def test_a_replaced_hosted_model_is_a_warning():
    warned, opened, *_ = play("unknown-model", model="no-such-model")
    assert warned == Warned(f"droid does not offer the model no-such-model, so {HOSTED} runs in its place.")
    assert opened.model == HOSTED


def test_an_interrupted_call_finishes_once():
    events = play("interrupt")
    assert [(span.id, span.ok) for span in only(ToolFinished, events)] == [("call_1", False)]
    assert only(TurnEnded, events) == [TurnEnded("interrupted", model=CUSTOM)]


def test_a_reload_recovers_lost_spend_and_turns_autonomy_off():
    entries = recording("load-session-after-kill")
    id = entries[0]["frame"]["params"]["sessionId"]
    peer = Peer(session_id=id, counted=CALL)
    events = peer.play(entries)
    assert events[:2] == [UsageReported(CALL, CUSTOM, recovered=True), SessionOpened(id, CUSTOM, True)]
    assert only(UsageReported, events[2:]) == [UsageReported(CALL, CUSTOM)]
    assert peer.requests("update_session_settings")[0]["params"]["autonomyLevel"] == "off"
    assert events[-1].reply == "resumed"


def places(value):
    """Every (container, key) in a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


junk = st.sampled_from([None, True, -1, 2**70, 1e308, float("nan"), "", "\ud83d", [], [[]], {}, {"a": []}])


@given(st.sampled_from(["permission-allowed-then-denied", "ask-user", "model-401"]), st.data())
def test_damaged_frames_never_raise_leave_a_span_open_or_end_a_turn_twice(name, data):
    entries = recording(name)
    frames = [entry["frame"] for entry in entries if entry["from"] == "droid"]
    spots = [spot for frame in frames for spot in places(frame)]
    for index, value in data.draw(st.lists(st.tuples(st.integers(0, len(spots) - 1), junk), min_size=5)):
        container, key = spots[index]
        container[key] = value
    peer = Peer()
    events = peer.play(entries)
    peer.send({"id": None, "error": {"code": -32700}})
    assert len(only(ToolStarted, events)) == len(only(ToolFinished, events))
    assert len(only(TurnEnded | SessionOpened, events)) == 1 + len(peer.requests("add_user_message"))


@given(st.binary())
def test_noise_changes_nothing(noise):
    peer = Peer.in_turn()
    peer.say("done")
    assert peer.wire.receive(noise) == []
    assert peer.complete() == [TurnEnded("completed", "done", model=CUSTOM)]
