"""`watch` without a run: all of a repository's live runs."""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing

from foundry.api.follower import Follower
from foundry.api.history import History
from foundry.cli.output import can_draw, say, write
from foundry.cli.screen import Screen
from foundry.errors import LogError
from foundry.projections.documents import RunSummary
from foundry.projections.summary import unreadable
from foundry.system.clock import now_ms
from foundry.views.board import by_need, news, tally

_POLL_S = 1.0


def watch_all(history: History) -> None:
    with closing(_polls(history)) as polls:
        if can_draw() and Screen().ours:
            _draw(polls)
        else:
            _tell(polls)


def _polls(history: History) -> Generator[list[RunSummary], None, None]:
    """Every run that has been live since the first poll. Only a live one keeps a cursor open."""
    seen: dict[str, RunSummary] = {}
    cursors: dict[str, tuple[Follower, ExitStack]] = {}
    try:
        while True:
            if history.count(live=True) != len(cursors):
                for run in history.runs(None, live=True):
                    if run.id not in cursors:
                        stack = ExitStack()
                        cursors[run.id] = stack.enter_context(history.follower(run.id)), stack
            followed = len(cursors)
            for run_id, (follower, stack) in list(cursors.items()):
                try:
                    follower.poll()
                    seen[run_id] = follower.summary
                except LogError as error:
                    seen[run_id] = unreadable(run_id, error)
                if not seen[run_id].live:
                    stack.close()
                    del cursors[run_id]
            # A run that began as another ended left the count as it was.
            if len(cursors) == followed:
                yield list(seen.values())
                time.sleep(_POLL_S)
    finally:
        for _, stack in cursors.values():
            stack.close()


def _draw(polls: Iterator[list[RunSummary]]) -> None:
    from foundry.views.live.overview import board

    lines: list[str] = []
    try:
        with Screen() as screen:
            for runs in polls:
                if screen.ours:
                    lines = board(runs, now_ms(), *screen.size)
                    screen.draw(lines, f"Foundry: {tally(runs)}")
    except KeyboardInterrupt:
        say("\n".join([*lines, "", "Stopped watching. Live runs keep going."]))
        raise


def _tell(polls: Iterator[list[RunSummary]]) -> None:
    told: dict[str, str] = {}
    for runs in polls:
        for run in by_need(runs):
            if (lines := news(run)) != told.get(run.id):
                told[run.id] = lines
                if not write(f"{lines}\n"):
                    return
        if not any(run.live for run in runs):
            say("No live runs.")
            return
