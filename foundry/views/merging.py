"""A merge or a discard, told to the person who has just asked for it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from foundry.events import run
from foundry.events.record import Record
from foundry.views.text import plain
from foundry.views.timeline import Entry, Timeline


class MergeTimeline(Timeline):
    """Its clock starts with the merge. A refusal is left out, since the command ends with it as an error."""

    _began = 0

    def _entry(self, record: Record) -> tuple[str, Entry]:
        _, entry = super()._entry(record)
        if isinstance(record.event, run.MergeRequested):
            self._began, self._label_width = record.at, len("merge")
        if isinstance(record.event, run.MergeRequested | run.MergeRefused):
            entry = replace(entry, minor=True)
        return "merge", entry

    def _elapsed_ms(self, record: Record) -> int:
        return max(0, record.at - self._began)


def discard_warnings(records: Sequence[Record]) -> list[str]:
    since = takewhile(lambda record: not isinstance(record.event, run.DiscardRequested), reversed(records))
    return [plain(record.event.text) for record in since if isinstance(record.event, run.Warned)][::-1]
