"""Errors that point at a key of a file."""

import difflib
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass

from foundry.errors import UsageError

_NAMES_SHOWN = 24
_brief = reprlib.Repr()
_brief.maxstring = 100
quoted = _brief.repr


@dataclass(frozen=True)
class Where:
    """A file, or a flag, and the key inside it. `where / "key"` goes one level down."""

    file: str = ""
    key: str = ""

    def __truediv__(self, key: str) -> "Where":
        return Where(self.file, f"{self.key}.{key}" if self.key else key)

    def mistake(self, problem: str) -> UsageError:
        return UsageError(": ".join(part for part in (self.file, self.key, problem) if part))

    def unknown(self, what: str, name: str, valid: Iterable[str], advice: str = "") -> UsageError:
        names = sorted(valid)
        sentences = [f"unknown {what} {quoted(name)}."]
        if nearest := difflib.get_close_matches(name[:100].lower(), names, n=1, cutoff=0.5):
            sentences.append(f"Did you mean {nearest[0]!r}?")
        elif names:
            more = ", ..." if len(names) > _NAMES_SHOWN else ""
            sentences.append(f"Choose from: {', '.join(names[:_NAMES_SHOWN])}{more}.")
        return self.mistake(" ".join([*sentences, advice]).rstrip())
