"""A patch for the terminal."""

import sys

import click

from foundry.views import text

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def show_diff(patch: str) -> str:
    """Piped, CRLF line ends are kept, so that `git apply` takes the result."""
    return "\n".join(map(_line, patch.removesuffix("\n").split("\n"))) if patch else ""


def _line(line: str) -> str:
    end = "\r" if line.endswith("\r") and not sys.stdout.isatty() else ""
    line = text.plain(line.removesuffix("\r")).replace("\n", "\ufffd")
    if line.startswith(("diff --git", "--- ", "+++ ")):
        return text.bold(line) + end
    return click.style(line, fg=_COLOURS.get(line[:1])) + end
