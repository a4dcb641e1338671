"""Gathering all that a run's report shows."""

from typing import NamedTuple

from foundry.api.history import History
from foundry.api.patches import Patches
from foundry.errors import GitError
from foundry.projections.base import fold
from foundry.projections.documents import RunSummary
from foundry.projections.report import Account, RunAccount
from foundry.projections.trees import TreePair, TreeSpans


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
    patches = Patches(history.repository, records)

    def patch(span: TreePair) -> str | None:
        try:
            return patches.masker.text(patches.of(span))
        except GitError:
            return None

    trees = fold(TreeSpans(), records)
    phase_patches = {name: list(map(patch, spans)) for name, spans in trees.phases.items()}
    return Material(follower.summary, fold(RunAccount(), records), patch(trees.run), phase_patches)
