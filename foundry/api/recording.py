"""A run's records at one moment, from the log or from an export. Reading them needs no repository."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from foundry.errors import LogError
from foundry.events.export import read_export
from foundry.events.integrity import Damage, Integrity
from foundry.events.record import Record
from foundry.events.run import OWNER_GONE
from foundry.projections.documents import RunSummary
from foundry.projections.dumps import dump
from foundry.projections.summary import abandoned, summary_of
from foundry.projections.trace import Trace, trace_of


@dataclass(frozen=True)
class Recording:
    """`stored` is every record that can be decoded, unchecked, and `unreadable` says why no more can be.

    `ownerless` means that no process drives the run, which an export cannot know. Wherever a method takes
    `at`, it gives the run as it stood after the event with that `seq`.
    """

    stored: Sequence[Record]
    unreadable: Damage | None = None
    ownerless: bool = False
    why_abandoned: str = OWNER_GONE

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recording":
        """The export at `path`. If it is damaged further on, the events before that can still be had."""
        try:
            return cls(read_export(path).records)
        except Damage as damage:
            if not damage.before:
                raise
            return cls(damage.before, damage)

    def events(self, at: int | None = None) -> list[Record]:
        """Raises `Damage` unless all of them are sound."""
        self._trace(at)
        return list(self.stored[:at])

    def summary(self, at: int | None = None) -> RunSummary:
        summary = summary_of(self._trace(at))
        return abandoned(summary, self.why_abandoned) if self.ownerless and at is None else summary

    def verify(self, at: int | None = None) -> RunSummary:
        """Raises `LogError` unless every event follows from the rules. Gives the run as they leave it."""
        from foundry.rules.audit import first_disagreement  # The rules take long to load.

        if (stored := self.stored[:at]) and (found := first_disagreement(stored)):
            raise LogError(f"Event {found.seq} ({found.event}) disagrees with the rules: {found.reason}")
        return summary_of(self._trace(at))

    def dump(self, name: str, at: int | None = None) -> object:
        """The projection `name`, as the lists and dictionaries that `foundry dump` prints."""
        return dump(name, self.events(at), ownerless=self.ownerless and at is None)

    def _trace(self, at: int | None) -> Trace:
        records = list(self.stored[:at])
        Integrity().check(records)
        trace = trace_of(records, "current")
        if self.unreadable and (at is None or at > len(records)):
            raise self.unreadable
        return trace
