"""A run's patches, without the secrets that its trees may hold."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from foundry.errors import GitError
from foundry.events.record import Record
from foundry.events.run import RunStarted
from foundry.projections.nodes import TreePair
from foundry.workspace import diffs
from foundry.workspace.git import Git
from foundry.workspace.leaks import Leaks
from foundry.workspace.repository import Repository, place_today
from foundry.workspace.user_checkout import run_masker


class Patches:
    def __init__(self, repository: Repository, records: Sequence[Record]) -> None:
        spec = next(record.event.spec for record in records if isinstance(record.event, RunStarted))
        spec = replace(spec, place=place_today(spec.place, repository.store))
        self.masker = run_masker(spec, os.environ)
        self._git = Git(repository.checkout)
        self._leaks = Leaks(spec.place, self.masker)
        self._seen = {leak for record in records for leak in getattr(record.event, "leaks", None) or ()}

    def of(self, span: TreePair) -> str:
        return self._leaks.hidden_in(diffs.patch(self._git, span.old, span.new), self._seen)

    def for_a_report(self, span: TreePair) -> str | None:
        """Wholly masked. None if git has pruned the trees, as it may those of a discarded run."""
        try:
            return self.masker.text(self.of(span))
        except GitError:
            return None
