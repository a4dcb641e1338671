"""Showing a run as it happens, and putting its questions to the person at the terminal."""

import contextlib
import os
import select
import signal
import sys
import termios
import time
from typing import TYPE_CHECKING

from foundry.api.history import POLL_S, History
from foundry.cli.output import say
from foundry.errors import FoundryError
from foundry.events.run import RunOwned
from foundry.projections.documents import Pending, RunSummary
from foundry.views.questions import prompt_for, read_answer, wording
from foundry.views.text import indented, plain
from foundry.views.timeline import Timeline

if TYPE_CHECKING:
    from foundry.api.job import Job


def follow(history: History, run: str, *, err: bool, job: "Job | None" = None) -> RunSummary:
    """With `job`, this shows only what that job adds, and lasts until the job has let go of the run."""
    timeline = Timeline(at_keyboard=_has_keyboard)
    prompt = _Prompt(repeat_question=not (err or sys.stdout.isatty()))
    with history.follower(run) as follower:
        while True:
            finished = job is not None and job.finished.is_set()
            first, records = follower.seq == 0, follower.poll()
            # An opening is the event before its owner's.
            openings = [r.seq - 1 for r in records if isinstance(r.event, RunOwned)] if job and first else [0]
            for record in records:
                lines = timeline.lines(record)
                if lines and record.seq >= openings[-1]:
                    prompt.end_line()
                    say("\n".join(lines), err=err)
            summary = follower.summary
            question = summary.pending[0] if summary.pending and _has_keyboard() else None
            prompt.put(question)
            if finished or not (job or summary.live):
                return summary
            if question is None:
                job.finished.wait(POLL_S) if job else time.sleep(POLL_S)
            elif answer := read_answer(question, prompt.read_line()):
                try:
                    history.answer(
                        summary.id, approve=answer.approved, text=answer.text, question=question.id
                    )
                except FoundryError as error:
                    say(plain(str(error)), err=True)


class _Prompt:
    """The line on which a person answers. `repeat_question` is for progress that goes to a file or a pipe."""

    def __init__(self, repeat_question: bool) -> None:
        self._repeat_question = repeat_question
        self._question: Pending | None = None
        self._showing = False

    def put(self, question: Pending | None) -> None:
        if question != self._question:
            self._question = question
            self.end_line()
            _discard_typeahead()
            if question and self._repeat_question:
                say("\n".join(indented(wording(question.text, question.options))), err=True)
        if question and not self._showing:
            say(prompt_for(question), err=True, nl=False)
            self._showing = True

    def end_line(self) -> None:
        if self._showing:
            say(err=True)
        self._showing = False

    def read_line(self) -> str:
        """Empty unless Enter was pressed within a moment, so Ctrl-D sends nothing, even after some text."""
        if not select.select([sys.stdin], [], [], POLL_S)[0]:
            return ""
        # The job may have gone to the background meanwhile. With SIGTTIN blocked, the read then only fails.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTIN})
        try:
            typed = os.read(sys.stdin.fileno(), 65536).decode(errors="replace")
        except OSError:
            typed = ""
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if not typed.endswith("\n"):
            self.end_line()
            return ""
        self._showing = False
        return typed


def _has_keyboard() -> bool:
    """Nobody can answer a prompt that they cannot see, and a background job must leave the terminal alone."""
    try:
        return sys.stdin is not None and os.isatty(2) and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError):
        return False


def _discard_typeahead() -> None:
    """What was typed before a question is no answer to it, and half an answer is not for the shell."""
    if _has_keyboard():
        with contextlib.suppress(termios.error):  # The terminal has just closed.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
