"""The ACP wire, where the recordings do not go."""

import pytest

from foundry.events.run import Warned
from foundry.events.session import SessionOpened, TurnEnded, UsageReported
from foundry.events.values import Action, Usage
from tests.harness.acp_peer import OPTIONS, Peer


def modes(*ids):
    return {"currentModeId": ids[0], "availableModes": [{"id": id} for id in ids]}


def option(category, *values):
    choices = [{"group": "all", "options": [{"value": value} for value in values]}]
    return {"id": f"{category}-id", "category": category, "currentValue": values[0], "options": choices}


def writes(*paths):
    return tuple(Action("write", path) for path in paths)


def text(words):
    return [{"type": "content", "content": {"type": "text", "text": words}}]


@pytest.mark.parametrize(
    ("call", "actions"),
    [
        ({"kind": "delete", "locations": [{"path": "/a"}, {"path": "/b"}]}, writes("/a", "/b")),
        ({"kind": "move", "rawInput": {"source": "a", "destination": "b"}}, writes("a", "b")),
        (
            {
                "kind": "edit",
                "rawInput": {"patchText": "*** Delete File: a\n*** Update File: b\n*** Move to: c"},
            },
            writes("a", "b", "c"),
        ),
        (
            {
                "kind": "edit",
                "rawInput": {"filepath": "a, b", "files": [{"filePath": "/a", "movePath": "/b"}]},
            },
            writes("/a", "/b"),
        ),
        ({"kind": "edit", "title": "Edit"}, (Action("other", "Edit", rated_high=True),)),
        ({"kind": "switch_mode", "title": "Ready?"}, (Action("other", "Ready?", rated_high=True),)),
        ({"title": "Grant", "rawInput": {"permissions": {}}}, (Action("other", "Grant", rated_high=True),)),
        (
            {
                "kind": "execute",
                "rawInput": {"command": ["sh", "-c", "git push"], "cwd": "/a", "workdir": "/b"},
            },
            (Action("command", "sh -c 'git push'", cwd="/b"),),
        ),
        ({"rawInput": {"command": "git", "args": ["push"]}}, (Action("command", "git push"),)),
        (
            {"kind": "execute", "title": "make", "content": text("[in a/[id]] (see [this] (it builds))")},
            (Action("command", "make", cwd="a/[id]"),),
        ),
        ({"kind": "read", "locations": [{"path": "/a"}]}, (Action("read", "/a"),)),
        ({"kind": "fetch", "title": "The docs"}, (Action("other", "The docs"),)),
    ],
)
def test_a_request_names_all_that_it_would_do(call, actions):
    assert Peer().begin().ask(**call).actions == actions


def test_a_request_about_an_outside_folder_is_judged_as_the_call_that_it_is_for():
    peer = Peer().begin()
    peer.update("tool_call", toolCallId="c", kind="edit")

    request = peer.ask(kind="other", locations=[{"path": "/tmp"}], rawInput={"filepath": "/tmp/a"})

    assert request.actions == writes("/tmp/a")


def test_leave_is_never_given_for_good():
    peer = Peer().begin()
    peer.ask(options=OPTIONS[:1])

    assert peer.decide(True) == {"outcome": "cancelled"}
    assert "just once" in peer.of(Warned)[0].text


@pytest.mark.parametrize("stop", ["end_turn", "cancelled"])
def test_a_turn_that_a_denial_ended_has_no_reply(stop):
    peer = Peer().begin()
    peer.ask()
    peer.say('{"status": "success"}')
    peer.decide(False)
    peer.answer(stopReason=stop)

    assert peer.events[-1] == TurnEnded("completed")


@pytest.mark.parametrize("stop", ["refusal", "max_tokens", "max_turn_requests", "end_turn"])
def test_a_bad_ending_is_an_error_in_the_providers_words(stop):
    peer = Peer().begin()
    if stop == "end_turn":
        peer.update("session_info_update", _meta={"codex": {"threadStatus": {"type": "systemError"}}})
    peer.say("Out of quota")
    peer.answer(stopReason=stop)

    assert peer.events[-1].ending == "error" and peer.events[-1].detail.endswith("): Out of quota")


def test_notices_and_subagents_stay_out_of_the_reply():
    peer = Peer().begin()
    peer.say("Done")
    peer.say("Me too", session="child")
    peer.update("notice", severity="warning", title="Switched model")
    peer.answer(stopReason="end_turn")

    assert peer.events[-2:] == [Warned("mine: Switched model"), TurnEnded("completed", "Done")]


def test_an_edit_that_was_not_asked_for_is_reported():
    peer = Peer().begin()
    peer.update("tool_call", toolCallId="c", kind="edit", status="completed")
    peer.answer(stopReason="end_turn")

    assert "without asking" in peer.of(Warned)[0].text


def test_closing_cancels_the_turn_and_its_requests_and_still_counts_the_spend():
    peer = Peer().begin()
    peer.ask()
    peer.wire.close()
    peer.answer(stopReason="cancelled", usage={"totalTokens": 3, "inputTokens": 2, "outputTokens": 1})

    assert peer.sent[-2]["method"] == "session/cancel"
    assert peer.sent[-1]["result"] == {"outcome": {"outcome": "cancelled"}}
    assert peer.events[-2:] == [UsageReported(Usage(2, 1)), TurnEnded("interrupted")]


def test_an_unknown_request_is_refused_even_with_the_id_of_our_prompt():
    peer = Peer().begin()
    peer.send(id=peer.request["id"], method="terminal/create", params={})

    assert peer.sent[-1]["error"]["code"] == -32601 and peer.of(TurnEnded) == []


@pytest.mark.parametrize(
    ("total", "input", "output"), [(130, 100, 30), (130, 60, 30), (130, 60, 25), (130, 100, 25)]
)
def test_cache_and_thoughts_count_once_wherever_the_agent_puts_them(total, input, output):
    peer = Peer().begin()
    usage = {"totalTokens": total, "inputTokens": input, "outputTokens": output}
    peer.answer(stopReason="end_turn", usage=usage | {"cachedReadTokens": 40, "thoughtTokens": 5})

    assert peer.of(UsageReported)[0].usage == Usage(60, 30, 40)


def test_the_first_prompt_alone_carries_the_system_prompt_and_none_is_a_slash_command():
    peer = Peer(system="Be brief.").begin()
    peer.answer(stopReason="end_turn")
    peer.wire.prompt("/logout is broken")

    prompts = [frame["params"]["prompt"][0]["text"] for frame in peer.sent[2:]]
    assert prompts == ["Be brief.\n\nGo", "Your task:\n\n/logout is broken"]


def test_a_lost_session_starts_afresh_and_says_so():
    peer = Peer(session_id="old")
    peer.answer(protocolVersion=1, agentCapabilities={"sessionCapabilities": {"resume": {}}})
    assert peer.request["method"] == "session/resume"
    peer.update("notice", severity="warning", title="Resuming with another model")
    peer.refuse(-32002, "Not found")
    peer.answer(sessionId="new")

    assert "afresh" in peer.events[0].text and peer.events[1] == SessionOpened("new", None)


def test_model_effort_and_mode_are_chosen_in_that_order():
    peer = Peer(model="b", effort="high").open(
        configOptions=[option("model", "a", "b")], modes=modes("auto", "default")
    )
    peer.answer(configOptions=[option("model", "b", "a"), option("thought_level", "low", "high")])
    peer.answer()
    peer.answer()

    chosen = [frame["params"].get("value") or frame["params"]["modeId"] for frame in peer.sent[2:]]
    assert chosen == ["b", "high", "default"] and peer.events == [SessionOpened("s", "b")]


def test_a_refused_model_fails_the_opening_and_names_the_others():
    peer = Peer(model="z").open(configOptions=[option("model", "a", "b")])
    peer.refuse(-32602, "Invalid params")

    assert peer.events[0].ending == "error" and "model z (it lists a, b)" in peer.events[0].detail


def test_what_an_unknown_agent_cannot_be_set_to_is_said():
    peer = Peer(model="b", effort="high").open(modes=modes("wild"))

    model, effort, mode = (warning.text for warning in peer.of(Warned))
    assert "in place of b" in model and "effort high" in effort and "without permission" in mode


def test_a_known_agent_that_will_not_ask_gets_no_prompt():
    lacking, refusing = (
        Peer("codex").open(modes=modes("agent")),
        Peer("claude").open(modes=modes("auto", "default")),
    )
    refusing.refuse(-32603, "No")

    assert [event.ending for event in lacking.events + refusing.events] == ["error", "error"]


def test_an_agent_that_leaves_the_asking_mode_is_put_back():
    peer = Peer().open(modes=modes("auto", "default"))
    peer.answer()
    peer.wire.prompt("Go")
    peer.update("current_mode_update", currentModeId="auto")
    assert peer.request["params"]["modeId"] == "default"
    peer.refuse(-32603, "No")

    assert peer.events[-1].ending == "error" and peer.sent[-1]["method"] == "session/cancel"


def test_a_fall_back_to_another_model_is_said():
    peer = Peer(model="pro").open(models={"currentModelId": "auto", "availableModels": []})
    assert peer.request["params"]["modelId"] == "pro"
    peer.answer()
    peer.wire.prompt("Go")
    peer.answer(
        stopReason="end_turn", _meta={"quota": {"model_usage": [{"model": "lite", "token_count": {}}]}}
    )

    assert peer.events[-2:] == [
        Warned("mine answered with lite in place of pro."),
        TurnEnded("completed", model="lite"),
    ]


@pytest.mark.parametrize("saved", [0, 0.5, 1])
def test_claude_is_asked_how_much_of_its_total_survived_a_reload(saved):
    peer = Peer("claude", session_id="s", counted=Usage(1, usd=1))
    agent = {"name": "@agentclientprotocol/claude-agent-acp"}
    peer.answer(protocolVersion=1, agentCapabilities={"loadSession": True}, agentInfo=agent)
    peer.answer()
    assert peer.request["params"]["prompt"][0]["text"] == "/cost"
    peer.send(method="_claude/sdkMessage", params={"message": {"total_cost_usd": saved}})
    peer.answer(stopReason="end_turn")
    peer.wire.prompt("Go")
    peer.update("usage_update", used=1, size=2, cost={"amount": saved + 2, "currency": "USD"})
    peer.answer(stopReason="end_turn")

    assert peer.of(UsageReported)[0].usage.usd == 2


@pytest.mark.parametrize(("allowed", "reply"), [(True, "Done"), (False, "")])
def test_the_last_words_are_the_reply_if_only_calls_follow_and_none_is_denied(allowed, reply):
    peer = Peer().begin()
    peer.say("Done", session=None)
    peer.update("tool_call", toolCallId="todo", status="completed")
    peer.ask()
    peer.decide(allowed)
    peer.answer(stopReason="end_turn")

    assert peer.events[-1] == TurnEnded("completed", reply)
