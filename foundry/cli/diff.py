"""Showing a patch, coloured and paged as `git diff` would."""

import io
import os
import signal
import subprocess
import sys

import click

from foundry.cli.output import say, wants_colour
from foundry.views.text import bold, plain

_CANNOT_RUN = (126, 127)
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def page_diff(patch: str) -> None:
    if not patch:
        return
    text = "\n".join(map(_line, patch.removesuffix("\n").split("\n")))
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # For `git apply`.
    pager = _pager() if sys.stdout.isatty() and os.environ.get("TERM") != "dumb" else ""
    if not pager or _through(pager, text if wants_colour() else click.unstyle(text)) in _CANNOT_RUN:
        say(text)


def _line(line: str) -> str:
    """Piped, CRLF line ends are kept, so that `git apply` takes the result."""
    end = "\r" if line.endswith("\r") and not sys.stdout.isatty() else ""
    line = plain(line.removesuffix("\r")).replace("\n", "\ufffd")
    if line.startswith(("diff --git", "--- ", "+++ ")):
        return bold(line) + end
    return click.style(line, fg=_COLOURS.get(line[:1])) + end


def _pager() -> str:
    """Empty if there is to be none. `pager.diff` is a command or a boolean."""
    own = _git("config", "pager.diff")
    switch = _git("config", "--type=bool", "pager.diff") if own else ""
    if switch == "false":
        return ""
    return own if own and not switch and "GIT_PAGER" not in os.environ else _git("var", "GIT_PAGER")


def _git(*arguments: str) -> str:
    """Empty for a setting that is not there. It is asked in the user's own environment."""
    return os.fsdecode(subprocess.run(["git", *arguments], capture_output=True, check=False).stdout).strip()


def _through(pager: str, text: str) -> int:
    # Ctrl-C is for the pager, and the shell must not get the terminal back while that has it.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        patch = f"{text}\n".encode(sys.stdout.encoding, "backslashreplace")
        environment = {"LESS": "FRX", "LV": "-c", **os.environ}
        return subprocess.run(pager, shell=True, input=patch, env=environment, check=False).returncode
    finally:
        signal.signal(signal.SIGINT, previous)
