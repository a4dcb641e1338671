"""A small ACP agent. It asks to write two files, writes those that it may, and reports success."""

import json
import sys
from pathlib import Path


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def update(**fields):
    send(method="session/update", params={"sessionId": "s", "update": fields})


def work(prompt):
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
    for id, path in enumerate(map(Path, ("locked.txt", "prompt.txt"))):
        call = {"toolCallId": path.name, "kind": "edit", "locations": [{"path": str(path.resolve())}]}
        params = {"sessionId": "s", "toolCall": call, "options": options}
        send(id=id, method="session/request_permission", params=params)
        if json.loads(input())["result"]["outcome"]["optionId"] == "allow_once":
            path.write_text(prompt)
    envelope = json.dumps({"status": "success", "summary": "Wrote the prompt down"})
    update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": envelope})
    update(sessionUpdate="usage_update", used=12, size=100, cost={"amount": 0.25, "currency": "USD"})
    return {"stopReason": "end_turn", "usage": {"totalTokens": 12, "inputTokens": 10, "outputTokens": 2}}


for line in sys.stdin:
    match json.loads(line):
        case {"id": id, "method": "initialize"}:
            send(id=id, result={"protocolVersion": 1})
        case {"id": id, "method": "session/new"}:
            send(id=id, result={"sessionId": "s"})
        case {"id": id, "method": "session/prompt", "params": {"prompt": [{"text": text}]}}:
            send(id=id, result=work(text))
