"""A chat-completions server on loopback that plays a script, for driving real agent CLIs.

Each answered call bills INPUT_TOKENS and OUTPUT_TOKENS, so a test knows the true total.
"""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Json = dict[str, Any]
Step = Json | Callable[[], Json]

DROID_MODEL = "custom:Scripted-0"
INPUT_TOKENS, OUTPUT_TOKENS = 100, 7


def say(text: str, *, usage: bool = True) -> Json:
    return {"text": text, "usage": usage}


def envelope(summary: str = "Done", **fields: object) -> Json:
    return say(json.dumps({"status": "success", "summary": summary, **fields}))


def call(tool: str, **arguments: object) -> Json:
    return {"tool": tool, "arguments": arguments, "usage": True}


def execute(command: str, risk: str = "low") -> Json:
    """droid's shell tool. The model itself states the risk, and droid believes it."""
    return call("Execute", summary="run", command=command, riskLevel=risk, riskLevelReason="scripted")


def refuse(status: int) -> Json:
    return {"status": status}


class ScriptedModel:
    def __init__(self, script: Iterable[Step] = ()) -> None:
        self.script = list(script)
        self.requests: list[Json] = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def next_step(self, request: Json) -> Json:
        # Agents ask for a conversation title on the side, without tools; that is off the script.
        if not request.get("tools"):
            return say("title", usage=False)
        self.requests.append(request)
        step = self.script.pop(0) if self.script else say("The script has ended.")
        return step() if callable(step) else step

    def droid_settings(self) -> Json:
        """The content of ~/.factory/settings.json."""
        model = {"model": "scripted", "displayName": "Scripted", "baseUrl": self.url, "apiKey": "none"}
        return {"customModels": [{**model, "provider": "generic-chat-completion-api"}]}


def _chunks(step: Json, call_id: str) -> Iterator[Json]:
    if "tool" in step:
        function = {"name": step["tool"], "arguments": json.dumps(step["arguments"])}
        delta = {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}
    else:
        delta = {"content": step["text"]}
    yield {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]}
    last: Json = {
        "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if "tool" in step else "stop"}]
    }
    if step["usage"]:
        last["usage"] = {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
    yield last


def _handler_for(model: ScriptedModel) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            step = model.next_step(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            refused = "status" in step
            self.send_response(step.get("status", 200))
            self.send_header("content-type", "application/json" if refused else "text/event-stream")
            self.end_headers()
            if refused:
                self.wfile.write(b'{"error": {"message": "scripted refusal"}}')
                return
            name = f"call_{len(model.requests)}"
            head = {"id": name, "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
            for chunk in _chunks(step, name):
                self.wfile.write(b"data: %s\n\n" % json.dumps(head | chunk).encode())
            self.wfile.write(b"data: [DONE]\n\n")

        def log_message(self, *_: object) -> None:
            pass

    return Handler
