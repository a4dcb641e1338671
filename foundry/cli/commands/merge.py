"""The commands `merge`, `discard` and `clean`, which deal with what finished runs leave."""

import click

from foundry.cli import options
from foundry.cli.commands.run import drive
from foundry.cli.output import emit, say
from foundry.errors import FoundryError, UsageError


@click.command(epilog=options.example("foundry merge last"))
@options.run_argument()
def merge(run: str) -> None:
    """Land an accepted or unproven run on its base.

    If either has moved since, the two are combined first, and the pipeline's commands check the result.
    """
    from foundry.views.outcome import merge_refusal
    from foundry.views.timeline import MergeTimeline

    foundry = options.engine()
    job = foundry.prepare_merge(run)
    try:
        summary = drive(foundry, job, timeline=MergeTimeline())
    except UsageError as refusal:
        raise FoundryError(str(refusal)) from refusal
    if not summary.merged:
        raise FoundryError(
            f"{summary.id} was not merged, and nothing changed: {merge_refusal(summary) or 'see above'}"
        )


@click.command(epilog=options.example("foundry discard last"))
@options.run_argument()
def discard(run: str) -> None:
    """Remove a run's worktree and branch, keeping a way back."""
    from foundry.views.maintenance import discard_warnings

    foundry = options.engine()
    summary = foundry.prepare_discard(run).run()
    if not summary.worktree_removed:
        raise FoundryError(f"{summary.id} could not be discarded. {summary.warnings[-1]}")
    warnings = discard_warnings(foundry.events(summary.id))
    say("\n".join([f"Discarded {summary.id}.", *warnings]))
    if summary.saved_as:
        say(f"To get its work back: git branch {summary.branch} {summary.saved_as}")
    elif not (summary.merged or warnings):
        say("It had no changes to keep.")


@click.command(epilog=options.example("foundry clean --dry-run", "foundry clean --older-than 30d"))
@click.option("--older-than", metavar="AGE", help="Also drop finished runs older than this, such as 30d.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@options.as_json
def clean(older_than: str | None, dry_run: bool, as_json: bool) -> None:
    """Remove what no run needs. Unmerged work is always kept."""
    from foundry.views.maintenance import show_cleaning

    report = options.engine().clean(older_than=older_than, dry_run=dry_run)
    emit(report, show_cleaning, as_json)
    if report.errors:
        raise FoundryError("\n".join(["Some runs could not be cleaned.", *report.errors]))
