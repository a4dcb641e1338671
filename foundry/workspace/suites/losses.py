"""Compares the tests of some files before and after a change."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from foundry.workspace.suites import go, javascript, python, rust
from foundry.workspace.suites.found import Found, Skip, UnparsableError

Read = Callable[[str], bytes | None]

# Surest first. A test that stayed where it was is thus taken before it can stand in for a lost namesake.
_LIKENESSES: tuple[Callable[[Found], Hashable], ...] = (
    lambda test: test,
    lambda test: (test.id, test.body),
    lambda test: test.id,
    lambda test: (test.name, test.body, test.skips),
    lambda test: (test.name, test.body),
    lambda test: (test.path, test.name),
    lambda test: (test.scope, test.name),
    lambda test: test.name,
    lambda test: (test.path, test.body),
    lambda test: test.body,
)


@dataclass(frozen=True)
class Loss:
    test: Found
    how: str


def losses(paths: Iterable[str], read_old: Read, read_new: Read) -> Iterator[Loss]:
    """The tests in `paths` that used to run, and are now gone or more often skipped."""
    paths = list(paths)
    for language in (python, javascript, go, rust):
        old: list[Found] = []
        new: list[Found] = []
        errors: dict[str, str] = {}
        for path in filter(language.FILES.search, paths):
            with suppress(UnparsableError):  # None of its tests ran.
                old += language.scan(path, read_old(path) or b"")
            try:
                new += language.scan(path, read_new(path) or b"")
            except UnparsableError as error:
                errors[path] = f"its file no longer parses ({error})"
        for before, after in _pairs(old, new):
            if before.skips & {Skip.ALWAYS, Skip.UNFOCUSED}:
                continue
            if after is None:
                yield Loss(before, errors.get(before.path, "deleted, or no longer collected"))
            elif added := after.skips - before.skips:
                yield Loss(before, "now " + " and ".join(sorted(added)))


def _pairs(old: list[Found], new: list[Found]) -> Iterator[tuple[Found, Found | None]]:
    """Each old test with what it became. No new test stands for two."""
    for likeness in _LIKENESSES:
        candidates: dict[Hashable, deque[Found]] = defaultdict(deque)
        for test in new:
            candidates[likeness(test)].append(test)
        unpaired = []
        for test in old:
            if alike := candidates.get(likeness(test)):
                yield test, alike.popleft()
            else:
                unpaired.append(test)
        old, new = unpaired, [test for alike in candidates.values() for test in alike]
    yield from ((test, None) for test in old)
