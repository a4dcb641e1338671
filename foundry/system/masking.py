"""Hiding known secrets in text and in streams of bytes."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from foundry.events.values import MASKED
from foundry.system import secret_detection

MASK = MASKED.encode()
# A shorter piece of a secret gives little away, and ordinary words would often match it.
SHORTEST_PIECE = 4
# Test runners shorten only long values, so the halves of a shorter secret are not looked for.
SHORTEST_HALVED = 12

# What test runners leave where they shorten a value, each with a part that is quicker to search for.
_ELLIPSES = {
    b"...": re.compile(rb"\.\.\.+"),
    b"\xe2": re.compile("\u2026".encode()),
    b" chars]": re.compile(rb"\[\d{1,9} chars\]"),
}
_UNFINISHED_ELLIPSIS = re.compile(rb"(\.\.?|\xe2\x80?|\[\d{0,9}( (c(h(a(rs?)?)?)?)?)?)\Z")
_LONGEST_ELLIPSIS = 20


class _Searchable(Protocol):
    def find(self, sub: bytes, start: int, /) -> int: ...


class Masker:
    """Replaces each secret, as written or escaped for JSON. Secrets that overlap become one mask.

    `found` tells where the secrets came from, and includes those that are left visible.
    """

    def __init__(self, secrets: Iterable[str] = (), found: Iterable[secret_detection.Secret] = ()) -> None:
        self.found = tuple(dict.fromkeys(found))
        self._secrets = {form for secret in set(secrets) if secret for form in forms(secret)}
        self._halves = _Halves(self._secrets)
        self._longest = max(map(len, self._secrets), default=0)
        self._spoken = b""

    @classmethod
    def for_run(
        cls,
        environ: Mapping[str, str],
        files: Iterable[Path],
        known: str = "",
        git_settings: Iterable[tuple[str, str]] = (),
    ) -> "Masker":
        """What `known` shows anyway is not hidden. A password that is also the project's name would
        otherwise vanish from every path, and the permission rules would see them all as foreign.
        """
        found = [*secret_detection.in_environment(environ), *secret_detection.in_files(files)]
        found += secret_detection.in_git_settings(git_settings)
        return cls((secret.value for secret in found if secret.value not in known), found)

    def text(self, text: str) -> str:
        stream = self.stream()
        masked = stream.feed(_encoded(text)) + stream.flush()
        return masked.decode(errors="surrogatepass")

    def before_cut(self, text: str) -> str:
        """`text` whose end was cut off, perhaps in the middle of a secret."""
        data = _encoded(text)
        return _hide(data, [*self._whole(data), *_begun(data, self._secrets)])

    def after_cut(self, text: str) -> str:
        """`text` whose start was cut off, likewise."""
        data = _encoded(text)
        ends = _begun(data[::-1], {secret[::-1] for secret in self._secrets})
        return _hide(data, [*self._whole(data), *((0, end - start) for start, end in ends)])

    def speech(self, text: str) -> str:
        """The next piece of what is being streamed. A secret may have begun in the pieces before it."""
        data, shown = self._spoken + _encoded(text), len(self._spoken)
        self._spoken = data[max(len(data) - self._longest, 0) :]
        found = [*self._whole(data), *_begun(data, self._secrets)]
        return _hide(
            data[shown:], [(max(start - shown, 0), end - shown) for start, end in found if end > shown]
        )

    def _whole(self, data: bytes) -> Iterator[tuple[int, int]]:
        yield from (span for secret in self._secrets for span in spans(data, secret))
        yield from self._halves.spans(data)

    def stream(self) -> "MaskedStream":
        return MaskedStream(self._secrets, self._halves)


class _Halves:
    """Finds the start of a secret before an ellipsis, and its end after one, as in 'sk-abc...xyz'."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        self.secrets = [secret for secret in secrets if len(secret) >= SHORTEST_HALVED]
        self._all = b"\0".join([b"", *self.secrets, b""])
        self._longest = max(map(len, self.secrets), default=0)

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        for start, end in self._ellipses(data):
            if data[start - SHORTEST_PIECE : start] in self._all:
                before = data[max(start - self._longest, 0) : start]
                size = len(before) - min(_unfinished_at(before, secret) for secret in self.secrets)
                if size >= SHORTEST_PIECE:
                    yield start - size, start
            size = SHORTEST_PIECE
            while end + size <= len(data) and (piece := data[end : end + size]) in self._all:
                if piece + b"\0" in self._all:
                    yield end, end + size
                size += 1

    def undecided_from(self, data: bytes) -> int:
        """Where the end of `data` begins to be what more data could make a half."""
        recent = max(len(data) - self._longest - _LONGEST_ELLIPSIS, 0)
        tail = data[recent:]
        starts = [end for _, end in self._ellipses(tail) if tail[end:] in self._all]
        if begun := _UNFINISHED_ELLIPSIS.search(tail, max(len(tail) - _LONGEST_ELLIPSIS, 0)):
            starts += [start for start, _ in _begun(tail[: begun.start()], self.secrets)]
        return recent + min(starts, default=len(tail))

    def _ellipses(self, data: bytes) -> Iterator[tuple[int, int]]:
        for part, pattern in _ELLIPSES.items():
            if self.secrets and part in data:
                yield from (found.span() for found in pattern.finditer(data))


class MaskedStream:
    """Masks the same wherever chunks are cut, holding back only what could be part of a secret."""

    def __init__(self, secrets: set[bytes], halves: _Halves) -> None:
        self._secrets = secrets
        self._halves = halves
        self._held = b""  # It begins with the last bytes that went out, since those may be an ellipsis.
        self._hidden = 0  # How much of `_held` has gone out already, as it is or under a mask.

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        unfinished = (_unfinished_at(data, secret) for secret in self._secrets)
        return self._release(data, min([*unfinished, self._halves.undecided_from(data)]))

    def flush(self) -> bytes:
        return self._release(self._held, len(self._held))

    def _release(self, data: bytes, cut: int) -> bytes:
        """Masks `data` up to `cut`, and holds the rest."""
        pieces = []
        done = self._hidden
        whole = (span for secret in self._secrets for span in spans(data, secret))
        for start, end in sorted([*whole, *self._halves.spans(data)]):
            if start >= cut:
                break
            if start >= done:
                pieces += [data[done:start], MASK]
            done = max(done, end)
        pieces.append(data[done:cut])
        kept = max(cut - _LONGEST_ELLIPSIS, 0)
        self._held, self._hidden = data[kept:], max(done, cut) - kept
        return b"".join(pieces)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def forms(secret: str) -> set[bytes]:
    found = {secret}
    # Twice, for JSON that is itself the input of a tool.
    for _ in range(2):
        found |= {json.dumps(form, ensure_ascii=only)[1:-1] for form in found for only in (True, False)}
    return {form.encode(errors="replace") for form in found}


def _begun(data: bytes, secrets: Iterable[bytes]) -> Iterator[tuple[int, int]]:
    starts = (_unfinished_at(data, secret) for secret in secrets)
    return ((start, len(data)) for start in starts if len(data) - start >= SHORTEST_PIECE)


def _hide(data: bytes, found: list[tuple[int, int]]) -> str:
    pieces, done = [], 0
    for start, end in sorted(found):
        if start >= done:
            pieces += [data[done:start], MASK]
        done = max(done, end)
    return b"".join([*pieces, data[done:]]).decode(errors="replace")


def spans(data: _Searchable, secret: bytes) -> Iterator[tuple[int, int]]:
    # One `find` for each secret is many times faster than one regular expression for all.
    start = -1
    while (start := data.find(secret, start + 1)) >= 0:
        yield start, start + len(secret)


def _unfinished_at(data: bytes, secret: bytes) -> int:
    """Where the end of `data` begins to spell `secret` without finishing it, or else the length of `data`."""
    start = max(len(data) - len(secret), -1)
    while (start := data.find(secret[0], start + 1)) >= 0:
        if secret.startswith(data[start:]):
            return start
    return len(data)
