"""A merge, told to the person who has just asked for it."""

from dataclasses import replace

from foundry.events import run
from foundry.events.record import Record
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
