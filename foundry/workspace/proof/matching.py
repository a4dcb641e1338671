"""Finding a test again under another id: after a row was inserted, a file moved or a test renamed."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from foundry.workspace.proof.forms import Forms
from foundry.workspace.proof.results import name_of, unit_of, without_row

# As in pytest's `prices2` and Go's `#02`.
_POSITION = re.compile(r"(?<=[A-Za-z_#])\d+")


def is_same_case(test: str, other: str, forms: Forms) -> bool:
    """Whether two ids differ by no more than a move, a renaming in the source or a row's position."""

    def case(of: str) -> str:
        return name_of(of) + _POSITION.sub("", of.removeprefix(without_row(of)))

    return case(test) == case(other) or name_of(other) in forms.successors.get(name_of(test), ())


def other_rows(gone: Sequence[str], spare: Iterable[str]) -> dict[str, str]:
    """Pairs ids that are `gone` with `spare` ones from the same definition, one for one."""
    return _paired(gone, spare, without_row)


def successors(gone: Sequence[str], spare: Sequence[str], forms: Forms) -> dict[str, str]:
    """The id that carries on each of the base's tests that the work no longer reports under its own."""
    pairs = other_rows(gone, spare)

    def left(tests: Sequence[str], taken: Iterable[str]) -> list[str]:
        used = set(taken)
        return [test for test in tests if test not in used]

    pairs |= _paired(left(gone, pairs), left(spare, pairs.values()), name_of)
    by_name = _pools(left(spare, pairs.values()), name_of)
    for test in left(gone, pairs):
        # Several tests may have been merged into one, so its last id serves them all.
        if pool := next(filter(None, map(by_name.get, forms.successors.get(name_of(test), ()))), None):
            pairs[test] = pool.popleft() if len(pool) > 1 else pool[0]
    # A title that is computed has no definition of that name, so syntax cannot speak for or against it.
    lost = {name_of(loss.test) for loss in forms.losses}
    unexplained = [test for test in left(gone, pairs) if name_of(test) not in lost]
    computed = [test for test in left(spare, pairs.values()) if name_of(test) not in forms.edited]
    return pairs | _paired(unexplained, computed, unit_of)


def _paired(gone: Sequence[str], spare: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    pools = _pools(spare, key) if gone else {}
    return {test: pool.popleft() for test in gone if (pool := pools.get(key(test)))}


def _pools(tests: Iterable[str], key: Callable[[str], str]) -> dict[str, deque[str]]:
    pools: dict[str, deque[str]] = defaultdict(deque)
    for test in tests:
        pools[key(test)].append(test)
    return pools
