"""An agent's text and tool calls, cut to a size that suits an event."""

import json
import re

from foundry.events.record import AnyEvent
from foundry.events.session import CALL_ABANDONED, ToolFinished, ToolStarted
from foundry.text import shortened

# What `bounded` leaves where it has cut. Masking looks for the halves of a secret on either side.
OMISSION = re.compile(r" \[\d+ characters omitted\] ")
_PATCH_HEADER = re.compile(r"^\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)$", re.MULTILINE)

TITLE_LIMIT = 400


def bounded(text: str, limit: int = 4000) -> str:
    return shortened(text, limit, " [{} characters omitted] ".format)


def patched_paths(patch: str) -> list[str]:
    """Every path that a patch in the apply_patch format adds, changes, deletes or moves to."""
    return [path.strip() for path in _PATCH_HEADER.findall(patch)]


class ToolSpans:
    """One turn's tool calls. However often an agent repeats itself, each starts once and finishes once."""

    def __init__(self) -> None:
        self._is_open: dict[str, bool] = {}

    def start(self, id: str, name: str, title: str, arguments: object) -> list[AnyEvent]:
        if id in self._is_open:
            return []
        self._is_open[id] = True
        shown = bounded(json.dumps(arguments, ensure_ascii=False))
        return [ToolStarted(id, name, bounded(title, TITLE_LIMIT), shown)]

    def finish(self, id: str, ok: bool, output: str) -> list[AnyEvent]:
        if not self._is_open.get(id):
            return []
        self._is_open[id] = False
        return [ToolFinished(id, ok, bounded(output))]

    def abandon(self) -> list[AnyEvent]:
        """Fails those that are still open."""
        return [event for id in self._is_open for event in self.finish(id, False, CALL_ABANDONED)]
