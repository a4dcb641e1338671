"""Tool calls, merged from their patches, and the actions that they amount to."""

import re
import shlex
from dataclasses import dataclass, field

from foundry.events.values import Action
from foundry.harness.acp import frames
from foundry.harness.agent_output import bounded, patched_paths
from foundry.harness.jsonrpc import Json

WRITING = ("edit", "delete", "move")
_READING = ("read", "search")
_PATH_KEYS = (
    *("path", "file_path", "filePath", "filepath", "notebook_path"),
    *("source", "destination", "old_path", "new_path", "oldPath", "newPath", "movePath"),
)
_PATCH_KEYS = ("patch", "patchText", "input")
# Gemini CLI gives a command's folder only in words, followed by the model's description.
_FOLDER = re.compile(r"\[(?:in|current working directory) (.+?)\](?= \(| \[background\]|$)")


@dataclass
class Call:
    name: str = ""
    title: str = ""
    kind: str = "other"
    status: str = "pending"
    input: Json = field(default_factory=dict)
    output: str = ""
    asked: bool = False
    _located: list[str] = field(default_factory=list)
    _folder: str | None = None

    def merge(self, patch: frames.ToolCall) -> None:
        self.name = patch.name or self.name
        self.status = patch.status or self.status
        if isinstance(patch.raw_input, dict):
            self.input |= patch.raw_input
        # OpenCode asks about a call's outside folder as "other". It is still the same call.
        if patch.kind != "other" or self.kind == "other":
            self.kind = patch.kind or self.kind
            self.title = patch.title or self.title
            self._located += [location.path for location in patch.locations or []]
        content = patch.content or []
        self._located += [path for part in content for path in _strings(part, "path", "oldPath")]
        text = "\n".join(words for part in content for words in _strings(part.get("content"), "text"))
        if self.status == "pending" and (folder := _FOLDER.match(text)):
            self._folder = folder[1]
        if self.status != "pending":
            streamed = "".join(_strings(frames.dig(patch.meta, "terminal_output_delta"), "data"))
            raw = patch.raw_output if isinstance(patch.raw_output, str) else ""
            self.output = raw or text or bounded(self.output + streamed)

    @property
    def subject(self) -> str:
        """The command or the paths, once the agent has named them."""
        return self._command() if self.kind == "execute" else ", ".join(self._paths())

    def actions(self) -> tuple[Action, ...]:
        """Paths and commands stay whole: the policy must see all that it allows."""
        paths = self._paths()
        command = self._command() or (self.title if self.kind == "execute" else "")
        if self.kind in WRITING and paths:
            return tuple(Action("write", path) for path in paths)
        if command:
            cwd = next(iter(_strings(self.input, "workdir", "dir_path", "cwd")), self._folder)
            return (Action("command", command, cwd=cwd),)
        if self.kind in _READING:
            return tuple(Action("read", path) for path in paths or [self.title])
        # Nobody can judge a change that names nothing, or leave to stop asking.
        blind = self.kind in (*WRITING, "execute", "switch_mode") or "permissions" in self.input
        about = ": ".join(filter(None, [self.title or self.name or self.kind, ", ".join(paths)]))
        return (Action("other", bounded(about), rated_high=blind),)

    def _command(self) -> str:
        match self.input.get("command") or self.input.get("cmd"), self.input.get("args"):
            case list(argv), _:
                return shlex.join(map(str, argv))
            case str(program), list(arguments) if arguments:
                return f"{program} {shlex.join(map(str, arguments))}"
            case str(line), _:
                return line
        return ""

    def _paths(self) -> list[str]:
        # Beside a list of files, OpenCode's `filepath` is their names joined into a label.
        files = self.input.get("files")
        holders = files if isinstance(files, list) else [self.input]
        named = [path for holder in holders for path in _strings(holder, *_PATH_KEYS)]
        patched = [path for patch in _strings(self.input, *_PATCH_KEYS) for path in patched_paths(patch)]
        return list(dict.fromkeys(filter(None, self._located + named + patched)))


def _strings(holder: object, *keys: str) -> list[str]:
    return [value for key in keys if isinstance(value := frames.dig(holder, key), str) and value]
