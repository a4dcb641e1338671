"""droid's side of a wire. Every frame that the wire sends is checked against droid's own schema."""

import json
from pathlib import Path

import msgspec
from droid_sdk.schemas.cli import AskUserResult, RequestPermissionResult
from droid_sdk.schemas.client import ClientRequest

from foundry.events.record import AnyEvent
from foundry.events.session import RequestDecided, SessionOpened, TurnEnded
from foundry.harness.droid.wire import DroidWire
from foundry.harness.protocol import SessionSetup

RECORDINGS = Path(__file__).parents[1] / "recordings/droid"
CUSTOM, HOSTED = "custom:Scripted-0", "gpt-5.6-sol"


def recording(name):
    return [json.loads(line) for line in (RECORDINGS / f"{name}.jsonl").read_text().splitlines()]


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def session(model=CUSTOM, listed=(CUSTOM, HOSTED), **more):
    """The result of opening or loading a session."""
    models = [{"id": name} for name in listed]
    return {"sessionId": "s", "settings": {"modelId": model}, "availableModels": models, **more}


class Peer:
    def __init__(self, name="droid", **setup):
        self.wire = DroidWire(name, SessionSetup("/repo", **setup))
        self.events = []
        self._sent = []

    @classmethod
    def in_turn(cls, model=CUSTOM):
        peer = cls()
        peer.respond("initialize_session", result=session(model))
        peer.wire.prompt("go")
        return peer

    @property
    def sent(self):
        for line in self.wire.outgoing().splitlines():
            frame = json.loads(line)
            if frame["type"] == "request":
                ClientRequest.model_validate(frame)
            elif result := frame.get("result"):
                (AskUserResult if "answers" in result else RequestPermissionResult).model_validate(result)
            self._sent.append(frame)
        return self._sent

    @property
    def results(self):
        return [frame["result"] for frame in self.sent if "result" in frame]

    def requests(self, method):
        return [frame for frame in self.sent if frame.get("method") == f"droid.{method}"]

    def send(self, frame):
        events = self.wire.receive(json.dumps(frame).encode())
        assert msgspec.json.decode(msgspec.json.encode(events), type=list[AnyEvent]) == events
        self.events += events
        return events

    def respond(self, method, **outcome):
        return self.send({"id": self.requests(method)[-1]["id"], **outcome})

    def ask(self, method, **params):
        return self.send({"id": "r", "method": f"droid.{method}", "params": params})

    def notify(self, type, session="s", **fields):
        params = {"sessionId": session, "notification": {"type": type, **fields}}
        return self.send({"method": "droid.session_notification", "params": params})

    def say(self, text, *blocks, session="s", **fields):
        message = {"role": "assistant", "content": [{"type": "text", "text": text}, *blocks], **fields}
        return self.notify("create_message", session, message=message)

    def complete(self, reason="completed", **fields):
        return self.notify("agent_turn_completed", reason=reason, **fields)

    def play(self, entries):
        """Does what the recorded client did, and gives droid's responses the wire's own request ids."""
        ids = {}
        for entry in entries:
            frame = entry["frame"]
            if entry["from"] == "client":
                self._imitate(frame)
                if ours := self.requests(frame.get("method", "").removeprefix("droid.")):
                    ids[frame["id"]] = ours[-1]["id"]
            elif frame.get("type") == "response":
                self.send(frame | {"id": ids.get(str(frame.get("id")), "not ours")})
            else:
                self.send(frame)
        return self.events

    def _imitate(self, frame):
        match frame:
            case {"method": "droid.add_user_message", "params": {"text": text}}:
                if self.requests("update_session_settings"):
                    self.respond("update_session_settings", result={})
                # A host prompts only an open session that has no turn under way.
                ended = len(only(TurnEnded, self.events))
                if only(SessionOpened, self.events) and ended == len(self.requests("add_user_message")):
                    self.wire.prompt(text)
            case {"method": "droid.interrupt_session" | "droid.close_session"}:
                self.wire.close()
            case {"result": {"selectedOption": option}}:
                self.wire.reply(RequestDecided(frame["id"], option == "proceed_once"))
            case {"result": {"answers": [{"answer": answer}]}}:
                self.wire.reply(RequestDecided(f"{frame['id']}/1", True, answer))
