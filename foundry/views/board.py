"""The board: what is said of several runs at once, on a terminal or down a pipe."""

from collections.abc import Iterable

from foundry.projections.documents import Pending, RunSummary
from foundry.views import text, words


def by_need(runs: Iterable[RunSummary]) -> list[RunSummary]:
    """Those that need a person, then the other live ones, then the ended. The newest first in each."""
    return sorted(runs, key=lambda run: (not run.pending, not run.live, -run.started_at))


def tally(runs: list[RunSummary]) -> str:
    waiting = sum(bool(run.pending) for run in runs)
    needs = f", {waiting} need{'s' * (waiting == 1)} you" if waiting else ""
    return f"{sum(run.live for run in runs)} live{needs}"


def place(run: RunSummary) -> str:
    """The phase or group that a live run is in, or nothing between two."""
    for number, phase in enumerate(run.phases, 1):
        if phase.status == "running" and phase.group:
            members = [n for n, each in enumerate(run.phases, 1) if each.group == phase.group]
            return f"{phase.group} {members[0]}-{members[-1]}/{len(run.phases)}"
        if phase.status == "running":
            return f"{phase.name} {number}/{len(run.phases)}"
    return ""


def question_lines(run: RunSummary, asked: Pending) -> list[str]:
    whose = (
        f"{asked.phase} asks: " if any(each.group for each in run.phases if each.name == asked.phase) else ""
    )
    how = words.how_to_answer(run.id, asked, at_keyboard=False)
    return text.indented(f"{whose}{words.with_options(asked)}\n{how}")


def news(run: RunSummary) -> str:
    """Plain lines that differ only when the run has moved on."""
    about = (place(run), text.headline(run.request, 80)) if run.live else (text.headline(run.outcome_detail),)
    line = "  ".join(text.one_line(part) for part in (run.id, run.status, *about) if part)
    return "\n".join([line, *(each for asked in run.pending for each in question_lines(run, asked))])
