"""The agent's side of an ACP wire. Every frame that Foundry sends is checked against the official schema."""

import json

from acp import schema

from foundry.config.harnesses import BUILTIN_HARNESSES
from foundry.events.session import RequestDecided
from foundry.events.spec import Harness
from foundry.harness.acp import launch
from foundry.harness.protocol import SessionSetup

PARAMS = {
    "initialize": schema.InitializeRequest,
    "authenticate": schema.AuthenticateRequest,
    "session/new": schema.NewSessionRequest,
    "session/load": schema.LoadSessionRequest,
    "session/resume": schema.ResumeSessionRequest,
    "session/set_mode": schema.SetSessionModeRequest,
    "session/set_config_option": schema.SetSessionConfigOptionSelectRequest,
    "session/prompt": schema.PromptRequest,
    "session/cancel": schema.CancelNotification,
}
OPTIONS = [
    {"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")
]


def validate(frame):
    assert frame["jsonrpc"] == "2.0"
    if "error" in frame:
        model, body = schema.Error, frame["error"]
    elif "result" in frame:
        model, body = schema.RequestPermissionResponse, frame["result"]
    elif frame["method"] == "session/set_model":  # Gemini CLI's own, which the schema no longer has.
        return frame
    else:
        model, body = PARAMS[frame["method"]], frame["params"]
    # The models drop what they do not know, so only a round trip shows a misspelt key.
    assert model.model_validate(body).model_dump(mode="json", by_alias=True, exclude_unset=True) == body
    return frame


class Peer:
    def __init__(self, harness="mine", environ=(), **setup):
        harness = BUILTIN_HARNESSES.get(harness) or Harness(harness, "acp", ("my-agent",))
        self.launch = launch(harness, SessionSetup(**{"cwd": "/repo"} | setup), dict(environ))
        self.wire = self.launch.wire
        self.events = []
        self._sent = []

    @property
    def sent(self):
        self._sent += [validate(json.loads(line)) for line in self.wire.outgoing().splitlines()]
        return self._sent

    @property
    def request(self):
        """Foundry's latest."""
        return next(frame for frame in reversed(self.sent) if "method" in frame and "id" in frame)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def send(self, **frame):
        self.events += self.wire.receive(json.dumps(frame).encode())

    def answer(self, **result):
        self.send(id=self.request["id"], result=result)

    def refuse(self, code, message):
        self.send(id=self.request["id"], error={"code": code, "message": message})

    def open(self, capabilities=None, **session):
        self.answer(protocolVersion=1, agentCapabilities=capabilities or {"loadSession": True})
        self.answer(sessionId="s", **session)
        return self

    def begin(self):
        self.open().wire.prompt("Go")
        return self

    def update(self, kind, /, session="s", **fields):
        self.send(
            method="session/update",
            params={"sessionId": session, "update": {"sessionUpdate": kind, **fields}},
        )

    def say(self, text, **fields):
        self.update("agent_message_chunk", content={"type": "text", "text": text}, **fields)

    def ask(self, options=OPTIONS, **call):
        params = {"sessionId": "s", "toolCall": {"toolCallId": "c", **call}, "options": options}
        self.send(id=0, method="session/request_permission", params=params)
        return self.events[-1]

    def decide(self, allowed, id="0"):
        self.wire.reply(RequestDecided(id, allowed))
        return self.sent[-1]["result"]["outcome"]
