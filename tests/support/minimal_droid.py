"""The least of droid's protocol. Its argument names its habit."""

import json
import sys

habit, total = sys.argv[1], 0


def send(**frame):
    print(json.dumps(frame), flush=True)


def notify(type, **fields):
    send(method="droid.session_notification", params={"notification": {"type": type, **fields}})


def spend(tokens):
    global total
    total += tokens
    notify("session_token_usage_changed", tokenUsage={"inputTokens": total})


if habit == "mute":
    print("unknown flag", file=sys.stderr, flush=True)
    sys.stdin.read()
for request in map(json.loads, sys.stdin):
    match request["method"].removeprefix("droid."):
        case "initialize_session":
            send(id=request["id"], result={"sessionId": "s"})
        case "load_session":
            send(id=request["id"], error={"code": -32001, "message": "signed out"})
        case "add_user_message" if habit == "dies":
            sys.exit("out of memory")
        case "add_user_message":
            reply = json.dumps({"status": "success", "summary": "ok"})
            notify("create_message", message={"role": "assistant", "content": [{"text": reply}]})
            notify("agent_turn_completed", reason="completed")
            spend(100)
        case "close_session":
            spend(1)
            send(id=request["id"], result={})
