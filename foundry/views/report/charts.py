"""The geometry of the report's charts, in percent of their width."""

from collections.abc import Iterable, Sequence
from itertools import chain, count, pairwise
from typing import NamedTuple

from foundry.projections.documents import PhaseSummary, RunSummary
from foundry.projections.nodes import Round, Span
from foundry.projections.trace import Trace

_RETRIES = ("envelope", "boundary", "secret", "markers", "gates")
_THINNEST = 0.4
_MOST_TICKS = 5
_STEPS_MS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 15_000, 30_000)
_STEPS_MINUTES = (1, 2, 5, 10, 15, 30)
_HOUR_MS = 3_600_000


class Box(NamedTuple):
    x: float
    width: float


class Row(NamedTuple):
    """One round of a phase, or the setup if `phase` is None. `marks` are by kind."""

    phase: str | None
    round: int
    status: str
    duration_ms: int
    bar: Box
    marks: dict[str, list[Box]]
    retries: int
    calls: int


class Waterfall(NamedTuple):
    ticks: list[tuple[float, str]]
    rows: list[Row]


def waterfall(run: RunSummary, trace: Trace) -> Waterfall:
    total = max(run.duration_ms, 1)
    rounds = [*(Round(ordinal=1, spans=[span]) for span in trace.setup_spans), *trace.rounds.values()]
    rows = [_row(round, run, total) for round in rounds]
    step = _step(total)
    # A label at the very end would run out of the chart.
    ticks = [(round(100 * at / total, 2), _label(at)) for at in range(0, total * 92 // 100 + 1, step)]
    return Waterfall(ticks, rows)


def _row(round: Round, run: RunSummary, total: int) -> Row:
    now = run.duration_ms
    start, last = round.spans[0].start, round.spans[-1]
    turns = round.turns.values()
    calls = [call for turn in turns for call in turn.calls]
    retries = [turn.start for turn in turns if turn.brief.cause in _RETRIES and not turn.brief.interrupted]

    def joined(spans: Iterable[Span]) -> list[Box]:
        return _joined(_box(span.start, span.until(now), total) for span in spans)

    marks = {
        "retried": [_box(began, ended, total) for began, ended in pairwise([start, *retries])],
        "wait": joined(round.waits),
        "tool": joined(call.span for call in calls if call.ok is not False),
        "tool-failed": joined(call.span for call in calls if call.ok is False),
    }
    status = "stopped" if round.is_open and not run.live else last.status
    name, end = round.phase.name if round.phase else None, last.until(now)
    return Row(
        name, round.ordinal, status, end - start, _box(start, end, total), marks, len(retries), len(calls)
    )


def cost_shares(phases: Sequence[PhaseSummary]) -> dict[str, float]:
    """Each phase's part of the dollars if all have a price, else of the tokens."""
    spent = {each.name: each.usage for each in phases if each.usage}
    priced = all(usage.usd is not None for usage in spent.values())
    amounts = {name: (usage.usd or 0) if priced else usage.tokens for name, usage in spent.items()}
    total = sum(amounts.values())
    return {name: round(100 * amount / total, 2) for name, amount in amounts.items() if amount}


def _box(start: int, end: int, total: int) -> Box:
    width = max(100 * (end - start) / total, _THINNEST)
    return Box(round(min(100 * start / total, 100 - width), 2), round(width, 2))


def _joined(boxes: Iterable[Box]) -> list[Box]:
    """Boxes that touch become one, so that a lane has a few hundred at most."""
    joined: list[Box] = []
    for box in sorted(boxes):
        if joined and box.x <= (last := joined[-1]).x + last.width:
            joined[-1] = Box(last.x, round(max(last.width, box.x + box.width - last.x), 2))
        else:
            joined.append(box)
    return joined


def _step(total: int) -> int:
    steps = chain(_STEPS_MS, (minutes * 60_000 for minutes in _STEPS_MINUTES), count(_HOUR_MS, _HOUR_MS))
    return next(step for step in steps if step * _MOST_TICKS >= total)


def _label(ms: int) -> str:
    for unit, size in (("h", _HOUR_MS), ("m", 60_000)):
        if ms and ms % size == 0:
            return f"{ms // size}{unit}"
    return f"{ms // 60_000}m{ms % 60_000 // 1000}s" if ms > 60_000 else f"{ms / 1000:g}s"
