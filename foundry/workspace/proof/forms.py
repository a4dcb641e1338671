"""The two trees that the proof makes from the base and the work, and what their tests' syntax says."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from foundry.workspace.suites.losses import losses

Read = Callable[[str], bytes | None]


@dataclass(frozen=True)
class Loss:
    test: str
    how: str
    deleted: bool


@dataclass(frozen=True)
class Forms:
    base_form: dict[str, bytes | None]
    new_tests: dict[str, bytes | None]
    rerun: frozenset[str] | None
    edited: frozenset[str]
    asserts: bool
    stranded: bool
    unmovable: tuple[str, ...]
    successors: dict[str, tuple[str, ...]]
    emptied: frozenset[str]
    losses: tuple[Loss, ...]


_TESTING = re.compile(
    r"(^|/)((tests?|__tests__|spec|e2e|testdata)/|(test_[^/]*|conftest)\.py$|(pytest|tox)\.ini$|Makefile$)"
    r"|_test\.\w+$|\.(test|spec)\.\w+$"
)


def forms_of(
    changed: Sequence[str],
    base: Read,
    work: Read,
    *,
    paths: Collection[str],
    command: str,
    units: Collection[str],
) -> Forms:
    from foundry.workspace.suites import python

    moved = [path for path in changed if _TESTING.search(path) or path in units]
    old, new = (
        {test for path in moved if python.FILES.search(path) for test in python.scan(path, read(path) or b"")}
        for read in (base, work)
    )
    lost = tuple(
        Loss(each.test.id, each.how, not each.how.startswith("now")) for each in losses(changed, base, work)
    )
    return Forms(
        {path: base(path) for path in moved},
        {path: work(path) for path in moved},
        None if moved else frozenset(),
        frozenset(test.name for test in new - old),
        bool(moved),
        False,
        (),
        {},
        frozenset(),
        lost,
    )


def gutted(tests: Collection[str], changed: Sequence[str], then: Read, now: Read) -> list[str]:
    lost = {each.test.id for each in losses(changed, then, now)}
    return [test for test in tests if test.partition("[")[0] in lost]
