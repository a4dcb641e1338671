"""Paging a diff as `git diff` would."""

import os
import signal
import subprocess
import sys

import click

from foundry.cli.output import say, wants_colour

_CANNOT_RUN = (126, 127)


def page(text: str) -> None:
    if not text:
        return
    pager = _pager() if sys.stdout.isatty() and os.environ.get("TERM") != "dumb" else ""
    if not pager or _through(pager, text if wants_colour() else click.unstyle(text)) in _CANNOT_RUN:
        say(text)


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
