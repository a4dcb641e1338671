"""Hiding known secrets in text and in streams of bytes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from foundry.system import sensitive

MASK = b"[masked]"
# A shorter piece of a secret gives little away, and ordinary words would often match it.
SHORTEST_PIECE = 4


class Masker:
    """Replaces each secret, as written or escaped for JSON. Secrets that overlap become one mask."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = {form for secret in secrets if secret for form in _forms(secret)}
        self._longest = max(map(len, self._secrets), default=0)
        self._spoken = b""

    @classmethod
    def for_run(cls, environ: Mapping[str, str], copied: Iterable[Path], known: str = "") -> "Masker":
        """What `known` shows anyway is not hidden. A password that is also the project's name would
        otherwise vanish from every path, and the permission rules would see them all as foreign.
        """
        found = [*sensitive.in_environment(environ), *sensitive.in_files(copied)]
        return cls(secret for secret in found if secret not in known)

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
        spans = [*self._whole(data), *_begun(data, self._secrets)]
        return _hide(
            data[shown:], [(max(start - shown, 0), end - shown) for start, end in spans if end > shown]
        )

    def _whole(self, data: bytes) -> Iterator[tuple[int, int]]:
        return (span for secret in self._secrets for span in _spans(data, secret))

    def stream(self) -> "MaskedStream":
        return MaskedStream(self._secrets)


class MaskedStream:
    """Masks the same wherever chunks are cut, holding back only what could be the start of a secret."""

    def __init__(self, secrets: set[bytes]) -> None:
        self._secrets = secrets
        self._held = b""
        self._hidden = 0  # How much of `_held` lies under a mask that has gone out already.

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        unfinished = (_unfinished_at(data, secret) for secret in self._secrets)
        return self._release(data, min(unfinished, default=len(data)))

    def flush(self) -> bytes:
        return self._release(self._held, len(self._held))

    def _release(self, data: bytes, cut: int) -> bytes:
        """Masks `data` up to `cut`, and holds the rest."""
        pieces = []
        done = self._hidden
        for start, end in sorted(span for secret in self._secrets for span in _spans(data, secret)):
            if start >= cut:
                break
            if start >= done:
                pieces += [data[done:start], MASK]
            done = max(done, end)
        pieces.append(data[done:cut])
        self._held, self._hidden = data[cut:], max(done - cut, 0)
        return b"".join(pieces)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _forms(secret: str) -> set[bytes]:
    forms = {secret}
    # Twice, for JSON that is itself the input of a tool.
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=only)[1:-1] for form in forms for only in (True, False)}
    return {form.encode(errors="replace") for form in forms}


def _begun(data: bytes, secrets: Iterable[bytes]) -> Iterator[tuple[int, int]]:
    starts = (_unfinished_at(data, secret) for secret in secrets)
    return ((start, len(data)) for start in starts if len(data) - start >= SHORTEST_PIECE)


def _hide(data: bytes, spans: list[tuple[int, int]]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [data[done:start], MASK]
        done = max(done, end)
    return b"".join([*pieces, data[done:]]).decode(errors="replace")


def _spans(data: bytes, secret: bytes) -> Iterator[tuple[int, int]]:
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
