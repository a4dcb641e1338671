"""Splits the languages with braces into tokens, so that strings and comments are never taken for code."""

from collections.abc import Iterable, Iterator

from foundry.workspace.suites.found import UnparsableError

_CLOSERS = {"(": ")", "[": "]", "{": "}", "${": "}"}
_LAYOUT = frozenset(",;()")


def decode(source: bytes) -> str:
    return source.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


class Tokens:
    """Tokens with their brackets paired."""

    def __init__(self, tokens: Iterable[str], *, strict: bool = True) -> None:
        self.all = list(tokens)
        self._ends: dict[int, int] = {}
        opened: list[int] = []
        for at, token in enumerate(self.all):
            if token in _CLOSERS:
                opened.append(at)
            elif opened and token == _CLOSERS[self.all[opened[-1]]]:
                self._ends[opened.pop()] = at
            elif strict and token in _CLOSERS.values():
                raise UnparsableError(f"unmatched {token}")
        if strict and opened:
            raise UnparsableError(f"unclosed {self.all[opened[-1]]}")

    def __len__(self) -> int:
        return len(self.all)

    def __getitem__(self, at: int) -> str:
        return self.all[at] if 0 <= at < len(self.all) else ""

    def end(self, at: int) -> int:
        """Where the bracket at `at` closes. Any other token ends where it is."""
        return self._ends.get(at, at)

    def level(self, start: int, stop: int) -> Iterator[int]:
        """The positions in a range, without what its brackets hold."""
        while start < stop:
            yield start
            start = self.end(start) + 1

    def body(self, start: int, stop: int) -> str:
        """The code in a range, without what formatters add and remove."""
        return " ".join(token for token in self.all[start:stop] if token not in _LAYOUT)
