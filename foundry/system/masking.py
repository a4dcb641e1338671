"""Hiding known secrets in text and in streams of bytes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from foundry.system import sensitive

MASK = b"[masked]"


class Masker:
    """Replaces each secret, as written or escaped for JSON. Secrets that overlap become one mask."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = {form for secret in secrets if secret for form in _forms(secret)}

    @classmethod
    def for_run(cls, environ: Mapping[str, str], copied: Iterable[Path]) -> "Masker":
        return cls([*sensitive.in_environment(environ), *sensitive.in_files(copied)])

    def text(self, text: str) -> str:
        stream = self.stream()
        masked = stream.feed(text.encode(errors="surrogatepass")) + stream.flush()
        return masked.decode(errors="surrogatepass")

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


def _forms(secret: str) -> set[bytes]:
    escaped = (json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    return {form.encode(errors="replace") for form in (secret, *escaped)}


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
