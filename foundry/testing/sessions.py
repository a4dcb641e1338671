"""The scripted agent's saved state: its sessions, and how far the script has got."""

import hashlib
import json
import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from foundry.errors import UsageError
from foundry.testing.script import StoredScript, StoredTurn
from foundry.testing.transport import Json, no_tokens

INTERRUPTED = "Your last turn was interrupted"


class Session(Struct):
    id: str
    cwd: str
    settings: Json
    messages: list[Json] = []
    tokens: dict[str, Any] = msgspec.field(default_factory=no_tokens)
    prompts: list[str] = []
    last_turn: str | None = None


class SessionStore:
    def __init__(self, cwd: Path) -> None:
        self._folder = _private_folder(cwd)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._lock = threading.Lock()
        # How many of each session's messages and prompts are in its file.
        self._saved: dict[str, tuple[int, int]] = {}

    def save(self, session: Session) -> None:
        """Appends the session as one line, less the messages and prompts that earlier lines hold."""
        with self._lock, self._session_file(session.id).open("a") as file:
            messages, prompts = self._saved.get(session.id, (0, 0))
            news = replace(session, messages=session.messages[messages:], prompts=session.prompts[prompts:])
            # The newline comes first, to close a line that a SIGKILL cut short.
            file.write("\n" + json.dumps(msgspec.to_builtins(news)))
            self._saved[session.id] = (messages + len(news.messages), prompts + len(news.prompts))

    def load(self, session_id: str) -> Session | None:
        file = self._session_file(session_id)
        if session := read_session(file) if file.exists() else None:
            self._saved[session_id] = (len(session.messages), len(session.prompts))
        return session

    def count(self, key: str) -> int:
        file = self._folder / key
        return file.stat().st_size if file.exists() else 0

    def tally(self, key: str) -> None:
        """A count is a file's size, so that the agents of a run share it without a lock."""
        with (self._folder / key).open("ab") as file:
            file.write(b".")

    def choose(
        self, script: StoredScript, session: Session, prompt: str, agent: str | None
    ) -> tuple[str, StoredTurn]:
        """The turn that serves `prompt`, and the key under which its uses are counted."""
        turns = _by_key(script)
        candidates = [
            key
            for key, turn in turns.items()
            if (turn.repeat or not self.count(key))
            and turn.fits(prompt, agent, Path(session.cwd), session.settings["modelId"])
        ]
        last = session.last_turn
        if prompt.startswith(INTERRUPTED) and last is not None and last in turns:
            # A crash can also fall before a brief is sent. That brief is new here, and gets the next turn.
            heard = any(prompt.rstrip().endswith(earlier.strip()) for earlier in session.prompts)
            if heard or not self.count(last) or not candidates:
                return last, turns[last]
        if not candidates:
            raise UsageError(
                f"The script has no unused turn for agent {agent!r} that fits the prompt {prompt[:200]!r}. "
                "Add a turn, or give one repeat=True."
            )
        return candidates[0], turns[candidates[0]]

    def _session_file(self, session_id: str) -> Path:
        return self._folder / f"{_digest(session_id)}.jsonl"


def read_session(file: Path) -> Session | None:
    saves = []
    for line in file.read_text().splitlines():
        with suppress(json.JSONDecodeError):
            saves.append(msgspec.convert(json.loads(line), Session))
    messages = [message for save in saves for message in save.messages]
    prompts = [prompt for save in saves for prompt in save.prompts]
    return replace(saves[-1], messages=messages, prompts=prompts) if saves else None


def _by_key(script: StoredScript) -> dict[str, StoredTurn]:
    """Turns are known by content, not position, so a script can be edited before a resume."""
    turns: dict[str, StoredTurn] = {}
    for turn in script.turns:
        key = _digest(repr(turn))
        while key in turns:
            key = _digest(key)
        turns[key] = turn
    return turns


def _private_folder(cwd: Path) -> Path:
    if scratch := os.environ.get("FOUNDRY_SCRATCH"):
        return Path(scratch, "scripted-agent")
    return Path(tempfile.gettempdir(), f"foundry-scripted-{_digest(f'{cwd} {cwd.stat().st_ino}')}")


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:16]
