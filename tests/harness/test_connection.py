"""Whole runs on agents that stop making progress: asleep on a provider's error, or in a tool call."""

import json
import os
import sys

import pytest

from foundry.events.session import ContextReported, TurnEnded
from tests.harness.test_refusals import recorded
from tests.support.stopping import BUILD, RUN, still_running

SLEEPER = """
import json, sys
for frame in map(json.loads, sys.stdin):
    if frame["method"] == "session/prompt":
        update = {"sessionUpdate": "usage_update", "used": 1}
        print(json.dumps({"method": "session/update", "params": {"update": update}}), flush=True)
        print(open(sys.argv[1]).read(), file=sys.stderr, flush=True)
    elif "id" in frame:
        result = {"protocolVersion": 1, "agentInfo": {"name": "OpenCode"}, "sessionId": "s"}
        print(json.dumps({"id": frame["id"], "result": result}), flush=True)
"""


# A spent quota ends the turn at once. A stall ends it at the idle timeout, if that comes first.
@pytest.mark.parametrize(("case", "idle", "cause"), [("quota", "1h", "quota"), ("long", "3s", "rate_limit")])
def test_the_turn_ends_as_a_refusal_and_not_as_silent(project, case, idle, cause):
    os.mkfifo(line := project.outside / "line")
    command = json.dumps([sys.executable, "-c", SLEEPER, str(line)])
    own = f'[harnesses.own]\nprotocol = "acp"\ncommand = {command}'
    project.configure(f'harness = "own"\nidle_timeout = "{idle}"\n{own}')
    project.pipeline(BUILD)

    project.start(*RUN)
    # By now the host is waiting for stdout, on which nothing more comes.
    project.wait_for(ContextReported)
    line.write_text(recorded("opencode", case)[0]["line"])
    ended = project.wait_for(TurnEnded)

    assert (ended.ending, ended.refusal.cause) == ("error", cause)
    assert not any(sys.executable in command for command in still_running(project))


SERVER = """
import json, sys, time
for frame in map(json.loads, sys.stdin):
    while frame["method"] == "session/prompt":
        update = {"sessionUpdate": "tool_call", "toolCallId": "c", "status": "in_progress"}
        update["title"] = "npm start"
        print(json.dumps({"method": "session/update", "params": {"update": update}}), flush=True)
        time.sleep(float(sys.argv[1]))
    print(json.dumps({"id": frame["id"], "result": {"protocolVersion": 1, "sessionId": "s"}}), flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("pause", ["0.05", "3600"], ids=["chatty", "quiet"])
def test_a_tool_call_that_never_returns_ends_the_run_and_is_named(project, pause):
    command = json.dumps([sys.executable, "-S", "-c", SERVER, pause])
    own = f'[harnesses.own]\nprotocol = "acp"\ncommand = {command}'
    project.configure(f'harness = "own"\nidle_timeout = "1s"\n{own}')
    project.pipeline(BUILD)

    detail = project.run(status="failed")["outcome_detail"]

    assert "did not return in 10 s" in detail and detail.endswith("npm start")
    assert not still_running(project)
