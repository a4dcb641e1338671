"""Why a provider turned a turn down: from an error's words, and from the frames of the real agents."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from foundry.events.session import TurnEnded
from foundry.events.values import Refusal
from foundry.harness.droid.oneshot import OneShotWire
from foundry.harness.refusals import refusal_in
from tests.harness import acp_peer, droid_peer

RECORDINGS = Path(__file__).parents[1] / "recordings/refusals"
AGENTS = ("droid", "claude", "codex", "gemini", "opencode")
NINE = 1_893_488_400_000


def recorded(agent, case):
    entries = map(json.loads, (RECORDINGS / f"{agent}.jsonl").read_text().splitlines())
    return [entry for entry in entries if entry["case"] == case]


def play(peer, entries):
    for entry in entries:
        if "line" in entry:
            peer.events += peer.wire.overhear(entry["line"].encode())
        elif isinstance(peer, droid_peer.Peer):
            peer.send(entry["frame"])
        else:
            peer.send(**entry["frame"] | ({"id": peer.request["id"]} if "id" in entry["frame"] else {}))
    return peer


def played(agent, case):
    peer = droid_peer.Peer.in_turn() if agent == "droid" else acp_peer.Peer(agent).begin()
    return play(peer, recorded(agent, case))


def endings(peer):
    return droid_peer.only(TurnEnded, peer.events)


def refusal(peer):
    [ended] = endings(peer)
    assert ended.ending == "error"
    return ended.refusal


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("429 Slow down. Please try again in 1m30.5s.", Refusal("rate_limit", retry_after_s=90.5)),
        ("Rate limit reached. Try again in 250ms", Refusal("rate_limit", retry_after_s=0.25)),
        ("429 Temporarily limiting requests (not your usage limit)", Refusal("rate_limit")),
        ("status 529, retry after 2 minutes", Refusal("outage", retry_after_s=120)),
        ("read ECONNRESET", Refusal("outage")),
        ("402 Payment Required: weekly limit (resets in 1h 5min)", Refusal("quota", retry_after_s=3900)),
        ("400 API usage limits. You will regain access on 2030-01-01 at 09:00 UTC.", Refusal("quota", NINE)),
        ("Usage limit reached, resets at 2030-01-01T10:00:00+01:00", Refusal("quota", NINE)),
        ("Usage limit reached, resets at 2030-13-01T10:00:00Z", Refusal("quota")),
        ("You've hit your usage limit. Purchase more credits or try again at 9:21 AM.", Refusal("quota")),
        ("429 You exceeded your current quota. See https://ai.google.dev/rate-limits", Refusal("quota")),
        ("429 You exceeded your current quota, please check your plan.", Refusal("billing")),
        ("429 Quota exceeded for metric: requests, limit: 0. Please retry in 40s.", Refusal("billing")),
        ("402 Payment Required", Refusal("billing")),
        ("400 API key not valid.", Refusal("auth")),
        ("403 No. Try again in 5s", Refusal("auth")),
        ("400 `tool_use` ids were found without `tool_result` blocks", Refusal("conversation")),
        ("400 Could not process image", Refusal("conversation")),
        ("400 Unknown parameter: rate_limit", None),
        ("404 The model `overloaded-1` does not exist", None),
        ("Error: 500ms is no valid timeout, at file.js:503:12 on port 4290", None),
    ],
)
def test_what_an_errors_words_mean(words, expected):
    assert refusal_in(words) == expected


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(
    "case", ["rate_limit", "outage", "down", "billing", "auth", "conversation", "missing"]
)
def test_each_agents_error_has_its_cause(agent, case):
    cause = {"down": "outage", "missing": None}.get(case, case)

    assert refusal(played(agent, case)) == (cause and Refusal(cause))


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_meter_gives_a_spent_quota_its_reset(agent):
    meter = recorded(agent, "quota")
    [pool] = next(e["frame"]["params"]["pools"] for e in meter if "exceeded" in json.dumps(e))
    resets_at = 1000 * datetime.fromisoformat(pool["meters"][0]["resetsAt"]).timestamp()

    assert refusal(played(agent, "quota")) == Refusal("quota", resets_at)


@pytest.mark.parametrize("agent", ["droid", "gemini", "opencode"])
def test_the_words_give_a_spent_quota_its_wait(agent):
    spent = refusal(played(agent, "quota"))

    assert spent.cause == "quota" and 3500 < spent.retry_after_s <= 3600


def test_codex_may_blank_its_meter_before_the_error():
    *before, error = recorded("codex", "quota")
    peer = play(acp_peer.Peer("codex").begin(), before)
    peer.send(method="quota/status_update", params={"pools": [{"poolId": "codex", "meters": []}]})

    assert refusal(play(peer, [error])).resets_at


def test_droids_own_advice_gives_no_cause():
    assert refusal(played("droid", "payment")) == Refusal("quota")
    assert refusal(played("droid", "invalid")) is None


def test_a_turn_that_is_cut_short_is_stopped():
    assert played("droid", "outage").requests("interrupt_session")
    assert played("gemini", "outage").sent[-1]["method"] == "session/cancel"


@pytest.mark.parametrize("agent", ["codex", "opencode"])
def test_a_sleep_of_unstated_length_is_a_stall_until_the_model_is_heard(agent):
    asleep, woken = played(agent, "long"), played(agent, "long")
    woken.update("agent_thought_chunk", content={"type": "text", "text": "Hm"})

    assert endings(asleep) == [] and asleep.wire.stall
    assert [ended.refusal for ended in asleep.wire.give_up()] == [Refusal("rate_limit")]
    assert (asleep.wire.stall, woken.wire.stall, woken.wire.give_up()) == (None, None, [])


def test_a_log_line_that_arrives_late_does_not_stall_a_running_tool():
    peer = acp_peer.Peer("opencode").begin()
    peer.update("tool_call", toolCallId="c", status="in_progress")

    assert play(peer, recorded("opencode", "long")).wire.stall is None


@pytest.mark.parametrize("other", [("small=false", "small=true"), ("session.id=s", "session.id=t")])
def test_the_failure_of_a_side_call_is_not_the_turns(other):
    peer = acp_peer.Peer("opencode").begin()
    [entry] = recorded("opencode", "quota")

    assert peer.wire.overhear(entry["line"].replace(*other).encode()) == []


def test_failures_between_calls_that_succeed_do_not_add_up():
    peer = acp_peer.Peer("codex").begin()
    for id in "abcd":
        play(peer, recorded("codex", "long")).update("tool_call", toolCallId=id, status="completed")
    play(peer, recorded("codex", "long")).refuse(-32603, "Something else")

    assert refusal(peer) is None


@pytest.mark.parametrize(("later", "works_on"), [("rate_limit", False), ("outage", False), ("quota", True)])
def test_a_stale_meter_does_not_colour_a_later_error(later, works_on):
    peer = play(acp_peer.Peer("claude").begin(), recorded("claude", "quota")[:-1])
    if works_on:
        peer.update("tool_call", toolCallId="c", status="completed")

    assert refusal(play(peer, recorded("claude", later)[-1:])) == Refusal(later)


def test_claude_is_not_left_to_a_long_sleep():
    [retry, *_] = recorded("claude", "rate_limit")
    retry["frame"]["params"]["message"]["retry_delay_ms"] = 50_000

    assert refusal(play(acp_peer.Peer("claude").begin(), [retry])) == Refusal("rate_limit", retry_after_s=50)


@pytest.mark.parametrize("agent", ["codex", "gemini", "mine"])
def test_the_models_own_words_are_no_refusal(agent):
    peer = acp_peer.Peer(agent).begin()
    notice = "**Plan**\n[Retry 1/10] Usage limit reached. Retrying in 60s..."
    peer.update("agent_thought_chunk", content={"type": "text", "text": notice})
    peer.say("429 Too Many Requests")
    peer.update("session_info_update", _meta={"codex": {"threadStatus": {"type": "systemError"}}})
    peer.answer(stopReason="end_turn")

    assert refusal(peer) is None


@pytest.mark.parametrize(
    ("code", "message", "cause"),
    [
        (-32000, "Sign in", "auth"),
        (-32003, "Spent", "quota"),
        (-32603, "HTTP 503", "outage"),
        (429, "No", "rate_limit"),
        (500, "Cannot read properties of undefined", None),
    ],
)
def test_an_unknown_agent_is_read_by_its_code_and_words_also_as_it_opens(code, message, cause):
    opening, working = acp_peer.Peer(), acp_peer.Peer().begin()
    opening.refuse(code, message)
    working.refuse(code, message)

    assert refusal(opening) == refusal(working) == (cause and Refusal(cause))


@pytest.mark.parametrize(("agent", "expected"), [("gemini", Refusal("conversation")), ("claude", None)])
def test_only_gemini_means_the_context_by_max_tokens(agent, expected):
    peer = acp_peer.Peer(agent).begin()
    peer.answer(stopReason="max_tokens")

    assert refusal(peer) == expected


def test_droid_without_a_login_refuses_to_open():
    peer = droid_peer.Peer(session_id="s")
    peer.respond("load_session", error={"code": -32001, "message": "No"})

    assert refusal(peer) == Refusal("auth")


@pytest.mark.parametrize(
    ("result", "expected"),
    [("429 Slow down", Refusal("rate_limit")), ("Exec failed", None), ("I will add a rate limit.", None)],
)
def test_one_shot_droid_is_read_only_where_it_quotes_an_error(result, expected):
    line = json.dumps({"type": "result", "is_error": True, "result": result}).encode()

    assert OneShotWire("droid", None).receive(line)[-1].refusal == expected
