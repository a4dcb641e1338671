"""What is read from a file, whatever its language. All `code` is without layout and comments."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

Scope = tuple[str, ...]


class Skip(StrEnum):
    ALWAYS = "skipped or expected to fail"
    SOMETIMES = "skipped under a condition"
    UNFOCUSED = "silenced by an `only` in its file"
    CONSTRAINED = "left out of some builds by a build tag, file name or cfg"
    UNMARKED = "in a file whose name does not mark it as a test"


Skips = frozenset[Skip]
RUNS: Skips = frozenset()
ALWAYS, SOMETIMES = frozenset({Skip.ALWAYS}), frozenset({Skip.SOMETIMES})


class Strength(NamedTuple):
    """`expected` counts the literals in assertions, and `escapes` the ways past one that fails."""

    assertions: int = 0
    expected: int = 0
    literals: int = 0
    escapes: int = 0
    idle: bool = False


@dataclass(frozen=True, eq=False)
class Definition:
    """A test. `code` has its decorators and table as well as its `body`, but not its name."""

    path: str
    scope: Scope
    name: str
    code: str
    body: str
    words: frozenset[str]
    calls: frozenset[str]
    strength: Strength
    skips: Skips = RUNS
    is_doctest: bool = False

    @property
    def id(self) -> str:
        return "::".join((self.path, *self.scope, self.name))


class Support(NamedTuple):
    """A statement that is neither a test nor an import, with the name that it defines.

    `only_binds` means that it is known to do nothing else.
    """

    scope: Scope
    name: str
    code: str
    only_binds: bool = False


class Place(NamedTuple):
    """The bytes that an inline test replaces, and what must come before and after it there."""

    start: int
    end: int
    before: bytes = b""
    after: bytes = b""


class ImportList(NamedTuple):
    """An import statement, with the name and place of each entry. `place.before` would stand in for it."""

    place: Place
    entries: tuple[tuple[str, Place], ...]


@dataclass(frozen=True)
class Block:
    """Test code inside product code. It goes to the place named `owner` in a file that lacks it."""

    owner: Scope
    start: int
    end: int
    code: str
    tests: tuple[Definition, ...]
    removable: bool = False


@dataclass
class Outline:
    """`imports` pairs each bound name with its origin. `reaches` is code that can affect other files' tests.

    `names` are all that the file mentions, and `helpers` the functions that it defines.

    `unsure` means that the grammar could not read it all, and `error` that the file is certainly invalid.
    """

    tests: list[Definition] = field(default_factory=list)
    support: list[Support] = field(default_factory=list)
    imports: set[tuple[str, str]] = field(default_factory=set)
    import_lists: list[ImportList] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    helpers: set[str] = field(default_factory=set)
    reaches: Counter[str] = field(default_factory=Counter)
    blocks: dict[Scope, Block] = field(default_factory=dict)
    places: dict[Scope, Place] = field(default_factory=dict)
    source: bytes = b""
    unsure: bool = False
    error: str = ""
