"""Reads the request that a run starts from."""

import sys
from pathlib import Path
from typing import NamedTuple

from foundry.errors import UsageError
from foundry.events.spec import IssueLink
from foundry.text import as_typed

MAX_REQUEST_BYTES = 4 * 1024 * 1024
_TOO_LARGE = "The {} is larger than 4 MB. Commit the material to the repository and name its path."


class Task(NamedTuple):
    """A request and its issue, which with `once` gets no second run. `notes` are for a person.

    `files` are those that the request was read from.
    """

    request: str
    issue: IssueLink | None = None
    notes: tuple[str, ...] = ()
    once: bool = False
    files: tuple[str, ...] = ()


def read_request(text: str | None, file: str | None) -> str:
    """From the argument `text` or from `file`, where "-" is standard input."""
    if file is None:
        if text is None:
            raise UsageError('Give a request, as in `foundry run "Add a --quiet flag"`, or -f FILE.')
        return check_request(text)
    if text is not None:
        raise UsageError("Give the request as an argument or with -f, not both.")
    source = "standard input" if file == "-" else file
    try:
        content = _read(file)
        if len(content) > MAX_REQUEST_BYTES:
            raise UsageError(_TOO_LARGE.format(f"request in {source}"))
        return check_request(content.decode(), f"request in {source}")
    except OSError as error:
        raise UsageError(f"Cannot read the request from {source}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"The request in {source} is not UTF-8 text. Save it as UTF-8.") from None


def check_request(text: str, what: str = "request") -> str:
    if not (request := clean_text(text, what)):
        raise UsageError(f"The {what} is empty. Say what should be done.")
    return request


def clean_text(text: str, what: str) -> str:
    """The text without a BOM, carriage returns, or blank space around it."""
    text = as_typed(text)
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise UsageError(f"The {what} is not valid UTF-8 text. Check your terminal's encoding.") from None
    if size > MAX_REQUEST_BYTES:
        raise UsageError(_TOO_LARGE.format(what))
    if "\0" in text:
        raise UsageError(f"The {what} holds NUL characters, so it is not plain text. Save it as UTF-8.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").strip()


def _read(file: str) -> bytes:
    if file != "-":
        with Path(file).open("rb") as stream:
            return stream.read(MAX_REQUEST_BYTES + 1)
    if sys.stdin is None:
        raise UsageError("Cannot read the request from standard input: it is closed.")
    return sys.stdin.buffer.read(MAX_REQUEST_BYTES + 1)
