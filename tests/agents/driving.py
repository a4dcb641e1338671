"""Driving the installed `foundry` command on a real agent CLI, whose model is scripted."""

import json
import sysconfig
from pathlib import Path

import platformdirs

from tests.agents.scripted_model import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.driving import Project

FOUNDRY = Path(sysconfig.get_path("scripts")) / "foundry"


class AgentProject(Project):
    """Foundry gets the rig's environment alone, so no credential of the developer's reaches an agent."""

    def __init__(self, repo, outside, rig, harness, model):
        super().__init__(repo, outside)
        self.command, self.env = (FOUNDRY,), dict(rig.env)
        self.model = rig.model
        users = platformdirs.user_config_path("foundry") / "config.toml"
        users.write_text(f'model = "{model}"\n' + users.read_text().replace('"scripted"', f'"{harness}"'))

    def script(self, *steps):
        """One step for each call to the model, across all sessions. A function is called at its turn."""
        self.model.script += steps

    @property
    def environment(self):
        return self.env

    @property
    def worktree(self):
        """The latest run's. It is known only once the run is under way, so read it inside a step."""
        return Path(self.json("show")["worktree"])

    def conversation(self, call):
        """All that the model was sent in that call, as text."""
        return json.dumps(self._messages(call), ensure_ascii=False)

    def last_message(self, call):
        return json.dumps(self._messages(call)[-1], ensure_ascii=False)

    def _messages(self, call):
        request = self.model.requests[call]
        return request.get("messages") or request.get("input") or request["contents"]


def add_settings(folder, files):
    """Text replaces a file, and a dictionary adds to its JSON."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = json.dumps((json.loads(path.read_text()) if path.exists() else {}) | content)
        path.write_text(content)


def tokens(document):
    return document["usage"]["input_tokens"], document["usage"]["output_tokens"]


def billed(calls):
    return INPUT_TOKENS * calls, OUTPUT_TOKENS * calls
