"""Gathering all that a run's report shows."""

import os
from typing import NamedTuple

from msgspec.structs import replace

from foundry.api.history import History
from foundry.errors import GitError
from foundry.events.run import RunStarted
from foundry.projections.base import fold
from foundry.projections.documents import RunSummary
from foundry.projections.report import Account, RunAccount
from foundry.projections.trees import TreePair, TreeSpans
from foundry.workspace.checkout import run_masker
from foundry.workspace.repository import place_today


class Material(NamedTuple):
    """Patches are masked. One is None if git has pruned its trees, as it may those of a discarded run."""

    summary: RunSummary
    account: Account
    patch: str | None
    phase_patches: dict[str, list[str | None]]


def gather(history: History, run: str) -> Material:
    # One reading, so that every part of the page shows a live run at the same moment.
    with history.follower(run) as follower:
        records = follower.poll()
    spec = next(record.event.spec for record in records if isinstance(record.event, RunStarted))
    masker = run_masker(replace(spec, place=place_today(spec.place, history.repository.store)), os.environ)

    def patch(span: TreePair) -> str | None:
        try:
            return masker.text(history.repository.patch(span.old, span.new))
        except GitError:
            return None

    trees = fold(TreeSpans(), records)
    phase_patches = {name: list(map(patch, spans)) for name, spans in trees.phases.items()}
    return Material(follower.summary, fold(RunAccount(), records), patch(trees.run), phase_patches)
