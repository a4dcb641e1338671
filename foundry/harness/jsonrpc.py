"""JSON-RPC with one frame a line, as both droid and ACP speak it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, ValidationError

from foundry.errors import FoundryError
from foundry.events.record import AnyEvent
from foundry.events.values import Refusal

Json = dict[str, Any]

MAX_FRAME_BYTES = 64 * 1024 * 1024

METHOD_NOT_FOUND = -32601

Count = Annotated[int, Meta(ge=0, le=2**53)]
Failing = Literal["error", "died", "interrupted"]
OnResponse = Callable[[Json], list[AnyEvent]]


class FrameTooLarge(FoundryError):
    """An agent's line is too long to hold, so the connection cannot go on."""


class LineBuffer:
    """Splits a stream into lines, in linear time however it is chunked."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """Returns the lines that `chunk` completes, without their newlines."""
        *ends, rest = chunk.split(b"\n")
        lines = []
        for end in ends:
            self._extend(end)
            lines.append(bytes(self._partial))
            self._partial.clear()
        self._extend(rest)
        return lines

    def _extend(self, piece: bytes) -> None:
        if len(self._partial) + len(piece) > MAX_FRAME_BYTES:
            raise FrameTooLarge(
                f"The agent sent one message of more than {MAX_FRAME_BYTES >> 20} MB. "
                "Have it write large output to a file."
            )
        self._partial += piece


def parse_frame(line: bytes) -> Json | None:
    """The line's JSON object, with encodable strings and finite floats, or None if the line is noise."""
    # JavaScript sends a lone surrogate when it cuts text inside an emoji. msgspec would refuse the whole
    # frame, so json reads it, and a round trip replaces what events cannot hold.
    try:
        loose = json.loads(line.decode("utf-8-sig", errors="replace"))
        encodable = json.dumps(loose, ensure_ascii=False).encode(errors="replace")
        frame = json.loads(encodable, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None
    return frame if isinstance(frame, dict) else None


class Refused(Exception):
    """The agent cannot do what the run needs. The message is for the user."""

    def __init__(self, message: str, refusal: Refusal | None = None) -> None:
        super().__init__(message)
        self.refusal = refusal


class RpcWire(ABC):
    """Frames in and out. `envelope` is what every frame that is sent begins with."""

    def __init__(self, name: str, envelope: Json) -> None:
        self._name = name
        self._envelope = envelope
        self._outgoing = bytearray()

    def outgoing(self) -> bytes:
        waiting = bytes(self._outgoing)
        self._outgoing.clear()
        return waiting

    def receive(self, line: bytes) -> list[AnyEvent]:
        try:
            return self._dispatch(parse_frame(line) or {})
        except Refused as refused:
            return self._fail("error", str(refused), refused.refusal)
        except (ValidationError, RecursionError) as fault:
            return self._fail("died", f"{self._name} sent a frame that Foundry cannot read: {fault}")

    @property
    def stall(self) -> Refused | None:
        return None

    def overhear(self, line: bytes) -> list[AnyEvent]:
        return []

    def give_up(self) -> list[AnyEvent]:
        return self._fail("error", str(stall), stall.refusal) if (stall := self.stall) else []

    @abstractmethod
    def _dispatch(self, frame: Json) -> list[AnyEvent]: ...

    @abstractmethod
    def _fail(self, ending: Failing, detail: str, refusal: Refusal | None = None) -> list[AnyEvent]:
        """Ends the opening or the turn, if either is under way."""

    def _send(self, **fields: object) -> None:
        self._outgoing += json.dumps(self._envelope | fields).encode() + b"\n"
