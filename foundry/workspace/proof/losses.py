"""What became of each test in a change: kept, carried on by another, weakened or lost."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from foundry.workspace.proof.results import without_row
from foundry.workspace.proof.roles import Read, is_named_as_test
from foundry.workspace.proof.syntax import language_of, outline_of
from foundry.workspace.proof.syntax.outline import Definition, Outline, Skip

# Surest first. A test that stayed where it was is thus taken before it can stand in for a lost namesake.
_LIKENESSES: tuple[Callable[[Definition], Hashable], ...] = (
    lambda test: (test.id, test.code, test.skips),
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
_NEARLY_ALL = 0.8
_PLACEHOLDER = re.compile(r"%[a-z#$]|\$\{.*?\}|\$[\w.]+")


@dataclass(frozen=True)
class Loss:
    """`deleted` is False for a test that is newly skipped."""

    test: str
    how: str
    deleted: bool


class Comparison:
    """The outlines of some files before and after. `heirs` has what each old test became, if anything."""

    def __init__(self, old: Mapping[str, Outline], new: Mapping[str, Outline]) -> None:
        self.old, self.new = old, new
        self.heirs: dict[Definition, list[Definition]] = {}
        before, after = ([test for each in side.values() for test in each.tests] for side in (old, new))
        earlier = _pairs(before, after)
        later = {was: test for test, was in earlier.items()}
        self.kept = {was for was, test in later.items() if _essence(was) == _essence(test)}
        self.fresh = [test for test in after if earlier.get(test) not in self.kept]
        # A test that was only renamed has not taken on another.
        free = [test for test in self.fresh if test not in earlier or earlier[test].code != test.code]
        for test in before:
            others = (each for each in free if each not in earlier or not _holds(earlier[each].words, test))
            if test in later:
                self.heirs[test] = [later[test]]
                continue
            # A helper of the file's own may have been renamed along with the test.
            gone = old[test.path].helpers - new[test.path].helpers
            sought = replace(test, words=test.words - gone, calls=test.calls - gone)
            self.heirs[test] = _successors(sought, list(others))

    def losses(self) -> Iterator[Loss]:
        """The tests that used to run, and are now gone or more often skipped."""
        for test in self.heirs:
            if not (test.is_doctest or test.skips & {Skip.ALWAYS, Skip.UNFOCUSED}) and (
                loss := self.loss_of(test)
            ):
                yield loss

    def loss_of(self, test: Definition) -> Loss | None:
        if heirs := self.heirs[test]:
            added = min((each.skips - test.skips for each in heirs), key=len)
            return Loss(test.id, "now " + " and ".join(sorted(added)), False) if added else None
        file = self.new[test.path]
        if file.error:
            return Loss(test.id, f"its file no longer parses ({file.error})", True)
        may_be_misread = file.unsure and test.name.encode() in file.source.replace(b"\\", b"")
        return None if may_be_misread else Loss(test.id, "deleted, or no longer collected", True)


def compare(paths: Iterable[str], old: Read, new: Read) -> Comparison:
    """Goes by the files' names alone."""
    files = [path for path in paths if language_of(path) and (is_named_as_test(path) or path.endswith(".rs"))]
    return Comparison(*({path: outline_of(path, read(path)) for path in files} for read in (old, new)))


def gutted(tests: Iterable[str], changed: Sequence[str], then: Read, now: Read) -> list[str]:
    """Of these runner ids, those that were since deleted with no successor, newly skipped, or weakened."""
    comparison = compare(changed, then, now)
    harmed = [
        test
        for test, heirs in comparison.heirs.items()
        if comparison.loss_of(test) or (heirs and _is_weaker(test, heirs))
    ]
    return [test for test in tests if any(_gives(each, test) for each in harmed)]


def _essence(test: Definition) -> Hashable:
    return test.name, test.code, test.skips


def _pairs(old: list[Definition], new: list[Definition]) -> dict[Definition, Definition]:
    """The old test for each new one that has the same name or body. No new test stands for two."""
    pairs = {}
    for likeness in _LIKENESSES:
        candidates: dict[Hashable, deque[Definition]] = defaultdict(deque)
        for test in new:
            candidates[language_of(test.path), likeness(test)].append(test)
        unpaired = []
        for test in old:
            if alike := candidates.get((language_of(test.path), likeness(test))):
                pairs[alike.popleft()] = test
            else:
                unpaired.append(test)
        old, new = unpaired, [test for test in new if test not in pairs]
    return pairs


def _successors(test: Definition, candidates: list[Definition]) -> list[Definition]:
    """Those that it was merged into, or else those that it was split into. Its own file comes first."""
    for near in ([each for each in candidates if each.path == test.path], candidates):
        if merged := [each for each in near if _holds(each.words, test)]:
            return merged
        pieces = [each for each in near if _holds(test.words, each)]
        if _holds(frozenset().union(*(each.words for each in pieces)), test):
            return pieces
    return []


def _holds(words: frozenset[str], test: Definition) -> bool:
    """Calls are counted apart, since tests of different functions may share all their other words."""
    shares = (len(each & words) >= _NEARLY_ALL * len(each) for each in (test.calls, test.words))
    return bool(test.words) and all(shares)


def _is_weaker(test: Definition, heirs: Sequence[Definition]) -> bool:
    was, now = test.strength, [each.strength for each in heirs]
    return (
        sum(each.assertions for each in now) < was.assertions
        or sum(each.escapes for each in now) > was.escapes
        # An expected value may move to a variable or a table.
        or (
            sum(each.expected for each in now) < was.expected
            and sum(each.literals for each in now) < was.literals
        )
    )


def _gives(definition: Definition, test: str) -> bool:
    """Whether the runner's id comes from this definition."""
    path, own = definition.path, (*definition.scope, definition.name)
    unit, *scopes = without_row(test).split("::")
    if path.endswith(".go"):
        # A suite's methods are rows of the function that runs it.
        names = re.split(r"::|[][/]", test)
        return unit == (posixpath.dirname(path) or ".") and definition.name in names
    if path.endswith(".rs"):
        # The unit is the target's root, and the id has the modules that lead from there to the file.
        modules = "/".join(scopes[: -len(own)])
        file = posixpath.join(posixpath.dirname(unit), modules)
        is_there = path in (f"{file}.rs", f"{file}/mod.rs") if modules else path == unit
        return is_there and tuple(scopes[-len(own) :]) == own
    title = ".*".join(map(re.escape, _PLACEHOLDER.split("::".join(own))))
    return unit == path and bool(re.fullmatch(rf"(?s){title}(\[.*\]|::.*)?", test.partition("::")[2]))
