"""Desktop notifications, keeping a Mac awake, and whether this is a CI machine, where nobody is watching."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

CAFFEINATE = "/usr/bin/caffeinate"

# The words arrive as arguments, so AppleScript never parses them.
_APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")


def in_ci(environ: Mapping[str, str]) -> bool:
    return environ.get("CI", "").lower() not in ("", "0", "false")


@contextmanager
def staying_awake() -> Iterator[None]:
    """Keeps a Mac from sleeping because it is idle. With `-w`, that also ends if this process is killed."""
    if not os.access(CAFFEINATE, os.X_OK):
        yield
        return
    import subprocess

    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [CAFFEINATE, "-i", "-w", str(os.getpid())], stdin=quiet, stdout=quiet, stderr=quiet
    ) as process:
        try:
            yield
        finally:
            process.terminate()


def desktop_command(title: str, body: str, environ: Mapping[str, str]) -> tuple[str, ...] | None:
    """The command that shows a notification. None where there is no desktop, as on a server."""
    if environ.get("SSH_CONNECTION") or in_ci(environ):
        return None
    if sys.platform == "darwin":
        return ("osascript", *(word for line in _APPLESCRIPT for word in ("-e", line)), "--", title, body)
    # A session bus proves nothing: systemd gives one to every login.
    if not (environ.get("DISPLAY") or environ.get("WAYLAND_DISPLAY")):
        return None
    import html  # Slow to import, and every command asks `in_ci`.

    # notify-send reads backslash escapes in the body, and notification servers read markup.
    return ("notify-send", "--app-name=Foundry", "--", title, html.escape(body, False).replace("\\", "\\\\"))
