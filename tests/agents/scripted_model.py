"""A model server on loopback that plays a script, for driving real agent CLIs.

Each answered call bills INPUT_TOKENS and OUTPUT_TOKENS, so a test knows the true total.
"""

import json
import re
import threading
from base64 import b64decode
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import uuid4

from tests.agents import provider_errors
from tests.agents.model_apis import APIS, stream
from tests.agents.model_apis import INPUT_TOKENS as INPUT_TOKENS
from tests.agents.model_apis import OUTPUT_TOKENS as OUTPUT_TOKENS
from tests.agents.tools import translate

Json = dict[str, Any]
Step = Json | Callable[[], Json]

DROID_MODEL = "custom:Scripted-0"


def say(text: str, *, usage: bool = True) -> Json:
    return {"text": text, "usage": usage}


def envelope(summary: str = "Done", **fields: object) -> Json:
    return say(json.dumps({"status": "success", "summary": summary, **fields}))


def write(path: object, content: str) -> Json:
    """For any agent."""
    return {"do": "write", "with": (str(path), content), "usage": True}


def read(path: object) -> Json:
    """For any agent."""
    return {"do": "read", "with": (str(path),), "usage": True}


def shell(command: str) -> Json:
    """For any agent."""
    return {"do": "shell", "with": (command,), "usage": True}


def call(tool: str, **arguments: object) -> Json:
    return {"tool": tool, "arguments": arguments, "usage": True}


def execute(command: str, risk: str = "low") -> Json:
    """droid's shell tool. The model itself states the risk, and droid believes it."""
    return call("Execute", summary="run", command=command, riskLevel=risk, riskLevelReason="scripted")


def refuse(status: int) -> Json:
    return {"status": status}


def turn_down(kind: str, resets_at: int | None = None, status: int | None = None) -> Json:
    """As the provider behind the agent's API would, but for a `status`. See `provider_errors.response`."""
    return {"refusal": (kind, resets_at), "as": status}


class ScriptedModel:
    def __init__(self, script: Iterable[Step] = ()) -> None:
        self.script = list(script)
        # Answers the calls that come after the script.
        self.respond: Callable[[Json], Json] = lambda _: say("The script has ended.")
        self.requests: list[Json] = []
        self.authorizations: set[str | None] = set()
        # With OpenAI as its provider, Codex tries a WebSocket first. This status makes it post at once.
        self.websocket_status = 426
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self))
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"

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
        step = self.script.pop(0) if self.script else self.respond(request)
        return translate(step() if callable(step) else step, request)

    def images(self, call: int) -> list[bytes]:
        """The PNG images in that call. An agent may have encoded them anew."""
        return [
            b64decode(data) for data in re.findall(r"iVBORw0KGgo[\w+/=]+", json.dumps(self.requests[call]))
        ]

    def droid_settings(self) -> Json:
        """The content of ~/.factory/settings.json."""
        model = {"model": "scripted", "displayName": "Scripted", "baseUrl": self.url, "apiKey": "none"}
        return {
            "customModels": [{**model, "noImageSupport": False, "provider": "generic-chat-completion-api"}]
        }


def _handler_for(model: ScriptedModel) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.protocol_version = "HTTP/1.1"
            status = model.websocket_status if self.headers["upgrade"] else 404
            self.answer(status, "text/plain", "", {"content-length": "0", "connection": "close"})

        def do_POST(self) -> None:
            path = urlsplit(self.path).path
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            model.authorizations.add(self.headers["authorization"])
            # Gemini's API names the model in the path.
            request.setdefault("model", path.rpartition("/")[2].partition(":")[0])
            step = model.next_step(request) if path.endswith(tuple(APIS)) else refuse(404)
            if status := step.get("status"):
                error = {"error": {"code": status, "message": "scripted refusal"}}
                headers = provider_errors.AT_ONCE if status == 429 else {}
                self.answer(status, "application/json", json.dumps(error), headers)
            elif refusal := step.get("refusal"):
                status, headers, error = provider_errors.response(path, *refusal)
                self.answer(step["as"] or status, "application/json", json.dumps(error), headers)
            else:
                events = stream(path, request, step, f"call_{uuid4().hex}")
                self.answer(200, "text/event-stream", "".join(events), {})

        def answer(self, status: int, kind: str, body: str, headers: dict[str, str]) -> None:
            self.send_response(status)
            self.send_header("content-type", kind)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_: object) -> None:
            pass

    return Handler
