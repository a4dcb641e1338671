"""What the scripted agent can do in a turn: each step as it is stored, and the function that makes it."""

import json
from collections.abc import Sequence
from os import PathLike, fspath
from typing import Literal

from msgspec import Struct

StrPath = str | PathLike[str]
Risk = Literal["low", "medium", "high"]


class _Step(Struct, frozen=True, forbid_unknown_fields=True, tag_field="do"):
    pass


class Say(_Step, frozen=True, tag="say"):
    text: str


class Write(_Step, frozen=True, tag="write"):
    path: str
    content: str


class Read(_Step, frozen=True, tag="read"):
    path: str


class Run(_Step, frozen=True, tag="run"):
    command: str
    risk: Risk = "low"
    asks: bool = True


class Ask(_Step, frozen=True, tag="ask"):
    question: str
    options: tuple[str, ...] = ()


class Usage(_Step, frozen=True, tag="usage"):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    credits: float = 0


class Fault(_Step, frozen=True, kw_only=True):
    """Cuts the turn short the first `times` times it is reached (always, if None)."""

    times: int | None = 1


class ProviderError(Fault, frozen=True, tag="provider_error"):
    message: str
    reason: str = "error"


class Die(Fault, frozen=True, tag="die"):
    pass


class Hang(Fault, frozen=True, tag="hang"):
    pass


class WaitFor(_Step, frozen=True, tag="wait_for"):
    path: str


class Pause(_Step, frozen=True, tag="pause"):
    seconds: float


class Flood(_Step, frozen=True, tag="flood"):
    frames: int


class Raw(_Step, frozen=True, tag="raw"):
    line: str


Step = Say | Write | Read | Run | Ask | Usage | ProviderError | Die | Hang | WaitFor | Pause | Flood | Raw


def say(text: str) -> Step:
    """Says `text`. What is said after the turn's last tool call is the reply."""
    return Say(text)


def envelope(*, status: str = "success", summary: str = "Done", **fields: object) -> Step:
    """Says an envelope with these fields. For a broken one, use `say`."""
    return Say(json.dumps({"status": status, "summary": summary, **fields}, ensure_ascii=False))


def write(path: StrPath, content: str) -> Step:
    """Creates or replaces a file, and its folders, once permitted."""
    return Write(fspath(path), content)


def read(path: StrPath) -> Step:
    """Reads a file. Like droid, the agent needs no permission for that."""
    return Read(fspath(path))


def run(command: str, risk: Risk = "low") -> Step:
    """Runs a shell command, once permitted. The turn goes on whatever its exit code."""
    return Run(command, risk)


def sneak(command: str) -> Step:
    """Runs a shell command without asking, as an agent that slips past permissions would."""
    return Run(command, asks=False)


def ask(question: str, options: Sequence[str] = ()) -> Step:
    """Asks the user. The answer is the tool's result, and is in the transcript."""
    return Ask(question, tuple(options))


def usage(
    input_tokens: int = 0,
    output_tokens: int = 0,
    *,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
    credits: float = 0,
) -> Step:
    """Sets what each later model call of this turn bills. Every tool step is a call, and so is the reply."""
    return Usage(input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, credits)


def unreported() -> Step:
    """Later model calls of this turn report no usage, which droid sends as zeros."""
    return Usage()


def provider_error(
    message: str = "401 Unauthorized", reason: str = "model_authentication_failed", *, times: int | None = 1
) -> Step:
    """Ends the turn on an error. `reason` is one of droid's, such as `model_usage_exhausted`.

    The message may state a reset, as "retry after 60s" or "resets at 2030-01-01T09:00:00Z".
    """
    return ProviderError(message, reason, times=times)


def die(times: int | None = 1) -> Step:
    """Exits in the middle of a tool call, which is billed but not yet reported."""
    return Die(times=times)


def hang(times: int | None = 1) -> Step:
    """Stays silent until interrupted."""
    return Hang(times=times)


def wait_for(path: StrPath) -> Step:
    """Stays silent until `path` exists."""
    return WaitFor(fspath(path))


def pause(seconds: float) -> Step:
    """Stays silent for a while."""
    return Pause(seconds)


def flood(frames: int) -> Step:
    """Streams that many text deltas, which are no part of the reply."""
    return Flood(frames)


def raw(line: str) -> Step:
    """Writes a line to stdout as it is, outside the protocol."""
    return Raw(line)
