"""droid's side of stream-JSON-RPC: one JSON frame a line, in an envelope stricter than JSON-RPC's."""

import json
import os
import sys
import threading
from contextlib import suppress
from typing import Any
from uuid import uuid4

from foundry.testing.steps import Usage

Json = dict[str, Any]

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
NOT_FOUND = -32004

_ENVELOPE = {"jsonrpc": "2.0", "factoryApiVersion": "1.0.0", "factoryProtocolVersion": "1.220.0"}


def new_id() -> str:
    return str(uuid4())


def tokens(usage: Usage) -> Json:
    return {
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "cacheCreationTokens": usage.cache_write_tokens,
        "cacheReadTokens": usage.cache_read_tokens,
        "thinkingTokens": 0,
        "factoryCredits": usage.credits,
    }


def no_tokens() -> Json:
    return tokens(Usage())


def parse(line: bytes) -> Json | None:
    """The frame, or None if droid would reject it."""
    try:
        frame = json.loads(line)
    except ValueError:
        return None
    valid = (
        isinstance(frame, dict)
        and frame.get("jsonrpc") == "2.0"
        and frame.get("type") in ("request", "response")
        and all(isinstance(frame.get(key), str) for key in ("id", *_ENVELOPE))
    )
    return frame if valid else None


class Wire:
    """Writes frames to stdout and collects the client's responses. Any thread may use it."""

    def __init__(self) -> None:
        self.responses: dict[str, Json] = {}
        self._lock = threading.Lock()

    def respond(self, request_id: str, result: Json) -> None:
        self._send("response", id=request_id, result=result)

    def refuse(self, request_id: str | None, code: int, message: str) -> None:
        self._send("response", id=request_id, error={"code": code, "message": message})

    def request(self, method: str, params: Json) -> str:
        request_id = new_id()
        self._send("request", id=request_id, method=method, params=params)
        return request_id

    def notify(self, kind: str, session_id: str | None = None, /, **fields: object) -> None:
        """droid names the session in only some notifications."""
        params: Json = {"sessionId": session_id} if session_id else {}
        params["notification"] = {"type": kind, **fields}
        self._send("notification", method="droid.session_notification", params=params)

    def write_line(self, line: str) -> None:
        data = memoryview(line.encode(errors="surrogateescape") + b"\n")
        # droid goes on working when nobody listens.
        with self._lock, suppress(BrokenPipeError):
            while data:
                data = data[os.write(sys.stdout.fileno(), data) :]

    def _send(self, kind: str, **fields: object) -> None:
        self.write_line(json.dumps({**_ENVELOPE, "type": kind, **fields}, separators=(",", ":")))
