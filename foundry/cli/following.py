"""Showing a run as it happens, and putting its questions to the person at the terminal."""

import contextlib
import os
import select
import sys
import termios
import time
from typing import TYPE_CHECKING

from foundry.api.history import POLL_S, History
from foundry.cli.output import say
from foundry.errors import UsageError
from foundry.events.run import RunOwned
from foundry.projections.documents import Pending, RunSummary
from foundry.views.questions import prompt_for, read_answer
from foundry.views.timeline import Timeline

if TYPE_CHECKING:
    from foundry.api.job import Job


def follow(history: History, run: str, *, err: bool, job: "Job | None" = None) -> RunSummary:
    """With `job`, this shows only what that job adds, and lasts until the job has let go of the run."""
    timeline = Timeline()
    prompted: Pending | None = None
    with history.follower(run) as follower:
        while True:
            finished = job is not None and job.finished.is_set()
            first, records = follower.seq == 0, follower.poll()
            # An opening is the event before its owner's.
            openings = [r.seq - 1 for r in records if isinstance(r.event, RunOwned)] if job and first else [0]
            for record in records:
                lines = timeline.lines(record)
                if lines and record.seq >= openings[-1]:
                    say("\n".join(lines), err=err)
            summary = follower.summary
            if finished or not (job or summary.live):
                return summary

            question = summary.pending[0] if summary.pending and _has_keyboard() else None
            if question is None:
                job.finished.wait(POLL_S) if job else time.sleep(POLL_S)
                continue
            if question != prompted:
                _discard_typeahead()
                say(prompt_for(question), err=True, nl=False)
            prompted = question
            if select.select([sys.stdin], [], [], POLL_S)[0]:
                prompted = None
                _take_answer(history, summary.id, question)


def _has_keyboard() -> bool:
    """A background job that reads the terminal would be suspended, and the run with it."""
    try:
        return sys.stdin is not None and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError):
        return False


def _discard_typeahead() -> None:
    """What was typed before the question appeared is no answer to it."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _take_answer(history: History, run_id: str, question: Pending) -> None:
    typed = os.read(sys.stdin.fileno(), 65536).decode(errors="replace")
    if answer := read_answer(question, typed):
        # Someone at another terminal may have been quicker.
        with contextlib.suppress(UsageError):
            history.answer(run_id, approve=answer.approved, text=answer.text, question=question.id)
