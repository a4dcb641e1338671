"""The command that shows a desktop notification on this system."""

import html
import sys
from collections.abc import Mapping

from foundry.system.ci import in_ci

# The words arrive as arguments, so AppleScript never parses them.
_APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")


def desktop_command(title: str, body: str, environ: Mapping[str, str]) -> tuple[str, ...] | None:
    """None where there is no desktop to notify, as on a server."""
    if environ.get("SSH_CONNECTION") or in_ci(environ):
        return None
    if sys.platform == "darwin":
        return ("osascript", *(word for line in _APPLESCRIPT for word in ("-e", line)), "--", title, body)
    # A session bus proves nothing: systemd gives one to every login.
    if not (environ.get("DISPLAY") or environ.get("WAYLAND_DISPLAY")):
        return None
    # notify-send reads backslash escapes in the body, and notification servers read markup.
    return ("notify-send", "--app-name=Foundry", "--", title, html.escape(body, False).replace("\\", "\\\\"))
