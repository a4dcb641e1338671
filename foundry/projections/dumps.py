"""What `foundry dump` prints, by name, as read from the trace.

In a row, `seq` is the event that began it, and `turn` is the `seq` of its turn's request. Times are by the
run's clock, so a span that a sweep closes hours later ends when the run did. What is not known yet is None.
"""

from collections.abc import Iterator

import msgspec
from msgspec.structs import asdict

from foundry.errors import UsageError
from foundry.events.record import Record
from foundry.projections.documents import PhaseSummary
from foundry.projections.nodes import Process, Spend, ToolCall, Turn, spend_by_model, spend_of
from foundry.projections.summary import abandoned, summary_of
from foundry.projections.trace import Trace, trace_of

Row = dict[str, object]
NAMES = ("run", "phases", "cost", "tools", "gates", "sessions", "processes", "actors")


def dump(name: str, records: list[Record], *, ownerless: bool = False) -> object:
    if name not in NAMES:
        raise UsageError(f"There is no projection {name!r}. Name one of: {', '.join(NAMES)}.")
    return msgspec.json.decode(msgspec.json.encode(_project(name, records, ownerless)))


def _project(name: str, records: list[Record], ownerless: bool) -> object:
    trace = trace_of(records)
    match name:
        case "cost":
            return _cost(trace)
        case "tools":
            calls = {call.seq: (turn, call) for turn in trace.turns for call in turn.calls}
            return [_tool(*calls[seq]) for seq in sorted(calls)]
        case "gates":
            return list(_gates(trace))
        case "sessions":
            return trace.sessions
        case "processes":
            return list(map(_process, trace.processes))
        case "actors":
            from foundry.projections.actors import actors_of  # The rules take long to load.

            return actors_of(records, ownerless)
    summary = abandoned(summary_of(trace)) if ownerless else summary_of(trace)
    return summary if name == "run" else summary.phases


def _cost(trace: Trace) -> Row:
    """Each breakdown is of the same turns, so each adds up to the total."""
    turns = [turn for turn in trace.turns if turn.prompt is not None or turn.spend]
    return {
        "total": _figures(spend_of(turns)),
        "phases": [{"phase": p.name, **_figures(p)} for p in summary_of(trace).phases if p.agent],
        "agents": [
            {"agent": name, **_figures(spend_of(turn for turn in turns if turn.agent == name))}
            for name in dict.fromkeys(turn.agent for turn in turns)
        ],
        "models": [{"model": name, **_figures(spend)} for name, spend in spend_by_model(turns).items()],
        "turns": [
            {**_fields(turn, "seq phase agent"), "cause": turn.brief.cause, "model": turn.model}
            | _figures(spend_of([turn]))
            for turn in turns
        ],
    }


def _figures(spend: Spend | PhaseSummary) -> Row:
    return {"tokens": spend.usage.tokens if spend.usage else None, **_fields(spend, "usage partial_usd")}


def _tool(turn: Turn, call: ToolCall) -> Row:
    fields = _fields(call, "id name title input ok") | {"output": None if call.ok is None else call.output}
    return _heading(call.seq, turn) | fields | _times(call)


def _gates(trace: Trace) -> Iterator[Row]:
    for seq, event in trace.gate_runs:
        heading = _heading(seq, trace.turn_of(event)) | {"phase": event.phase}
        yield from (heading | asdict(result) for result in event.results)


def _process(process: Process) -> Row:
    start = _fields(process.start, "pid identity command role phase output")
    return {"seq": process.seq, **start, "exit_code": process.exit_code, **_times(process)}


def _heading(seq: int, turn: Turn | None) -> Row:
    return {"seq": seq, "phase": turn and turn.phase, "agent": turn and turn.agent, "turn": turn and turn.seq}


def _times(node: ToolCall | Process) -> Row:
    took = None if node.ended_at is None else max(node.ended_at - node.started_at, 0)
    return {**_fields(node, "started_at ended_at"), "duration_ms": took}


def _fields(node: object, names: str) -> Row:
    return {name: getattr(node, name) for name in names.split()}
