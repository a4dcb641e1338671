"""What one run of a test command reported, test by test.

A test's id is `UNIT::SCOPE::NAME[ROW]`, whatever its runner, and is the same in every checkout. The unit is
what loads or compiles as one (a file, a Go package, a Cargo target), by its path from the repository's top.
Scopes are classes, suites or modules. The row tells apart the cases that one definition gives.

A Python test that fails is followed by its subtests, as `ID[subtest LABEL]`, so that one red subtest cannot
hide another. Those of a test that passes are not reported, since their labels need not be stable.
"""

from dataclasses import dataclass, field
from typing import Literal

# `absent` is a failure that only says that a name or a module does not exist.
Result = Literal["passed", "failed", "absent", "skipped"]


@dataclass
class Results:
    """A unit that could not load, or that failed outside its tests, is in `tests` under its own path.

    `messages` has a line for the first failures. `runners` is empty if no runner reported at all.
    `fault` names the cause if the results are missing, cut or malformed, and so prove nothing.
    """

    tests: dict[str, Result] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    runners: set[str] = field(default_factory=set)
    fault: str = ""


def unit_of(test: str) -> str:
    return test.partition("::")[0]


def without_row(test: str) -> str:
    """The id of the definition that gave this test."""
    unit, separator, rest = test.partition("::")
    return unit + separator + (rest.partition("[")[0] if rest.endswith("]") else rest)


def without_subtest(test: str) -> str:
    return test.partition("[subtest ")[0]


def name_of(test: str) -> str:
    return without_row(test).rpartition("::")[2]
