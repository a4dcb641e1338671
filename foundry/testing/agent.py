"""The scripted agent: `python -m foundry.testing.agent [SCRIPT]` stands in for `droid exec`.

The main thread answers requests, as strictly as droid does. A second thread plays the turns in order.
"""

import argparse
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from foundry.errors import UsageError
from foundry.system import utf8_mode
from foundry.testing import transport
from foundry.testing.player import Player
from foundry.testing.script import MODELS, PromptImage, load_script
from foundry.testing.sessions import Session, SessionStore
from foundry.testing.stream import TurnStream
from foundry.testing.transport import Json, Wire, new_id

AUTONOMY_MODES = {"off": "normal", "low": "auto-low", "medium": "auto-medium", "high": "auto-high"}
SETTINGS = ("modelId", "reasoningEffort", "autonomyLevel", "interactionMode")
CONTEXT_LIMIT = 250_000


class RequestError(Exception):
    """A request that gets an error response. The arguments are its code and message."""


class Agent:
    def __init__(self, script: Path) -> None:
        self._script = script
        self._wire = Wire()
        self._store = SessionStore(Path.cwd())
        self._session: Session | None = None
        self._turns: queue.Queue[Player] = queue.Queue()
        self._interrupt = threading.Event()

    def serve(self) -> None:
        threading.Thread(target=self._play_turns, daemon=True).start()
        self._wire.notify(
            "mcp_status_changed",
            servers=[],
            summary=dict.fromkeys(("total", "connected", "connecting", "failed", "disabled"), 0),
        )
        for line in sys.stdin.buffer:
            frame = transport.parse(line)
            if frame is None:
                self._wire.refuse(None, transport.PARSE_ERROR, "Invalid JSON-RPC message")
            elif frame["type"] == "response":
                self._wire.responses[frame["id"]] = frame
            else:
                self._handle(frame)
        # The end of input does not stop a turn, even one that waits for a permission.
        self._turns.join()

    def _play_turns(self) -> None:
        try:
            while True:
                self._turns.get().play()
                self._turns.task_done()
        except Exception as error:
            # A dead thread would look like a silent agent.
            sys.excepthook(type(error), error, error.__traceback__)
            os._exit(1)

    def _handle(self, request: Json) -> None:
        handlers: dict[str, Callable[[Json], None]] = {
            "droid.initialize_session": self._initialize,
            "droid.load_session": self._load,
            "droid.update_session_settings": self._update_settings,
            "droid.add_user_message": self._add_message,
            "droid.get_context_stats": self._context_stats,
            "droid.interrupt_session": self._interrupt_turn,
            "droid.close_session": self._close,
        }
        method = str(request.get("method"))
        try:
            if method not in handlers:
                raise RequestError(transport.UNKNOWN_METHOD, f"Unknown method: {method}")
            if not isinstance(request.get("params"), dict):
                raise _invalid(request, "params: Required")
            handlers[method](request)
        except RequestError as error:
            self._wire.refuse(request["id"], *error.args)

    def _initialize(self, request: Json) -> None:
        _required(request, "machineId")
        settings = {"reasoningEffort": "none", "interactionMode": "auto", "autonomyLevel": "off"}
        session = Session(new_id(), _required(request, "cwd"), settings)
        _apply_settings(request, session, (*SETTINGS, "systemPrompt"))
        models = _models(self._script)
        if session.settings.get("modelId") not in models:
            session.settings["modelId"] = models[0]
        self._store.save(session)
        self._open(request, session, sessionId=session.id)

    def _load(self, request: Json) -> None:
        session_id = _required(request, "sessionId")
        session = self._store.load(session_id)
        if session is None:
            raise RequestError(transport.NOT_FOUND, f"Session not found: {session_id}")
        self._open(
            request, session, cwd=session.cwd, tokenUsage=session.tokens, inclusiveTokenUsage=session.tokens
        )

    def _open(self, request: Json, session: Session, **more: object) -> None:
        self._session = session
        self._wire.notify("settings_updated", settings=session.settings)
        result = {
            "session": {"messages": session.messages},
            "settings": session.settings,
            "availableModels": [_describe(model) for model in _models(self._script)],
        }
        self._wire.respond(request["id"], result | more)

    def _update_settings(self, request: Json) -> None:
        session = self._current()
        _apply_settings(request, session, SETTINGS)
        self._store.save(session)
        self._wire.notify("settings_updated", requestId=request["id"], settings=session.settings)
        self._wire.respond(request["id"], {})

    def _add_message(self, request: Json) -> None:
        prompt = _required(request, "text")
        images = _images(request)
        stream = TurnStream(self._wire, self._store, self._current(), self._interrupt, request["id"])
        self._wire.respond(request["id"], {})
        self._turns.put(Player(self._script, self._store, stream, prompt, images))

    def _context_stats(self, request: Json) -> None:
        used = min(100 * len(self._current().messages), CONTEXT_LIMIT)
        stats = {"used": used, "remaining": CONTEXT_LIMIT - used, "limit": CONTEXT_LIMIT}
        now = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())
        self._wire.respond(request["id"], stats | {"accuracy": "estimated", "updatedAt": now})

    def _interrupt_turn(self, request: Json) -> None:
        # Turns asked for so far hold this event, and later ones get the next.
        self._interrupt.set()
        self._interrupt = threading.Event()
        self._wire.respond(request["id"], {})

    def _close(self, request: Json) -> None:
        self._interrupt_turn(request)
        self._turns.join()
        sys.exit(0)

    def _current(self) -> Session:
        if self._session is None:
            raise RequestError(transport.INVALID_REQUEST, "No active session")
        return self._session


def _models(script: Path) -> tuple[str, ...]:
    try:
        return load_script(script).models
    except UsageError:
        return MODELS  # The first turn reports what is wrong with the script.


def _apply_settings(request: Json, session: Session, names: tuple[str, ...]) -> None:
    """Only flat parameters count: anything nested under `settings` is ignored without a word."""
    settings = session.settings | {key: value for key, value in request["params"].items() if key in names}
    for name in SETTINGS:
        if name in request["params"]:
            _required(request, name)
    if settings["autonomyLevel"] not in AUTONOMY_MODES:
        raise _invalid(request, "params.autonomyLevel: Invalid enum value")
    session.settings = settings | {"autonomyMode": AUTONOMY_MODES[settings["autonomyLevel"]]}


def _required(request: Json, name: str) -> str:
    value = request["params"].get(name)
    if not isinstance(value, str):
        raise _invalid(request, f"params.{name}: Required")
    return value


def _images(request: Json) -> tuple[PromptImage, ...]:
    try:
        sources = request["params"].get("images", [])
        return tuple(PromptImage(each["mediaType"], msgspec.convert(each["data"], bytes)) for each in sources)
    except (KeyError, TypeError, msgspec.ValidationError):
        raise _invalid(request, "params.images: Invalid input") from None


def _invalid(request: Json, fault: str) -> RequestError:
    return RequestError(transport.INVALID_PARAMS, f"Invalid request for {request['method']}: {fault}")


def _describe(model: str) -> Json:
    return {
        "id": model,
        "displayName": model,
        "shortDisplayName": model,
        "modelProvider": "generic-chat-completion-api",
        "supportedReasoningEfforts": ["none", "low", "medium", "high"],
        "defaultReasoningEffort": "none",
        "isCustom": model.startswith("custom:"),
    }


def main() -> None:
    utf8_mode.enter()
    parser = argparse.ArgumentParser(prog="python -m foundry.testing.agent")
    parser.add_argument("script", nargs="?", default=os.environ.get("FOUNDRY_SCRIPT"))
    for name in (
        "input-format",
        "output-format",
        "auto",
        "only-tools",
        "model",
        "reasoning-effort",
        "append-system-prompt",
    ):
        parser.add_argument(f"--{name}")
    options = parser.parse_args([word for word in sys.argv[1:] if word != "exec"])
    script = Path(options.script or ".foundry/script.json").absolute()
    if options.output_format == "json":
        _play_once(script, options)
    else:
        Agent(script).serve()


class _SilentWire(Wire):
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


def _play_once(script: Path, options: argparse.Namespace) -> None:
    """As `droid exec -o json`: one prompt on stdin, and one result on stdout."""
    models = _models(script)
    if options.model not in (None, *models):
        sys.exit(f"Invalid model: {options.model}")
    if not (prompt := sys.stdin.buffer.read().decode()):
        sys.exit("No prompt provided.")
    settings: Json = {
        "modelId": options.model or models[0],
        "autonomyLevel": options.auto or "off",
        "systemPrompt": options.append_system_prompt,
    }
    wire, store = _SilentWire(), SessionStore(Path.cwd())
    session = Session(new_id(), str(Path.cwd()), settings)
    Player(script, store, TurnStream(wire, store, session, threading.Event(), new_id()), prompt).play()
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


if __name__ == "__main__":
    main()
