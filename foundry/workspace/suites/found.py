"""What every scanner reports."""

from dataclasses import dataclass
from enum import StrEnum


class Skip(StrEnum):
    ALWAYS = "skipped or expected to fail"
    SOMETIMES = "skipped under a condition"
    UNFOCUSED = "silenced by an `only` in its file"
    CONSTRAINED = "left out of some builds by a build tag, file name or cfg"
    UNMARKED = "in a file whose name does not mark it as a test"


Skips = frozenset[Skip]
RUNS: Skips = frozenset()


class UnparsableError(Exception):
    """The file is not valid in its language."""


@dataclass(frozen=True)
class Found:
    """`scope` holds the classes, suites or modules around the test. `body` is its code without layout."""

    path: str
    scope: tuple[str, ...]
    name: str
    body: str
    skips: Skips

    @property
    def id(self) -> str:
        return "::".join((self.path, *self.scope, self.name))
