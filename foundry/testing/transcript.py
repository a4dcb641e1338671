"""What the scripted agents of a run were told, kept as JSON Lines for a test to read back."""

from pathlib import Path

import msgspec
from msgspec import Struct

from foundry.testing.steps import StrPath


class Prompt(Struct, frozen=True, tag="prompt"):
    text: str
    agent: str | None
    session: str
    system: str
    model: str
    cwd: str
    pid: int


class Answer(Struct, frozen=True, tag="answer"):
    """`text` is None if the question was declined."""

    question: str
    text: str | None
    agent: str | None
    session: str


class Transcript:
    """A view of the file that `Script(transcript=...)` names. Every call reads it anew."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)

    def prompts(self, agent: str | None = None) -> list[Prompt]:
        """The prompts so far, oldest first: all of them, or one agent's."""
        return [each for each in self._entries() if isinstance(each, Prompt) and agent in (None, each.agent)]

    def answers(self) -> list[Answer]:
        """The answers to `ask` steps so far, oldest first."""
        return [each for each in self._entries() if isinstance(each, Answer)]

    def append(self, entry: Prompt | Answer) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(msgspec.json.encode(entry) + b"\n")

    def _entries(self) -> list[Prompt | Answer]:
        if not self.path.exists():
            return []
        *lines, _still_being_written = self.path.read_bytes().split(b"\n")
        return list(map(msgspec.json.Decoder(Prompt | Answer).decode, lines))
