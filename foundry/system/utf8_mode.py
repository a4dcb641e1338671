"""Running in Python's UTF-8 mode, whatever the locale.

The log is UTF-8, and outlives the locale that a run was started in. So a path or a branch in it must mean
the same bytes to every later command.
"""

import io
import os
import sys

_TERMINAL = "foundry_terminal"


def enter() -> None:
    """Starts this program again if need be. Unlike a variable, the option reaches no command of a run."""
    if sys.getfilesystemencoding() != "utf-8":
        shown = sys.stdout.encoding if sys.stdout else "utf-8"
        os.execv(sys.executable, [sys.executable, "-Xutf8", f"-X{_TERMINAL}={shown}", *sys.orig_argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=sys._xoptions.get(_TERMINAL), errors="backslashreplace")
