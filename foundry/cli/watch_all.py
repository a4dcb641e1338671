"""`watch` without a run: all of a repository's live runs."""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from foundry.api.follower import Follower
from foundry.api.history import History
from foundry.cli.output import can_draw, say, write
from foundry.cli.screen import Screen
from foundry.errors import LogError
from foundry.projections.documents import RunSummary
from foundry.projections.summary import unreadable
from foundry.system.clock import now_ms
from foundry.views.board import by_need, news, tally

if TYPE_CHECKING:
    from foundry.api.job import Job

_POLL_S = 1.0


def watch_all(history: History) -> None:
    with closing(_polls(history)) as polls:
        if can_draw() and Screen().ours:
            _draw(polls)
        else:
            _tell(polls)


def follow_rivals(history: History, job: "Job", *, err: bool) -> None:
    """A line whenever an attempt moves on, until the job has ranked them."""
    assert job.spec.contest
    told: dict[str, str] = {}
    with ExitStack() as stack:
        followers: dict[str, Follower] = {}
        while True:
            is_over = job.finished.is_set()
            for run in (rival.id for rival in job.spec.contest.rivals):
                if run not in followers and history.has(run):
                    followers[run] = stack.enter_context(history.follower(run))
            for run, follower in followers.items():
                if follower.poll() and (lines := news(follower.summary)) != told.get(run):
                    told[run] = lines
                    say(lines, err=err)
            if is_over:
                return
            job.finished.wait(_POLL_S)


def _polls(history: History) -> Generator[list[RunSummary], None, None]:
    """Every run that has been live since the first poll. Only one that is under way keeps a cursor open."""
    seen: dict[str, RunSummary] = {}
    cursors: dict[str, tuple[Follower, ExitStack]] = {}
    line: object = None
    try:
        while True:
            # A long queue is read anew only when some run has come, gone or changed its status.
            if (now := (history.live_ids(), [seen[run].status for run in cursors])) != line:
                line, live = now, {run.id: run for run in history.runs(None, live=True)}
                gone = [run for run in seen if seen[run].status == "queued" and run not in live]
                seen |= live
                for run in (*gone, *(run for run in live if live[run].status != "queued")):
                    if run not in cursors:
                        stack = ExitStack()
                        cursors[run] = stack.enter_context(history.follower(run)), stack
            for run_id, (follower, stack) in list(cursors.items()):
                try:
                    follower.poll()
                    seen[run_id] = follower.summary
                except LogError as error:
                    seen[run_id] = unreadable(run_id, error)
                if not seen[run_id].live or seen[run_id].status == "queued":
                    stack.close()
                    del cursors[run_id]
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
