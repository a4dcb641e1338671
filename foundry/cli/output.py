"""Printing, and exit codes."""

import errno
import os
import sys
from collections.abc import Callable
from typing import TextIO, TypeVar

import click

from foundry.errors import UsageError
from foundry.system.desktop import in_ci
from foundry.text import json_text

T = TypeVar("T")

EXIT_CODES = {"accepted": 0, "rejected": 1, "failed": 3, "unproven": 4, "killed": 130}
_EXIT_AS_THE_RUN = ("run", "resume", "fork", "watch", "demo")


def exit_code_for(error: Exception, command: str | None) -> int:
    if isinstance(error, UsageError):
        return 2
    return EXIT_CODES["failed"] if command in _EXIT_AS_THE_RUN else 1


def can_draw(*, err: bool = False) -> bool:
    stream = sys.stderr if err else sys.stdout
    capable = os.environ.get("TERM", "dumb") not in ("", "dumb") and not in_ci(os.environ)
    return capable and stream.isatty() and _takes_unicode(stream)


def _takes_unicode(stream: TextIO | None) -> bool:
    return stream is None or (stream.encoding or "utf-8").lower().startswith("utf")


def wants_colour() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str = "", *, err: bool = False, nl: bool = True) -> None:
    write(f"{text}\n" if nl else text, err=err)


def warn(text: str) -> None:
    from foundry.views.text import plain

    say(f"{click.style('Warning:', fg='yellow', bold=True)} {plain(text)}\n", err=True)


def write(text: str, *, err: bool = False, escapes: bool = False) -> bool:
    """False if the reader has just gone, such as `head` or a closed terminal. That must not stop a run."""
    try:
        # Left to choose, click would take an ASCII stream for a mistake, and write UTF-8.
        click.echo(
            text,
            sys.stderr if err else sys.stdout,
            nl=False,
            color=True if escapes else None if wants_colour() else False,
        )
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())
        return False
    return True


def say_json(document: object) -> None:
    import msgspec

    encoded = msgspec.json.format(msgspec.json.encode(document))
    say(json_text(encoded, ascii_only=not _takes_unicode(sys.stdout)))


def emit(document: T, view: Callable[[T], str], as_json: bool) -> None:
    if as_json:
        say_json(document)
    else:
        say(view(document))
