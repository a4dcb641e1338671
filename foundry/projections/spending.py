"""The spend of many runs, by day, model and outcome."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from foundry.projections.documents import (
    Damaged,
    RunStatus,
    Spending,
    Spent,
    SpentOnDay,
    SpentOnModel,
    SpentOnOutcome,
)
from foundry.projections.nodes import Spend
from foundry.projections.trace import Trace

K = TypeVar("K")


class Charge(NamedTuple):
    run: str
    status: RunStatus
    at: int
    model: str | None
    spend: Spend


def charges_of(trace: Trace, status: RunStatus, since: int) -> Iterator[Charge]:
    """Each report at its own time. What a turn left unreported is missed from the time when that ended."""
    run = trace.spec.id
    for report in trace.reports:
        if report.at >= since:
            yield Charge(run, status, report.at, report.model, trace.spend_in(report))
    for turn in trace.turns:
        if turn.has_gap and (at := turn.ended_at or trace.at) >= since:
            yield Charge(run, status, at, turn.model, Spend(gap=True))


def spending_of(
    charges: list[Charge], since: int, damaged: list[Damaged], day_of: Callable[[int], str]
) -> Spending:
    """Days come in order, and models and outcomes with the dearest first."""
    days = _grouped(charges, lambda charge: day_of(charge.at))
    models = _grouped(charges, lambda charge: charge.model)
    outcomes = _grouped(charges, lambda charge: charge.status)
    return Spending(
        since,
        Spent(**_figures(charges, Spend(gap=bool(damaged)))),
        tuple(SpentOnDay(day, **_figures(days[day])) for day in sorted(days)),
        tuple(sorted((SpentOnModel(key, **_figures(models[key])) for key in models), key=_dearest)),
        tuple(sorted((SpentOnOutcome(key, **_figures(outcomes[key])) for key in outcomes), key=_dearest)),
        tuple(damaged),
    )


def _grouped(charges: Iterable[Charge], key: Callable[[Charge], K]) -> dict[K, list[Charge]]:
    groups = defaultdict(list)
    for charge in charges:
        groups[key(charge)].append(charge)
    return groups


def _figures(charges: list[Charge], start: Spend | None = None) -> dict[str, Any]:
    spend = sum((charge.spend for charge in charges), start or Spend())
    return {
        "runs": len({charge.run for charge in charges}),
        "tokens": spend.usage.tokens if spend.usage else None,
        "usage": spend.usage,
        "partial_usd": spend.partial_usd,
    }


def _dearest(row: Spent) -> tuple[float, int]:
    return -((row.usage and row.usage.usd) or row.partial_usd or 0), -(row.tokens or 0)
