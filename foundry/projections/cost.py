"""Where a run's spend went. Each breakdown is of the same turns, so each adds up to the total."""

from collections.abc import Iterable, Sequence

from foundry.events.record import Record
from foundry.events.values import Usage
from foundry.projections.base import fold
from foundry.projections.ledger import BookedTurn
from foundry.projections.summary import Summary
from foundry.projections.tally import Tally


def cost_of(records: Sequence[Record]) -> dict[str, object]:
    summary = Summary()
    run = fold(summary, records)
    turns = [turn for turn in summary.ledger.turns if turn.prompted or turn.spends]
    agents = dict.fromkeys(turn.phase.agent for turn in turns)
    return {
        "total": _figures(run.usage, run.partial_usd),
        "phases": [{"phase": p.name, **_figures(p.usage, p.partial_usd)} for p in run.phases if p.agent],
        "agents": [{"agent": name, **_sum(t for t in turns if t.phase.agent == name)} for name in agents],
        "models": [
            {"model": name, **_figures(t.usage, t.partial_usd)} for name, t in _by_model(turns).items()
        ],
        "turns": [
            {
                "seq": turn.seq,
                "phase": turn.phase.spec.name,
                "agent": turn.phase.agent,
                "cause": turn.cause,
                "model": turn.model,
                **_sum([turn]),
            }
            for turn in turns
        ],
    }


def _figures(usage: Usage | None, partial_usd: float | None) -> dict[str, object]:
    return {"tokens": usage.tokens if usage else None, "usage": usage, "partial_usd": partial_usd}


def tally_of(turns: Iterable[BookedTurn]) -> Tally:
    total = Tally()
    for tally in _by_model(turns).values():
        total.absorb(tally)
    return total


def _sum(turns: Iterable[BookedTurn]) -> dict[str, object]:
    total = tally_of(turns)
    return _figures(total.usage, total.partial_usd)


def _by_model(turns: Iterable[BookedTurn]) -> dict[str | None, Tally]:
    tallies: dict[str | None, Tally] = {}
    for turn in turns:
        for model, usage in turn.spends:
            tallies.setdefault(model, Tally()).add(usage)
        if turn.gaps:
            tallies.setdefault(turn.model, Tally()).gaps += turn.gaps
    return tallies
