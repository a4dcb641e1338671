"""The scripted agent as `droid exec -o json`: one prompt on stdin, and one result on stdout."""

import json
import sys
import threading
from argparse import Namespace
from pathlib import Path

from foundry.testing.memory import Memory, Session
from foundry.testing.player import Player
from foundry.testing.stream import TurnStream
from foundry.testing.wire import Json, Wire, new_id


class _Unheard(Wire):
    """Keeps what the result needs. Nobody can be asked, so every request is refused."""

    def __init__(self) -> None:
        super().__init__()
        self.reply = ""
        self.failed = False

    def _send(self, kind: str, **fields: object) -> None:
        if kind == "request":
            self.responses[str(fields["id"])] = {}
        match fields.get("params"):
            case {"notification": {"message": {"role": "assistant", "content": [{"text": text}]}}}:
                self.reply = text
            case {"notification": {"type": "error", "message": message}}:
                self.reply, self.failed = message, True


def play_once(script: Path, models: tuple[str, ...], options: Namespace) -> None:
    if options.model not in (None, *models):
        sys.exit(f"Invalid model: {options.model}")
    if not (prompt := sys.stdin.buffer.read().decode()):
        sys.exit("No prompt provided.")
    settings: Json = {
        "modelId": options.model or models[0],
        "autonomyLevel": options.auto or "off",
        "systemPrompt": options.append_system_prompt,
    }
    wire, memory, session = _Unheard(), Memory(Path.cwd()), Session(new_id(), str(Path.cwd()), settings)
    Player(script, memory, TurnStream(wire, memory, session, threading.Event(), new_id()), prompt).play()
    usage = {
        "input_tokens": session.tokens["inputTokens"],
        "output_tokens": session.tokens["outputTokens"],
        "cache_read_input_tokens": session.tokens["cacheReadTokens"],
        "cache_creation_input_tokens": session.tokens["cacheCreationTokens"],
        "factory_credits": session.tokens["factoryCredits"],
    }
    result = {"is_error": wire.failed, "result": wire.reply, "session_id": session.id, "usage": usage}
    print(json.dumps({"type": "result", **result}))
    sys.exit(int(wire.failed))
