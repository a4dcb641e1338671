import json
import os

import psutil
import pytest
from droid_sdk.schemas.client import GetContextStatsResult, InitializeSessionResult, LoadSessionResult

from foundry.testing import (
    Script,
    Transcript,
    Turn,
    ask,
    die,
    envelope,
    flood,
    hang,
    provider_error,
    raw,
    read,
    run,
    say,
    sneak,
    unreported,
    usage,
    wait_for,
    write,
)
from tests.support.waiting import wait_until

AGAIN = "Your last turn was interrupted.\n\n"
VERSIONS = {"factoryApiVersion": "1.0.0", "factoryProtocolVersion": "1.151.0", "type": "request"}


@pytest.mark.parametrize("frame", [{"id": "1"}, {"id": 2, **VERSIONS}])
def test_plain_json_rpc_and_numeric_ids_are_rejected(launch, frame):
    agent = launch()
    agent.write({"jsonrpc": "2.0", "method": "droid.close_session", "params": {}} | frame)
    response = agent.response()
    assert (response["id"], response["error"]["code"]) == (None, -32700)


def test_bad_requests_are_refused(launch):
    agent = launch().start()
    assert agent.call("add_user_message", message="x")["error"] == {
        "code": -32602,
        "message": "Invalid request for droid.add_user_message: params.text: Required",
    }
    assert agent.call("load_session", sessionId="nobody")["error"]["code"] == -32004
    assert agent.call("sing")["error"]["code"] == -32601


def test_an_unknown_model_is_replaced_at_start_and_accepted_on_update(launch):
    agent = launch(Turn(), models=["small", "big"]).start(modelId="nope")
    assert InitializeSessionResult.model_validate(agent.started).settings.model_id == "small"
    agent.send("update_session_settings", modelId="nope")
    assert agent.until("settings_updated")[-1]["settings"]["modelId"] == "nope"


def test_only_flat_settings_stop_the_asking(launch):
    agent = launch(Turn(write("a", ""), read("a"), run("true"), sneak("true"), repeat=True)).start()
    assert agent.call("update_session_settings", settings={"autonomyLevel": "high"})["result"] == {}
    agent.prompt()
    assert [each["params"]["toolUses"][0]["confirmationType"] for each in agent.requests] == [
        "create",
        "exec",
    ]
    agent.call("update_session_settings", autonomyLevel="high")
    agent.prompt()
    assert len(agent.requests) == 2


def test_tools_stream_their_arguments_and_take_effect(launch, repo):
    played = (
        launch(Turn(say("First"), write("d/a", "hé"), run("cat d/a; exit 3"), envelope())).start().prompt()
    )
    assert [len(each["toolUse"]["input"]) for each in played.of("tool_call")[:3]] == [0, 1, 2]
    assert played.of("tool_result")[1]["content"] == "hé\n\n[Process exited with code 3]"
    assert json.loads(played.reply) == {"status": "success", "summary": "Done"}
    assert repo.git("status", "--porcelain").split("\n") == ["?? .foundry/", "?? d/"]


def test_usage_is_per_turn_and_cumulative_and_zero_when_unreported(launch):
    agent = launch(
        Turn(read("README.md"), say("a")), Turn(usage(21, 1, credits=5)), Turn(unreported())
    ).start()
    turns = [agent.prompt() for _ in range(3)]
    assert [each[-1]["tokenUsage"]["inputTokens"] for each in turns] == [200, 21, 0]
    totals = [each.of("session_token_usage_changed")[-1]["tokenUsage"] for each in turns]
    assert [(each["inputTokens"], each["factoryCredits"]) for each in totals] == [
        (200, 0),
        (221, 5),
        (221, 5),
    ]
    assert GetContextStatsResult.model_validate(agent.call("get_context_stats")["result"]).used > 0


def test_a_denial_completes_the_turn_with_no_reply(launch, repo):
    agent = launch(Turn(write("a", ""), say("never")), Turn(say("next"))).start()
    played = agent.prompt(answer={"selectedOption": "cancel"})
    assert (played.reason, played.reply, (repo.path / "a").exists()) == ("completed", None, False)
    assert agent.prompt().reply == "next"


def test_the_transcript_has_prompts_and_answers(launch, tmp_path):
    transcript = Transcript(tmp_path / "told.jsonl")
    agent = launch(
        Turn(ask("Which?", ["A", "B"])), transcript=transcript.path, environment={"FOUNDRY_AGENT": "x"}
    )
    agent.start(systemPrompt={"type": "preset", "preset": "droid", "append": "Be brief"})
    agent.prompt("hello", answer={"answers": [{"index": 1, "question": "Which?", "answer": "B"}]})
    [prompt] = transcript.prompts("x")
    assert (prompt.text, prompt.system, prompt.session) == ("hello", "Be brief", agent.started["sessionId"])
    assert [answer.text for answer in transcript.answers()] == ["B"]


def test_an_interrupt_ends_the_command_and_reports_its_result_twice(launch, repo):
    agent = launch(Turn(sneak("echo $$ > draft; mv draft pid; exec sleep 300"))).start()
    agent.send("add_user_message", text="go")
    wait_until((repo.path / "pid").exists)
    pid = int(repo.read("pid"))
    assert os.getsid(pid) == pid
    agent.send("interrupt_session")
    played = agent.until("agent_turn_completed")
    assert (played.reason, len(played.of("tool_result")), psutil.pid_exists(pid)) == ("cancelled", 2, False)


def test_close_ends_a_hanging_agent(launch):
    agent = launch(Turn(say("thinking"), hang())).start()
    agent.send("add_user_message", text="go")
    agent.until("assistant_text_delta")
    assert agent.call("close_session")["result"] == {}
    assert agent.process.wait() == 0


def test_work_goes_on_after_both_pipes_close(launch, repo):
    agent = launch(Turn(wait_for("go"), sneak("touch late"))).start()
    agent.call("add_user_message", text="go")
    agent.process.stdin.close()
    agent.process.stdout.close()
    repo.write({"go": ""})
    assert agent.process.wait() == 0
    assert (repo.path / "late").exists()


@pytest.mark.parametrize("turns", [[Turn(die(), say("done"))], [Turn(die()), Turn(say("done"))]])
def test_a_reload_after_death_keeps_conversation_and_spend(launch, turns):
    first = launch(*turns).start()
    first.send("add_user_message", text="tangerine")
    assert first.process.wait() == 1
    second = launch()
    loaded = second.call("load_session", sessionId=first.started["sessionId"])["result"]
    LoadSessionResult.model_validate(loaded)
    assert loaded["session"]["messages"][0]["content"][0]["text"] == "tangerine"
    assert loaded["tokenUsage"]["inputTokens"] == 100
    assert second.prompt(AGAIN + "tangerine").reply == "done"


def test_a_repeated_brief_replays_its_turn_but_an_unheard_one_moves_on(launch):
    agent = launch(Turn(say("1")), Turn(say("2")), Turn(say("3"))).start()
    prompts = ["build", AGAIN + "build", AGAIN + "repair", AGAIN + "repair", "more"]
    assert [agent.prompt(text).reply for text in prompts] == ["1", "1", "2", "2", "3"]


def test_a_prompt_gets_the_first_unused_turn_that_fits(launch):
    turns = Turn(say("other"), agent="b"), Turn(say("red"), when="fail(ed)?"), Turn(say("any"))
    agent = launch(*turns, environment={"FOUNDRY_AGENT": "a"}).start()
    assert [agent.prompt(text).reply for text in ("go", "it failed")] == ["any", "red"]
    played = agent.prompt("one more")
    assert played.reason == "error"
    assert "'one more'" in played.of("error")[0]["message"]


def test_the_agents_of_one_worktree_share_progress_and_other_worktrees_do_not(launch, repo, tmp_path):
    script = Script(Turn(say("1")), Turn(say("2"))).save(tmp_path / "script.json")
    repo.git("worktree", "add", "-q", str(tmp_path / "other"))
    agents = [
        launch(arguments=[script], environment={"FOUNDRY_SCRIPT": "outranked"}),
        launch(environment={"FOUNDRY_SCRIPT": str(script)}),
        launch(arguments=[script], cwd=tmp_path / "other"),
    ]
    assert [agent.start().prompt().reply for agent in agents] == ["1", "2", "1"]


def test_a_provider_error_ends_the_turn_with_its_reason(launch):
    agent = launch(Turn(provider_error("402 No credit", "model_usage_exhausted"), say("paid"))).start()
    played = agent.prompt()
    assert (played.reason, played.of("error")[0]["message"]) == ("model_usage_exhausted", "402 No credit")
    assert agent.prompt().reply == "paid"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (None, "FOUNDRY_SCRIPT"),
        ("{", "line 1"),
        ('{"turns": [{"steps": [{"do": "sing"}]}]}', "sing"),
        ('\ufeff{"turns": [{"steps": [], "when": "("}]}\r\n', "regular expression"),
    ],
)
def test_a_missing_or_bad_script_is_a_turn_error(launch, repo, text, fault):
    if text:
        repo.write({".foundry/script.json": text})
    message = launch().start().prompt().of("error")[0]["message"]
    assert "script.json" in message
    assert fault in message


def test_flood_and_raw_reach_the_wire(launch):
    agent = launch(Turn(flood(50), say("end")), Turn(raw("not json"))).start()
    played = agent.prompt()
    assert (len(played.of("assistant_text_delta")), played.reply) == (51, "end")
    agent.send("add_user_message", text="go")
    agent.process.stdin.close()
    assert b"not json\n" in list(agent.process.stdout)


def test_a_step_that_was_not_called_is_refused_at_once():
    with pytest.raises(TypeError, match="made of steps"):
        Turn(die)
