"""What the two JSON-RPC protocols share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, ValidationError

from foundry.events.record import AnyEvent
from foundry.harness.framing import Json, parse_frame

METHOD_NOT_FOUND = -32601

Count = Annotated[int, Meta(ge=0, le=2**53)]
Failing = Literal["error", "died", "interrupted"]
OnResponse = Callable[[Json], list[AnyEvent]]


class Refused(Exception):
    """The agent cannot do what the run needs. The message is for the user."""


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
        except Refused as refusal:
            return self._fail("error", str(refusal))
        except (ValidationError, RecursionError) as fault:
            return self._fail("died", f"{self._name} sent a frame that Foundry cannot read: {fault}")

    @abstractmethod
    def _dispatch(self, frame: Json) -> list[AnyEvent]: ...

    @abstractmethod
    def _fail(self, ending: Failing, detail: str) -> list[AnyEvent]:
        """Ends the opening or the turn, if either is under way."""

    def _send(self, **fields: object) -> None:
        self._outgoing += json.dumps(self._envelope | fields).encode() + b"\n"
