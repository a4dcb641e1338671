"""A bare droid client over pipes. It checks each frame it reads against the schema in droid's own SDK."""

import json
import os
import subprocess
import sys

import pytest
from droid_sdk.schemas.cli import CliRequestOrNotification

from foundry.testing import Script

ENVELOPE = {"jsonrpc": "2.0", "factoryApiVersion": "1.0.0", "factoryProtocolVersion": "1.151.0"}


class Played(list):
    """The notifications of one turn."""

    def of(self, kind):
        return [each for each in self if each["type"] == kind]

    @property
    def reason(self):
        return self[-1]["reason"]

    @property
    def reply(self):
        messages = [each["message"] for each in self.of("create_message")]
        return [each for each in messages if each["role"] == "assistant"][-1]["content"][0].get("text")


class Client:
    def __init__(self, cwd, arguments, environment):
        self.cwd = cwd
        self.requests = []
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "foundry.testing.agent", *arguments],
            cwd=cwd,
            env=os.environ | {"TMPDIR": os.environ["HOME"]} | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def write(self, frame):
        self.process.stdin.write(json.dumps(frame).encode() + b"\n")
        self.process.stdin.flush()

    def read(self):
        frame = json.loads(self.process.stdout.readline())
        if frame["type"] != "response":
            CliRequestOrNotification.model_validate(frame)
        return frame

    def send(self, method, **params):
        self.write(ENVELOPE | {"type": "request", "id": "1", "method": f"droid.{method}", "params": params})

    def response(self):
        while (frame := self.read())["type"] != "response":
            pass
        return frame

    def call(self, method, **params):
        self.send(method, **params)
        return self.response()

    def start(self, **params):
        self.started = self.call("initialize_session", machineId="m", cwd=str(self.cwd), **params)["result"]
        return self

    def until(self, kind, answer=None):
        played = Played()
        while not played or played[-1]["type"] != kind:
            frame = self.read()
            if frame["type"] == "request":
                self.requests.append(frame)
                result = answer or {"selectedOption": "proceed_once"}
                self.write(ENVELOPE | {"type": "response", "id": frame["id"], "result": result})
            elif frame["type"] == "notification":
                played.append(frame["params"]["notification"])
        return played

    def prompt(self, text="go", answer=None):
        self.send("add_user_message", text=text)
        return self.until("agent_turn_completed", answer)


@pytest.fixture
def launch(repo):
    """Starts an agent in the repo. Any turns given become the repo's script."""
    clients = []

    def launch(*turns, cwd=repo.path, arguments=(), environment=None, **options):
        if turns:
            Script(*turns, **options).save(cwd / ".foundry/script.json")
        clients.append(Client(cwd, arguments, environment or {}))
        return clients[-1]

    yield launch
    for client in clients:
        with client.process:
            client.process.kill()
