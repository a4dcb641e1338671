"""A part of the terminal that is redrawn in place, and the duty to leave the terminal as it was found.

The cursor rests at the top of a frame. A terminal that rewraps its lines on a resize keeps the cursor on its
line, so the next frame still knows where to start.
"""

import contextlib
import os
import signal
import sys
import termios
from collections.abc import Iterator
from typing import Any, Self

import click

from foundry.cli.output import wants_colour, write
from foundry.views import text

_HIDE_CURSOR, _SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"
_ERASE_LINE, _ERASE_DOWN = "\x1b[K", "\x1b[J"
# A terminal without a stack of titles goes back to its default on an empty one.
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b]2;\x07\x1b[23;0t"
_LOCAL_MODES = 3


class Screen:
    """For the main thread, which is where signals are handled."""

    def __init__(self, *, err: bool = False) -> None:
        self._err = err
        self._fd = (sys.stderr if err else sys.stdout).fileno()
        self._frame: tuple[list[str], tuple[int, int]] | None = None
        self._held: list[str] = []
        self._title: str | None = None
        self._modes: list[Any] | None = None
        self._handled: list[int] = []
        self._busy = False
        self._deferred: int | None = None

    def __enter__(self) -> Self:
        for number in (signal.SIGTSTP, signal.SIGTERM, signal.SIGQUIT):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, self._give_way)
                self._handled.append(number)
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        for number in self._handled:
            signal.signal(number, signal.SIG_DFL)

    @property
    def ours(self) -> bool:
        """False for a background job, and once the terminal has closed."""
        try:
            return os.tcgetpgrp(self._fd) == os.getpgrp()
        except OSError:
            return False

    @property
    def size(self) -> tuple[int, int]:
        """The columns and rows for a frame: one less than the window's, so that it never wraps or scrolls."""
        columns = rows = 0
        with contextlib.suppress(OSError):
            columns, rows = os.get_terminal_size(self._fd)
        return max((columns or 80) - 1, 1), max((rows or 24) - 1, 1)

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def draw(self, lines: list[str], title: str) -> None:
        """Replaces what was drawn or held. Keys are not echoed, since they would move the cursor."""
        with self._whole():
            self._entitle(title)
            if (frame := (lines, self.size)) == self._frame:
                return
            if self._held:
                self._erase()
            self._frame = frame
            self._mute()
            body = "".join(f"{line}{_ERASE_LINE}\n" for line in self._coloured(lines))
            self._write(f"{_HIDE_CURSOR}{_NO_WRAP}\r{body}{_ERASE_DOWN}{_WRAP}\x1b[{len(lines)}A")

    def hold(self, lines: list[str], title: str) -> None:
        """Shows lines of any size, and leaves the cursor and keyboard to the person until the next frame."""
        with self._whole():
            self._entitle(title)
            self._erase()
            self._held = list(lines)
            self._write("".join(f"{line}\n" for line in self._coloured(lines)))

    def count(self, line: str) -> None:
        """Notes a line that appeared below those that are held, to be erased with them."""
        if self._held:
            self._held.append(line)

    def release(self, *, keep_held: bool = False) -> None:
        with self._whole():
            if keep_held:
                self._held = []
            self._erase()
            if self._title is not None:
                self._write(_RESTORE_TITLE)
                self._title = None

    def _erase(self) -> None:
        if self._frame or self._held:
            columns = self.size[0] + 1
            widths = (text.width(click.unstyle(line).expandtabs()) for line in self._held)
            up = sum(max(1, -(-width // columns)) for width in widths)
            erase = (f"\x1b[{up}A" if up else "") + f"\r{_ERASE_LINE}\n{_ERASE_DOWN}\x1b[A"
            self._write((erase if self.ours else "") + _SHOW_CURSOR)
        self._frame, self._held = None, []
        if self._modes is not None and self.ours:
            with contextlib.suppress(termios.error):
                # Keys that were pressed unseen are not for the shell.
                termios.tcsetattr(self._fd, termios.TCSAFLUSH, self._modes)
        self._modes = None

    def _mute(self) -> None:
        if self._modes is None:
            with contextlib.suppress(termios.error):  # The terminal has just closed.
                self._modes, muted = termios.tcgetattr(self._fd), termios.tcgetattr(self._fd)
                muted[_LOCAL_MODES] &= ~termios.ECHO
                termios.tcsetattr(self._fd, termios.TCSANOW, muted)

    def _entitle(self, title: str) -> None:
        if title != self._title:
            saving, self._title = _SAVE_TITLE if self._title is None else "", title
            self._write(f"{saving}\x1b]2;{text.one_line(title)}\x07")

    def _coloured(self, lines: list[str]) -> list[str]:
        return lines if wants_colour() else [click.unstyle(line) for line in lines]

    def _write(self, sequence: str) -> None:
        write(sequence, err=self._err, escapes=True)

    @contextlib.contextmanager
    def _whole(self) -> Iterator[None]:
        """A signal that comes in the middle of a frame waits for its end."""
        self._busy = True
        try:
            yield
        finally:
            self._busy = False
            if number := self._deferred:
                self._deferred = None
                self._give_way(number)

    def _give_way(self, number: int, _: object = None) -> None:
        """Tidies up, and lets the signal do what it does. After Ctrl-Z, this returns on `fg` or `bg`."""
        if self._busy:
            self._deferred = number
            return
        self.release(keep_held=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        signal.signal(number, self._give_way)
