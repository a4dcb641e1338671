"""Showing a run as it happens, and putting its questions to the person at the terminal."""

import contextlib
import os
import select
import signal
import sys
import termios
import time
from typing import TYPE_CHECKING

from foundry.api.follower import POLL_S
from foundry.api.history import History
from foundry.cli.output import say
from foundry.cli.screen import Screen
from foundry.errors import FoundryError
from foundry.events.run import RunOwned
from foundry.projections.documents import Pending, RunSummary
from foundry.views.text import bold, indented, plain
from foundry.views.timeline import Timeline
from foundry.views.words import with_options

if TYPE_CHECKING:
    from foundry.api.job import Job
    from foundry.cli.live_view import LiveView

_IDLE_POLL_S = 0.3
_WORDS = {"y": True, "yes": True, "n": False, "no": False}


def follow(
    history: History,
    run: str,
    *,
    err: bool,
    job: "Job | None" = None,
    draw: bool = False,
    timeline: Timeline | None = None,
) -> RunSummary:
    """With `job`, this lasts until the job has let go of the run. `draw` is for the live view."""
    timeline = timeline or Timeline(at_keyboard=_has_keyboard)
    if not draw:
        return _follow(history, run, err, job, timeline, None)
    from foundry.cli.live_view import LiveView

    with Screen(err=err) as screen:
        view = LiveView(screen, "Ctrl-C stops the run" if job else "Ctrl-C leaves the run going")
        summary = _follow(history, run, err, job, timeline, view)
        view.finish(summary, err=err)
    return summary


def _follow(
    history: History, run: str, err: bool, job: "Job | None", timeline: Timeline, view: "LiveView | None"
) -> RunSummary:
    prompt = _Prompt(repeat_question=not (err or sys.stdout.isatty()), screen=view.screen if view else None)
    with history.follower(run) as follower:
        while True:
            finished = job is not None and job.finished.is_set()
            first, records = follower.seq == 0, follower.poll()
            summary = follower.summary
            # A job tells only what it adds, from its opening, which is the event before its owner's.
            openings = [r.seq - 1 for r in records if isinstance(r.event, RunOwned)] if job and first else [0]
            told = [line for r in records for line in timeline.lines(r) if r.seq >= openings[-1]]
            if first and summary.status == "queued":
                summary = follower.summary = history.with_holds([summary])[0]
                told += indented(summary.held)
            question = summary.pending[0] if summary.pending and _has_keyboard() else None
            if view:
                view.scene.apply(records)
            if view and view.screen.ours:
                _redraw(view, summary, prompt)
            elif told:
                prompt.end_line()
                say("\n".join(told), err=err)
            prompt.put(question, among_several=len(summary.pending) > 1)
            if finished or not (job or summary.live):
                return summary
            if question is None:
                pause = POLL_S if records else _IDLE_POLL_S
                job.finished.wait(pause) if job else time.sleep(pause)
            elif answer := _read_answer(question, prompt.read_line()):
                try:
                    history.answer(summary.id, approve=answer[0], text=answer[1], question=question.id)
                except FoundryError as error:
                    if view:
                        view.screen.release()
                    say(plain(str(error)), err=True)


def _redraw(view: "LiveView", summary: RunSummary, prompt: "_Prompt") -> None:
    if not summary.pending:
        prompt.put(None)
        view.draw(summary)
    elif not view.is_asking(summary.pending[0]):
        prompt.end_line()
        view.ask(summary, summary.pending[0], _has_keyboard())


class _Prompt:
    """The line on which a person answers. `repeat_question` is for progress that goes to a file or a pipe."""

    def __init__(self, repeat_question: bool, screen: Screen | None) -> None:
        self._screen = screen
        self._repeat_question = repeat_question
        self._question: Pending | None = None
        self._showing = ""

    def put(self, question: Pending | None, among_several: bool = False) -> None:
        """With several questions in the lines above, it repeats the one that it takes an answer to."""
        if question != self._question:
            follows_another = self._question is not None
            self._question = question
            self.end_line()
            _discard_typeahead()
            if question and (
                self._repeat_question or (not self._screen and (among_several or follows_another))
            ):
                say("\n".join(indented(with_options(question))), err=True)
        if question and not self._showing:
            self._showing = _prompt_for(question)
            say(self._showing, err=True, nl=False)

    def end_line(self) -> None:
        if self._showing:
            say(err=True)
            self._ended("")

    def _ended(self, typed: str) -> None:
        if self._screen:
            self._screen.count(self._showing + typed)
        self._showing = ""

    def read_line(self) -> str:
        """Empty unless Enter was pressed within a moment, so Ctrl-D sends nothing, even after some text."""
        if not select.select([sys.stdin], [], [], _IDLE_POLL_S)[0]:
            return ""
        # The job may have gone to the background meanwhile. With SIGTTIN blocked, the read then only fails.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTIN})
        try:
            typed = os.fsdecode(os.read(sys.stdin.fileno(), 65536))
        except OSError:
            typed = ""
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if not typed.endswith("\n"):
            self.end_line()
            return ""
        self._ended(typed.removesuffix("\n"))
        return typed


def _prompt_for(question: Pending) -> str:
    if question.kind == "question":
        return bold("Your answer") + (" (an option's number, or any text): " if question.options else ": ")
    return bold("Approve?") + " y or n, then any comment: "


def _read_answer(question: Pending, typed: str) -> tuple[bool, str] | None:
    """Whether it approves, and its text. None if it is no answer, so that a stray Enter decides nothing."""
    typed = typed.strip()
    if question.kind == "question":
        return (True, typed) if typed else None
    word, _, comment = typed.partition(" ")
    approved = _WORDS.get(word.lower().rstrip(",.:;"))
    return None if approved is None else (approved, comment.strip())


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
