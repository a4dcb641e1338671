"""What the wrappers of `go test` and `cargo test` share. They run in Foundry's own Python."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from typing import NoReturn

from .report import Report, claim

# More names than this may not fit on a command line.
MOST_NAMES = 500


def wrap(runner: str, run: Callable[[Report], int]) -> NoReturn:
    with claim(runner) as report:
        assert report, "The shell wrapper comes here only when a report is asked for."
        code = run(report)
        if code < 0:
            report.stop(f"it was killed by signal {-code}")
            code = 128 - code
    sys.exit(0 if report.tells_all else code)


def follow(command: list[str], hear: Callable[[str], str], stderr: int | None = None) -> int:
    """Runs the command, and prints what `hear` makes of each line of its output."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr) as process:
        for line in process.stdout or ():
            sys.stdout.buffer.write(hear(line.decode(errors="replace")).encode(errors="replace"))
            sys.stdout.buffer.flush()
    return process.returncode


def split_at(arguments: list[str], *marks: str) -> tuple[list[str], list[str]]:
    """The second part begins with the mark, if there is one."""
    at = next((at for at, argument in enumerate(arguments) if argument in marks), len(arguments))
    return arguments[:at], arguments[at:]
