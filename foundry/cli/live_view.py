"""Keeping a run's waterfall on the screen. Importing this loads rich."""

import os
import time
from pathlib import Path

import click

from foundry.cli.output import say
from foundry.cli.screen import Screen
from foundry.projections.documents import Pending, RunSummary
from foundry.system.clock import now_ms
from foundry.views import text, words
from foundry.views.live.frame import Scene
from foundry.views.live_runs import place

_TICK_S = 1.0
_TAIL_BYTES = 4096
_ROWS_ABOVE_A_QUESTION = 4


class LiveView:
    """Draws on a change, and otherwise once a tick. `hint` says what Ctrl-C does."""

    def __init__(self, screen: Screen, hint: str) -> None:
        self.screen = screen
        self.scene = Scene()
        self._hint = hint
        self._drawn: object = None
        self._asked: object = None

    def draw(self, summary: RunSummary) -> None:
        outputs = {lane: _tail_of(file) for lane, file in self.scene.output_files().items()}
        state = (self.scene.seq, outputs, self.screen.size, time.monotonic() // _TICK_S)
        if state != self._drawn:
            self._drawn = state
            self.draw_at(summary, self._since_ms(), outputs, now_ms())

    def draw_at(
        self,
        summary: RunSummary,
        since_ms: int,
        outputs: dict[str, str] | None = None,
        now: int | None = None,
    ) -> None:
        """A replay has no `now`, and so counts down to nothing."""
        lines = self.scene.frame(
            summary, *self.screen.size, since_ms=since_ms, outputs=outputs, hint=self._hint, now_ms=now
        )
        self.screen.draw(lines, _title(summary))

    def is_asking(self, question: Pending) -> bool:
        return self.screen.holding and self._asked == question

    def ask(self, summary: RunSummary, question: Pending, at_keyboard: bool) -> None:
        """The view stands still from here on, so that nothing is drawn over what the person types."""
        self._asked, self._drawn = question, None
        asked = [
            "",
            click.style(f"Question from {text.one_line(question.phase)}", fg="yellow", bold=True),
            *text.indented(words.with_options(question)),
            "",
            *map(text.dim, text.indented(words.how_to_answer(summary.id, question, at_keyboard), 0)),
        ]
        columns, rows = self.screen.size
        rows = max(rows - len(asked) - 2, _ROWS_ABOVE_A_QUESTION)
        self.screen.hold(
            self.scene.frame(summary, columns, rows, since_ms=self._since_ms()) + asked, _title(summary)
        )

    def finish(self, summary: RunSummary, *, err: bool = False) -> None:
        self.screen.release()
        say("\n".join(self.scene.final(summary, self.screen.size[0])), err=err)

    def _since_ms(self) -> int:
        return max(0, now_ms() - max(self.scene.trace.at, self.scene.trace.merge_at))


def _title(summary: RunSummary) -> str:
    return f"Foundry: {'needs you' if summary.pending else place(summary) or summary.status} ({summary.id})"


def _tail_of(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return file.read(_TAIL_BYTES).decode(errors="replace")
    except OSError as error:
        return f"(its output cannot be read: {error.strerror})"
