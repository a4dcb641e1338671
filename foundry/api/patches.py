"""A run's patches, without the secrets that its trees may hold."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from foundry.errors import GitError
from foundry.events.record import Record
from foundry.events.run import RunImported, RunStarted
from foundry.projections.nodes import TreePair
from foundry.workspace import diffs
from foundry.workspace.git import Git
from foundry.workspace.leaks import Leaks
from foundry.workspace.repository import Repository, place_today
from foundry.workspace.user_checkout import run_masker

if TYPE_CHECKING:
    from foundry.views.report.hunks import Diff


class Patches:
    def __init__(self, repository: Repository, records: Sequence[Record]) -> None:
        spec = next(record.event.spec for record in records if isinstance(record.event, RunStarted))
        for imported in (record.event for record in records if isinstance(record.event, RunImported)):
            spec = imported.applied_to(spec)
        spec = replace(spec, place=place_today(spec.place, repository.store))
        self.masker = run_masker(spec, os.environ)
        self._git = Git(repository.checkout)
        self._leaks = Leaks(spec.place, self.masker)
        self._seen = {leak for record in records for leak in getattr(record.event, "leaks", None) or ()}

    def of(self, span: TreePair) -> str:
        return self._leaks.hidden_in(diffs.patch(self._git, span.old, span.new), self._seen)

    def diff(self, span: TreePair) -> "Diff | None":
        """Wholly masked. None if git has pruned the trees, as it may those of a discarded run."""
        # `show --diff` can do without these.
        from foundry.views.report.hunks import parse
        from foundry.workspace.proof.roles import is_test_code

        try:
            patch = self.masker.text(self.of(span))
        except GitError:
            return None
        return parse(patch, is_test_code, self._marked_generated)

    def _marked_generated(self, paths: list[str]) -> dict[str, bool]:
        """By the attributes of the user's checkout, so that an agent cannot fold its own work away."""
        try:
            values = self._git.attribute("linguist-generated", paths)
        except GitError:
            return {}
        return {path: value in ("set", "true") for path, value in values.items() if value != "unspecified"}
