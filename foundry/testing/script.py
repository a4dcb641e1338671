"""The scripted agent's files: the script of turns that it plays, and the transcript of what it was told."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from foundry.errors import UsageError
from foundry.testing.steps import Step, StrPath

MODELS = ("scripted", "scripted-large", "custom:Scripted-0")


class StoredTurn(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    steps: tuple[Step, ...]
    when: str | None = None
    agent: str | None = None
    if_exists: str | None = None
    repeat: bool = False
    model: str | None = None

    def __post_init__(self) -> None:
        try:
            re.compile(self.when or "")
        except re.error as error:
            raise ValueError(f"`when` is not a regular expression ({error}): {self.when!r}") from None

    def fits(self, prompt: str, session: str | None, cwd: Path, model: str) -> bool:
        return (
            self.agent in (None, session, session and session.partition("/")[0])
            and (self.when is None or re.search(self.when, prompt) is not None)
            and (self.if_exists is None or (cwd / self.if_exists).exists())
            and self.model in (None, model)
        )


class StoredScript(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    turns: tuple[StoredTurn, ...]
    transcript: str | None = None
    models: Annotated[tuple[str, ...], Meta(min_length=1)] = MODELS


class Turn:
    """The agent's answer to one prompt. A prompt gets the first unused turn that fits.

    A turn fits if the regular expression `when` is found in the prompt, `agent` is the agent's name,
    `model` is its model, and the path `if_exists` is in the worktree. It is used once it completed, or never
    with `repeat`.
    For one member of a group, `agent` is "AGENT/PHASE".
    """

    def __init__(
        self,
        *steps: Step,
        when: str | None = None,
        agent: str | None = None,
        if_exists: str | None = None,
        repeat: bool = False,
        model: str | None = None,
    ) -> None:
        for step in steps:
            if not isinstance(step, Step):
                raise TypeError(f"A turn is made of steps, such as say(...) or die(), not {step!r}")
        self.stored = StoredTurn(steps, when, agent, if_exists, repeat, model)


class Script:
    """The turns of all agents in a run.

    `transcript` names a file for `Transcript` to read. `models` are those on offer, the default first.
    """

    def __init__(
        self, *turns: Turn, transcript: StrPath | None = None, models: Sequence[str] = MODELS
    ) -> None:
        for turn in turns:
            if not isinstance(turn, Turn):
                raise TypeError(f"A script is made of turns: put {turn!r} in a Turn(...)")
        # The agent runs in a worktree, where a relative path would mean another file.
        absolute = None if transcript is None else str(Path(transcript).absolute())
        self.stored = StoredScript(tuple(turn.stored for turn in turns), absolute, tuple(models))

    def to_json(self) -> str:
        return json.dumps(msgspec.to_builtins(self.stored), indent=2) + "\n"

    def save(self, path: StrPath) -> Path:
        """Writes the script, and any missing folders, and returns its absolute path."""
        file = Path(path).absolute()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self.to_json(), encoding="utf-8")
        return file


def load_script(path: Path) -> StoredScript:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), StoredScript)
    except OSError as error:
        raise UsageError(
            f"The scripted agent cannot read its script, {path}: {error.strerror}. "
            "Commit one as .foundry/script.json, or set FOUNDRY_SCRIPT to the absolute path of one."
        ) from None
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(
            f"The script {path} is not valid: {error}. Correct it, or write it with foundry.testing.Script."
        ) from None


class PromptImage(Struct, frozen=True):
    media_type: str
    data: bytes


class Prompt(Struct, frozen=True, tag="prompt"):
    text: str
    agent: str | None
    session: str
    system: str
    model: str
    cwd: str
    pid: int
    # The agent's name, or for a member of a group "AGENT/PHASE".
    member: str | None = None
    images: tuple[PromptImage, ...] = ()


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
        prompts = (each for each in self._entries() if isinstance(each, Prompt))
        return [each for each in prompts if agent in (None, each.agent, each.member)]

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
