"""What a live run is doing now, and what its agents have written that no checkpoint holds yet."""

import re
from typing import NamedTuple

from foundry.events import run
from foundry.events.values import as_configured
from foundry.projections.documents import RunSummary
from foundry.projections.nodes import Round, ToolCall, Turn
from foundry.projections.trace import Trace
from foundry.views import words

# The names that the harnesses give to the tools that change a file.
_WRITING = re.compile(r"(?i)create|delete|move|replace|(multi|notebook)?edit|write(_file)?|(apply_?)?patch")
_LATEST_CALLS = 4


class Progress(NamedTuple):
    """Of one round. `written` is None unless an agent's turn is under way."""

    phase: str
    doing: str
    said: str = ""
    calls: tuple[ToolCall, ...] = ()
    written: list[str] | None = None


def progress(summary: RunSummary, trace: Trace) -> list[Progress]:
    rounds = [each for each in trace.rounds.values() if each.is_open] if summary.working else []
    return [found for each in rounds if (found := _of(each, summary))]


def _of(round: Round, summary: RunSummary) -> Progress | None:
    turn = round.steps[-1] if round.steps else None
    if isinstance(turn, Turn) and turn.ending is None:
        writes = (call for call in turn.calls if call.ok and _WRITING.fullmatch(call.name))
        written = dict.fromkeys(relative(call.title, summary.worktree) for call in writes if call.title)
        doing = f"the {turn.agent}, {words.brief(turn.brief)}"
        return Progress(round.name, doing, round.said.strip(), tuple(turn.calls[-_LATEST_CALLS:]), [*written])
    if isinstance(round.doing, run.ProcessStarted):
        return Progress(round.name, f"running `{as_configured(round.doing.command)}`")
    return Progress(round.name, words.CHECK_QUEUED) if isinstance(round.doing, run.CheckQueued) else None


def relative(title: str, worktree: str) -> str:
    """A tool call's path or command, without the long start that all paths share."""
    return title.replace(f"{worktree}/", "") if worktree else title
