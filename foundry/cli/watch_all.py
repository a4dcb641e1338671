"""`watch` without a run: all of a repository's live runs."""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from foundry.api.follower import Follower
from foundry.api.history import History
from foundry.cli.output import can_draw, say, write
from foundry.cli.screen import Screen
from foundry.errors import FoundryError, LogError
from foundry.projections.documents import RunSummary
from foundry.projections.summary import unreadable
from foundry.system.clock import now_ms
from foundry.text import counted
from foundry.views.live_runs import by_need, news, tally
from foundry.views.text import one_line

if TYPE_CHECKING:
    from foundry.api.job import Job

_POLL_S = 1.0
# A single look could fall between one lock's release and the next one's claim.
_IDLE_POLLS = 3


def watch_all(history: History) -> None:
    with closing(_polls(history)) as polls:
        if can_draw() and Screen().ours:
            _draw(polls)
        else:
            _tell(history, polls)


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
    from foundry.views.live.overview import overview

    lines: list[str] = []
    try:
        with Screen() as screen:
            for runs in polls:
                if screen.ours:
                    lines = overview(runs, now_ms(), *screen.size)
                    screen.draw(lines, f"Foundry: {tally(runs)}")
    except KeyboardInterrupt:
        say("\n".join([*lines, "", "Stopped watching. Live runs keep going."]))
        raise


def _tell(history: History, polls: Iterator[list[RunSummary]]) -> None:
    from foundry.queue.state import is_attended

    told: dict[str, str] = {}
    holds: list[str] = []
    idle_polls = 0
    for runs in polls:
        now = {run.id: news(run) for run in by_need(runs)}
        known, holds = holds, list(dict.fromkeys(f"Held: {one_line(run.held)}" for run in runs if run.held))
        moved = [lines for run, lines in now.items() if lines != told.get(run)]
        told = now
        if not all(write(f"{lines}\n") for lines in moved + [each for each in holds if each not in known]):
            return
        if not (live := [run for run in runs if run.live]):
            say("No live runs.")
            return
        is_idle = all(run.status == "queued" for run in live) and not is_attended(history.repository.store)
        idle_polls = idle_polls + 1 if is_idle else 0
        if idle_polls == _IDLE_POLLS:
            queued = f"{counted(len(live), 'run')} {'are' if live[1:] else 'is'} queued"
            raise FoundryError(f"{queued}, and no process is left to start any. See `foundry queue`.")
