"""What is said of several live runs at once, on a terminal or down a pipe."""

from foundry.projections.documents import Pending, RunSummary
from foundry.views import text, words


def by_need(runs: list[RunSummary]) -> list[RunSummary]:
    """Those that need a person, then the working, paused, queued and ended.

    The newest come first in each, except in the queue, where the oldest is next. Runs that were queued
    together started at one moment, so `runs` must have the newest first.
    """

    def order(numbered: tuple[int, RunSummary]) -> tuple[int, int, int]:
        number, run = numbered
        rank = 0 if run.pending else 1 if run.working else {"paused": 2, "queued": 3}.get(run.status, 4)
        return (rank, run.started_at, -number) if run.status == "queued" else (rank, -run.started_at, number)

    return [run for _, run in sorted(enumerate(runs), key=order)]


def tally(runs: list[RunSummary]) -> str:
    waiting = sum(bool(run.pending) for run in runs)
    numbers = {
        f"need{'s' * (waiting == 1)} you": waiting,
        **{status: sum(run.status == status for run in runs) for status in ("paused", "queued")},
    }
    of_them = "".join(f", {number:,} {what}" for what, number in numbers.items() if number)
    return f"{sum(run.live for run in runs):,} live{of_them}"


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
    about = (place(run), text.gist(run.request, 80)) if run.live else (text.headline(run.outcome_detail),)
    line = "  ".join(text.one_line(part) for part in (run.id, run.status, *about) if part)
    waits = words.standing(run, None) if run.status == "paused" else ""
    return "\n".join(
        [line, *text.indented(waits), *(each for asked in run.pending for each in question_lines(run, asked))]
    )
