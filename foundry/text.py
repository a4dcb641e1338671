"""Small shapings of text that every layer needs."""

import locale
import os
import re
from collections.abc import Callable, Sequence

# What a terminal would obey, or could not be sent: controls (but newline and tab), bidi marks, surrogates.
UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODES.sub("", text)


def listed(names: Sequence[str], most: int = 10, total: int = 0) -> str:
    """As in "a, b and 3 more". Give the `total` if `names` are only some."""
    more = (total or len(names)) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def listed_paths(paths: Sequence[str], most: int = 10) -> str:
    return printable(listed(paths, most))


def shortened(text: str, limit: int, mark: Callable[[int], str]) -> str:
    """Keeps the head and the tail, `limit` characters in all. `mark` words the number left out between."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return text[:half] + mark(len(text) - 2 * half) + text[len(text) - half :]


def json_text(encoded: bytes, *, ascii_only: bool = False) -> str:
    """The same JSON, with escapes for the unsafe characters that the format leaves raw."""
    return re.sub(r"[^\x00-\x7e]" if ascii_only else UNSAFE, _json_escape, encoded.decode())


def _json_escape(found: re.Match[str]) -> str:
    return "".join(f"\\u{unit}" for unit in found[0].encode("utf-16-be").hex(" ", 2).split())


def as_typed(text: str) -> str:
    """An argument or a line from the terminal. Bytes that are not UTF-8 are read in the locale's encoding."""
    try:
        return text if text == encodable(text) else os.fsencode(text).decode(locale.getencoding())
    except UnicodeError:
        return text


def encodable(text: str) -> str:
    """Lone surrogates become backslash escapes."""
    return text.encode(errors="backslashreplace").decode()


def printable(path: str) -> str:
    """A file name that can be encoded: bytes that are not UTF-8 become backslash escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")
