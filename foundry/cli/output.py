"""Printing, and exit codes."""

import errno
import os
import re
import sys

import click

from foundry.errors import UsageError

EXIT_CODES = {"accepted": 0, "rejected": 1, "failed": 3, "killed": 130}
_EXIT_AS_THE_RUN = ("run", "resume", "fork", "watch", "demo")


def exit_code_for(error: Exception, command: str | None) -> int:
    if isinstance(error, UsageError):
        return 2
    return EXIT_CODES["failed"] if command in _EXIT_AS_THE_RUN else 1


def say(text: str = "", *, err: bool = False, nl: bool = True) -> None:
    """A reader that has gone away, such as `head` or a closed terminal, is no reason to stop a run."""
    stream = sys.stderr if err else sys.stdout
    try:
        click.echo(text, err=err, nl=nl, color=False if os.environ.get("NO_COLOR") else None)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say_json(document: object) -> None:
    import msgspec

    say(json_text(msgspec.json.format(msgspec.json.encode(document))))


def json_text(encoded: bytes) -> str:
    """JSON leaves DEL and the C1 controls raw, and terminals obey them."""
    return re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", encoded.decode())


def page(text: str) -> None:
    """Through the user's pager on a terminal."""
    if sys.stdout.isatty() and text:
        click.echo_via_pager(text, color=False if os.environ.get("NO_COLOR") else None)
    elif text:
        say(text)
