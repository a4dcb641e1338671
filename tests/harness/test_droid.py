import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry.events.run import Warned
from foundry.events.session import (
    ContextReported,
    RequestDecided,
    SessionOpened,
    ToolFinished,
    TurnEnded,
    UsageReported,
)
from foundry.events.values import Action, Usage
from tests.harness.droid_peer import CUSTOM, HOSTED, Peer, only, session

TOOL = {"type": "tool_use", "id": "t", "name": "Tool", "input": {}}
OPENINGS = [({}, "initialize_session"), ({"session_id": "s"}, "load_session")]


def tokens(calls, **more):
    return {"inputTokens": 100 * calls, "outputTokens": 7 * calls, **more}


def spend(peer):
    return sum((event.usage for event in only(UsageReported, peer.events)), Usage())


def ask_leave(peer, kind="create", details=None):
    use = {"toolUse": TOOL, "confirmationType": kind, "details": details or {"filePath": "a"}}
    return peer.ask("request_permission", toolUses=[use])


def test_a_session_opens_with_autonomy_off_and_the_system_prompt_appended():
    [request] = Peer(system="Be brief.", model=CUSTOM, effort="high").sent
    assert request["params"] == {
        "machineId": "default",
        "cwd": "/repo",
        "autonomyLevel": "off",
        "interactionMode": "auto",
        "modelId": CUSTOM,
        "reasoningEffort": "high",
        "systemPrompt": {"type": "preset", "preset": "droid", "append": "Be brief."},
    }
    assert "systemPrompt" not in Peer(system=" \n").sent[0]["params"]


@pytest.mark.parametrize(("setup", "method"), OPENINGS)
@pytest.mark.parametrize(("wanted", "actual"), [(CUSTOM, HOSTED), (CUSTOM, CUSTOM), (None, CUSTOM)])
def test_an_unlisted_custom_model_fails_before_any_prompt(setup, method, wanted, actual):
    [ended] = Peer(model=wanted, **setup).respond(method, result=session(actual, [HOSTED]))
    assert ended.ending == "error"
    assert CUSTOM in ended.detail


@pytest.mark.parametrize(("setup", "method"), OPENINGS)
@pytest.mark.parametrize(
    ("response", "ending"),
    [
        ({"error": {"code": -32001, "message": "sign in"}}, "error"),
        ({"id": None, "error": {"code": -32700, "message": "no"}}, "died"),
        ({"result": {"settings": 1}}, "died"),
    ],
)
def test_an_unusable_opening_ends_once(setup, method, response, ending):
    peer = Peer(**setup)
    peer.respond(method, **response)
    peer.respond(method, **response)
    assert [event.ending for event in peer.events] == [ending]


@pytest.mark.parametrize(("wanted", "runs", "warnings"), [(CUSTOM, CUSTOM, 0), ("retired", HOSTED, 1)])
def test_a_reload_switches_only_to_a_listed_model(wanted, runs, warnings):
    peer = Peer(session_id="s", model=wanted)
    assert len(only(Warned, peer.respond("load_session", result=session(HOSTED)))) == warnings
    assert peer.requests("update_session_settings")[0]["params"]["modelId"] == runs
    assert peer.respond("update_session_settings", result={}) == [SessionOpened("s", runs, reloaded=True)]


@pytest.mark.parametrize("code", [-32004, -32601, -32603])
def test_a_refused_reload_is_replaced_by_a_fresh_session_that_counts_from_zero(code):
    peer = Peer(session_id="old", counted=Usage(500, 35))
    assert only(Warned, peer.respond("load_session", error={"code": code, "message": "no"}))
    assert peer.respond("initialize_session", result=session()) == [SessionOpened("s", CUSTOM)]
    peer.wire.prompt("go")
    peer.complete(cumulativeTokenUsage=tokens(1))
    assert spend(peer) == Usage(100, 7)


def test_spend_after_a_reload_counts_even_if_droid_saved_less_than_the_log():
    peer = Peer(session_id="s", counted=Usage(300, 21))
    peer.respond("load_session", result=session(tokenUsage=tokens(1)))
    peer.respond("update_session_settings", result={})
    peer.wire.prompt("go")
    peer.complete(cumulativeTokenUsage=tokens(2))
    assert spend(peer) == Usage(100, 7)


@given(st.lists(st.integers(0, 5)))
def test_repeated_and_stale_totals_count_once_with_subagents(totals):
    peer = Peer.in_turn()
    for calls in totals:
        peer.notify("session_token_usage_changed", tokenUsage=tokens(0), inclusiveTokenUsage=tokens(calls))
    assert spend(peer).tokens == 107 * max(totals, default=0)
    own = tokens(3, cacheReadTokens=5, cacheCreationTokens=6, factoryCredits=1.5)
    peer.complete(cumulativeTokenUsage=own, cumulativeChildTokenUsage=tokens(2))
    assert spend(peer) == Usage(500, 35, 5, 6, credits=1.5)


@pytest.mark.parametrize(("reported", "complete"), [(1, False), (2, True)])
def test_spend_is_incomplete_when_a_model_call_went_unreported(reported, complete):
    peer = Peer.in_turn()
    peer.say("one")
    peer.say("two")
    peer.notify("session_token_usage_changed", tokenUsage=tokens(reported), lastCallTokenUsage=tokens(1))
    peer.complete(tokenUsage=tokens(reported))
    assert spend(peer) == Usage(100 * reported, 7 * reported, complete=complete)


def test_context_is_droids_estimate_and_then_the_last_calls_count():
    peer = Peer.in_turn()
    peer.respond("get_context_stats", result={"used": 90, "limit": 1000})
    peer.notify("session_token_usage_changed", tokenUsage=tokens(3), lastCallTokenUsage=tokens(1))
    assert only(ContextReported, peer.events) == [ContextReported(90, 1000), ContextReported(107, 1000)]


def test_a_subagent_neither_replies_nor_ends_the_turn():
    peer = Peer.in_turn()
    peer.say("mine")
    assert peer.say("theirs", session="child") + peer.complete(session="child") == []
    assert peer.complete()[-1].reply == "mine"


def test_the_model_that_answered_is_the_one_reported():
    peer = Peer.in_turn(HOSTED)
    assert only(Warned, peer.say("done", modelId="fallback"))
    assert [event.model for event in peer.complete(tokenUsage=tokens(1))] == ["fallback"] * 2


@pytest.mark.parametrize("reason", ["completed", "permission_rejected"])
def test_words_before_a_denied_call_are_no_reply(reason):
    peer = Peer.in_turn()
    peer.say('{"status": "success"}', TOOL)
    ask_leave(peer)
    peer.wire.reply(RequestDecided("r", False))
    peer.wire.reply(RequestDecided("r", True))
    finished, ended = peer.complete(reason)
    assert (finished.id, finished.ok) == ("t", False)
    assert ended == TurnEnded("completed", "", model=CUSTOM)
    assert peer.results == [{"selectedOption": "cancel"}]


@pytest.mark.parametrize(
    ("kind", "details", "actions"),
    [
        ("edit", {"filePath": "a"}, [Action("write", "a")]),
        (
            "apply_patch",
            {"filePath": "a", "files": [{"filePath": "a"}, {"filePath": "b", "moveTo": "c"}]},
            [Action("write", path) for path in "abc"],
        ),
        (
            "apply_patch",
            {"filePath": "a", "patchContent": "*** Update File: a\r\n*** Move to: b\n*** Delete File: c\n"},
            [Action("write", path) for path in "abc"],
        ),
        ("exec", {"fullCommand": "x" * 9000, "impactLevel": "low"}, [Action("command", "x" * 9000)]),
        ("mcp_tool", {"impactLevel": "high"}, [Action("other", "Tool", rated_high=True)]),
        ("droid_shield_violation", {"reason": "a key"}, [Action("other", "Tool: a key", rated_high=True)]),
        ("newer_kind", {"title": "Plan"}, [Action("other", "Tool: Plan")]),
    ],
)
def test_a_permission_request_names_all_that_it_covers(kind, details, actions):
    _, request = ask_leave(Peer.in_turn(), kind, details)
    assert list(request.actions) == actions


@pytest.mark.parametrize("more", [{}, {"details": None}, {"details": {"type": "x"}}])
@pytest.mark.parametrize(
    ("name", "input", "action"),
    [
        ("Create", {"file_path": "a"}, Action("write", "a")),
        ("Edit", {"file_path": "a"}, Action("write", "a")),
        ("ApplyPatch", {"input": "*** Add File: a"}, Action("write", "a")),
        ("Execute", {"command": "ls", "riskLevel": "high"}, Action("command", "ls", rated_high=True)),
    ],
)
def test_a_bare_permission_request_is_read_from_its_tool(name, input, action, more):
    use = {"toolUse": TOOL | {"name": name, "input": input}, **more}
    assert Peer.in_turn().ask("request_permission", toolUses=[use])[-1].actions == (action,)


@pytest.mark.parametrize(
    "uses",
    [None, [], [7], [{"toolUse": TOOL}]]
    + [[{"toolUse": TOOL, "confirmationType": kind}] for kind in ("exec", "edit", "apply_patch", "mcp_tool")],
)
def test_an_unreadable_permission_request_is_risky_and_the_turn_goes_on(uses):
    peer = Peer.in_turn()
    [action] = peer.ask("request_permission", toolUses=uses)[-1].actions
    assert (action.kind, action.rated_high) == ("other", True)
    peer.wire.reply(RequestDecided("r", False))
    assert peer.results == [{"selectedOption": "cancel"}]


@pytest.mark.parametrize(
    ("autonomy", "model", "kept"),
    [("off", CUSTOM, True), ("high", CUSTOM, False), (None, CUSTOM, False), ("off", HOSTED, False)],
)
def test_a_session_that_refuses_its_settings_is_kept_only_if_it_has_them(autonomy, model, kept):
    peer = Peer(session_id="s", model=CUSTOM)
    peer.respond("load_session", result=session(settings={"modelId": model, "autonomyLevel": autonomy}))
    [event] = peer.respond("update_session_settings", error={"code": -32601, "message": "no"})
    assert type(event) is (SessionOpened if kept else Warned)
    assert bool(peer.requests("initialize_session")) != kept


@pytest.mark.parametrize(("setup", "method"), OPENINGS)
@pytest.mark.parametrize(("model", "news"), [(None, []), (HOSTED, [Warned]), (CUSTOM, [TurnEnded])])
def test_an_opening_without_settings_fails_only_for_a_custom_model(setup, method, model, news):
    events = Peer("mine", model=model, **setup).respond(method, result={"sessionId": "s"})
    assert [type(event) for event in events if not isinstance(event, SessionOpened)] == news
    assert not news or "mine does not say" in repr(events)


def test_totals_count_once_after_a_turn_and_never_during_a_reload():
    peer = Peer(session_id="s", counted=Usage(100, 7), agent="scout")
    peer.notify("session_token_usage_changed", tokenUsage=tokens(1))
    peer.respond("load_session", result=session())
    peer.respond("update_session_settings", result={})
    peer.wire.prompt("go")
    peer.complete(tokenUsage=tokens(1))
    peer.wire.close()
    for calls in (2, 3, 3):
        peer.notify("session_token_usage_changed", tokenUsage=tokens(calls))
    assert only(UsageReported, peer.events) == [
        UsageReported(Usage(100, 7), CUSTOM),
        UsageReported(Usage(100, 7), CUSTOM, late_from="scout"),
    ]


def test_questions_are_answered_together_and_a_no_leaves_it_to_the_agent():
    peer = Peer.in_turn()
    first, second = peer.ask("ask_user", questions=[{"index": n, "question": f"Q{n}"} for n in (1, 2)])
    peer.wire.reply(RequestDecided(second.id, False, "no input"))
    peer.wire.reply(RequestDecided(second.id, True, "too late"))
    assert peer.results == []
    peer.wire.reply(RequestDecided(first.id, True, "SQLite"))
    assert [answer["answer"] for answer in peer.results[0]["answers"]] == [
        "SQLite",
        "Nobody is available to answer. Use your own judgement. (no input)",
    ]


def test_an_unknown_request_is_refused():
    peer = Peer.in_turn()
    assert peer.ask("newer_method") == []
    assert (peer.sent[-1]["id"], peer.sent[-1]["error"]["code"]) == ("r", -32601)


def test_a_refused_prompt_ends_the_turn():
    [ended] = Peer.in_turn().respond("add_user_message", error={"code": -32603, "message": "busy"})
    assert (ended.ending, ended.detail) == ("error", "droid refused to take the prompt: busy")


def test_long_input_and_output_keep_head_and_tail_but_the_reply_stays_whole():
    peer, long = Peer.in_turn(), f"HEAD{'x' * 100_000}TAIL"
    [started] = peer.say("", TOOL | {"input": {"command": long}})
    [finished] = peer.notify("tool_result", toolUseId="t", content=[{"type": "text", "text": long}])
    for text in (started.title, started.input, finished.output):
        assert len(text) < 4096 and "HEAD" in text and "TAIL" in text
    peer.say(long)
    assert peer.complete()[-1].reply == long


def test_closing_interrupts_cancels_and_closes_once():
    peer = Peer.in_turn()
    ask_leave(peer)
    before = len(peer.sent)
    peer.wire.close()
    peer.wire.close()
    assert [frame.get("method") or frame["result"] for frame in peer.sent[before:]] == [
        "droid.interrupt_session",
        {"selectedOption": "cancel"},
        "droid.close_session",
    ]
    assert [type(event) for event in peer.complete("cancelled")] == [ToolFinished, TurnEnded]
    assert peer.events[-1].ending == "interrupted"


def test_a_turn_that_closing_cut_short_is_never_completed():
    peer = Peer.in_turn()
    peer.say('{"status": "success"}', TOOL)
    ask_leave(peer)
    peer.wire.close()
    assert peer.complete()[-1] == TurnEnded("interrupted", model=CUSTOM)
