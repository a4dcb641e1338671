"""Writing a run's report, for `show --html`."""

import os
from pathlib import Path

from foundry.api.history import History
from foundry.errors import GitError, UsageError
from foundry.events.run import RunStarted
from foundry.projections.base import fold
from foundry.projections.report import RunAccount
from foundry.projections.trees import Span, TreeSpans
from foundry.system.masking import Masker
from foundry.views.report import render_report
from foundry.workspace.checkout import copy_sources


def write_report(history: History, run: str, path: str | os.PathLike[str]) -> None:
    # One reading, so that every part of the page shows a live run at the same moment.
    with history.follower(run) as follower:
        records = follower.poll()
    spec = next(record.event.spec for record in records if isinstance(record.event, RunStarted))
    checkout = history.repository.checkout
    sources = copy_sources(checkout, spec.plan.settings.copy)
    # A key that has been changed since the run is still in the worktree's copy.
    copies = [spec.place.worktree / source.relative_to(checkout) for source in sources]
    masker = Masker.for_run(os.environ, [*sources, *copies])

    def patch(span: Span) -> str | None:
        try:
            return masker.text(history.repository.patch(span.old, span.new))
        except GitError:
            return None  # The page says so. Git may have pruned a discarded run's trees.

    trees = fold(TreeSpans(), records)
    page = render_report(
        follower.summary,
        fold(RunAccount(), records),
        patch(trees.run),
        {name: list(map(patch, spans)) for name, spans in trees.phases.items()},
    )
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write the report to {path}: {error.strerror}. Name another file.") from None
