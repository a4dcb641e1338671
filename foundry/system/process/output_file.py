"""A command's output, masked and streamed to a file in flat memory."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foundry.errors import FoundryError
from foundry.events.values import FAILURE
from foundry.system.masking import Masker
from foundry.text import without_terminal_codes


class OutputFile:
    """Keeps the first `limit` bytes as they come, and adds the last `tail` bytes on closing."""

    def __init__(
        self,
        path: Path,
        masker: Masker,
        *,
        limit: int = 100_000_000,
        tail: int = 1_000_000,
        excerpt: int = 8_000,
    ) -> None:
        self._path = path
        self._masking = masker.stream()
        self._limit = limit
        self._tail = tail
        self._excerpt = excerpt
        self._size = 0
        self._first = bytearray()
        self._last = bytearray()
        with self._explained():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")

    def write(self, chunk: bytes) -> None:
        with self._explained():
            self._keep(self._masking.feed(chunk))

    def close(self) -> None:
        if self._file.closed:
            return
        with self._explained(), self._file:
            self._keep(self._masking.flush())
            overflow = self._size - self._limit
            if overflow > self._tail:
                self._file.write(_gap(overflow - self._tail))
            self._file.write(self._ending(min(overflow, self._tail)))

    def excerpt(self) -> str:
        """Without colours: all of a short output, or the start, a failure and the end of a long one."""
        if self._size <= self._excerpt:
            return _plain(self._first)
        head = self._first[: self._excerpt // 4]
        # Only the last `tail` bytes are at hand to search.
        between = self._last[max(0, len(self._last) - self._size + len(head)) : -(self._excerpt // 2)]
        if (start := _first_failure(between, len(head) * 2 // 3)) is not None:
            failure = between[start:][: len(head)]
            tail = self._ending(self._excerpt // 2)
            after = len(between) - start - len(failure)
            before = self._size - len(head) - len(failure) - after - len(tail)
            kept = head + _gap(before) + failure + _gap(after) + tail
        else:
            kept = head + _gap(self._size - self._excerpt) + self._ending(self._excerpt - len(head))
        return _plain(kept)

    def _keep(self, masked: bytes) -> None:
        room = self._limit - self._size
        self._size += len(masked)
        self._first += masked[: self._excerpt - len(self._first)]
        self._last += masked
        del self._last[: -max(self._tail, self._excerpt)]
        if room > 0:
            self._file.write(masked[:room])
            self._file.flush()

    def _ending(self, size: int) -> bytearray:
        return self._last[len(self._last) - size :]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FoundryError(
                f"Cannot write {self._path}: {error.strerror}. Check the folder's free space and permissions."
            ) from error


def _first_failure(output: bytearray, lead: int) -> int | None:
    """Where it begins. A traceback comes before its error, so `lead` bytes of indented lines count too."""
    offset = heading = 0
    is_indented = False
    for line in output.splitlines(keepends=True):
        text = _plain(line[:300])
        if re.search(FAILURE, text):
            return max(heading, offset - lead) if is_indented else offset
        is_indented = text.startswith((" ", "\t", ">"))
        heading = heading if is_indented else offset
        offset += len(line)
    return None


def _plain(output: bytearray) -> str:
    return without_terminal_codes(output.decode(errors="replace"))


def _gap(size: int) -> bytes:
    return f"\n[... {size:,} bytes left out ...]\n".encode() if size else b""
