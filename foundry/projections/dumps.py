"""The projections that `foundry dump` prints, by name."""

from collections.abc import Sequence

import msgspec

from foundry.errors import UsageError
from foundry.events.record import Record
from foundry.projections.base import fold
from foundry.projections.cost import cost_of
from foundry.projections.registers import GateRuns, ProcessSpans, Sessions, ToolCalls
from foundry.projections.summary import Summary, abandoned

_REGISTERS = {"tools": ToolCalls, "gates": GateRuns, "sessions": Sessions, "processes": ProcessSpans}
NAMES = ("run", "phases", "cost", *_REGISTERS, "actors")


def dump(name: str, records: Sequence[Record], *, ownerless: bool = False) -> object:
    return msgspec.json.decode(msgspec.json.encode(_project(name, records, ownerless)))


def _project(name: str, records: Sequence[Record], ownerless: bool) -> object:
    if name in _REGISTERS:
        return fold(_REGISTERS[name](), records)
    if name == "cost":
        return cost_of(records)
    if name == "actors":
        from foundry.projections.actors import actors_of  # The rules take long to load.

        return actors_of(records, ownerless)
    if name not in NAMES:
        raise UsageError(f"There is no projection {name!r}. Name one of: {', '.join(NAMES)}.")
    summary = fold(Summary(), records)
    if ownerless:
        summary = abandoned(summary)
    return summary if name == "run" else summary.phases
