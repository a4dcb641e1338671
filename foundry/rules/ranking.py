"""Ranking rival attempts. No agent has a say in it."""

from collections.abc import Sequence
from typing import NamedTuple


class Standing(NamedTuple):
    """`has_work` is committed work that passed its phases, and `has_test` one that fails without it."""

    run: str
    accepted: bool
    has_work: bool
    has_test: bool
    rivals_passed: int
    lines: int


# In the order of `_merits`.
_REASONS = (
    "it is the only one that is accepted",
    "it is the only one with finished work",
    "it has a test that fails without its change",
    "it passes the new tests of more rivals",
    "its diff is smaller",
)


def rank(standings: Sequence[Standing]) -> tuple[tuple[str, ...], str]:
    """The runs, best first, and what puts the first ahead of the second. A tie keeps the given order."""
    first, second, *_ = ranked = sorted(standings, key=_merits, reverse=True)
    reasons = (why for why, a, b in zip(_REASONS, _merits(first), _merits(second), strict=True) if a != b)
    return tuple(each.run for each in ranked), next(reasons, "it ties, and was started first")


def _merits(each: Standing) -> tuple[int, ...]:
    return each.accepted, each.has_work, each.has_test, each.rivals_passed, -each.lines * each.has_work
