"""Small shapings of text that every layer needs."""

import os
from collections.abc import Callable, Sequence


def listed(names: Sequence[str], most: int = 10) -> str:
    """As in "a, b and 3 more"."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def listed_paths(paths: Sequence[str], most: int = 10) -> str:
    return printable(listed(paths, most))


def shortened(text: str, limit: int, mark: Callable[[int], str]) -> str:
    """Keeps the head and the tail, `limit` characters in all. `mark` words the number left out between."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return text[:half] + mark(len(text) - 2 * half) + text[len(text) - half :]


def encodable(text: str) -> str:
    """Lone surrogates become backslash escapes."""
    return text.encode(errors="backslashreplace").decode()


def printable(path: str) -> str:
    """A file name that can be encoded: bytes that are not UTF-8 become backslash escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")
