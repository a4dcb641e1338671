"""From an agent's bytes to lines, and from lines to JSON objects."""

import json
from typing import Any

from foundry.errors import FoundryError

Json = dict[str, Any]

MAX_FRAME_BYTES = 64 * 1024 * 1024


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
