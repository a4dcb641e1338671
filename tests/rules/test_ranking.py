"""The order of rival attempts."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from foundry.rules.ranking import Standing, rank

TIE = "it ties, and was started first"


@st.composite
def contests(draw):
    """In the order of their starts. The ranges are small, so that every rule gets to decide."""
    standings = []
    for number in range(draw(st.integers(2, 6))):
        has_work = draw(st.sampled_from([True, True, True, False]))
        accepted, has_test = (has_work and draw(st.booleans()) for _ in range(2))
        passed, lines = has_work * draw(st.integers(0, 1)), draw(st.integers(1, 2))
        standings.append(Standing(f"run_{number}", accepted, has_work, has_test, passed, lines))
    return standings


def compared(one, other):
    """The better of two and a word of the reason, or None for a tie."""
    for field, word in [
        ("accepted", "accepted"),
        ("has_work", "finished work"),
        ("has_test", "fails without"),
        ("rivals_passed", "more rivals"),
    ]:
        if getattr(one, field) != getattr(other, field):
            return (one if getattr(one, field) > getattr(other, field) else other), word
    if one.has_work and one.lines != other.lines:
        return (one if one.lines < other.lines else other), "smaller"
    return None


def ranked(standings):
    by_run = {each.run: each for each in standings}
    return [by_run[run] for run in rank(standings)[0]]


@settings(max_examples=300)
@given(contests())
def test_each_is_ahead_by_the_first_rule_that_tells_them_apart_or_else_by_its_start(standings):
    order = ranked(standings)

    assert sorted(order) == standings
    for ahead, behind in combinations(order, 2):
        better, _ = compared(ahead, behind) or (min(ahead, behind, key=standings.index), TIE)
        assert better == ahead


@settings(max_examples=300)
@given(contests())
def test_the_reason_is_what_puts_the_winner_ahead_of_the_second(standings):
    first, second, *_ = ranked(standings)
    _, word = compared(first, second) or (first, TIE)

    assert word in rank(standings)[1]


@given(contests(), st.data())
def test_the_given_order_decides_only_ties(standings, data):
    shuffled = data.draw(st.permutations(standings))

    assert all(compared(*pair) is None for pair in zip(ranked(standings), ranked(shuffled), strict=True))
    assert rank(standings)[1] == rank(shuffled)[1]
