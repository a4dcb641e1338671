"""The commands `merge`, `discard` and `clean`, which deal with what finished runs leave."""

import shlex
import sys
from typing import TYPE_CHECKING

import click

from foundry.cli import completion, options
from foundry.cli.commands.run import drive
from foundry.cli.output import emit, say, say_json
from foundry.errors import FoundryError, UsageError

if TYPE_CHECKING:
    from foundry.api.job import Job
    from foundry.projections.documents import RunSummary


@click.command(epilog=options.example("foundry merge last", "foundry merge --all --repair"))
@click.argument("runs", metavar="[RUN]...", nargs=-1, shell_complete=completion.runs)
@click.option("--all", "everything", is_flag=True, help="Merge every accepted run, oldest first.")
@click.option(
    "--repair", is_flag=True, help="Have the builder repair a conflict or a red check, then try again."
)
@options.no_input
@options.as_json
def merge(runs: tuple[str, ...], everything: bool, repair: bool, interactive: bool, as_json: bool) -> None:
    """Merge accepted or unproven runs into their base, in turn.

    If the base has moved since, the two are combined first, and the pipeline's commands check the result.
    """
    from foundry.api.merging import rivals_of
    from foundry.views.merges import fate_of_rival, heading, show_merges, why_not_merged
    from foundry.views.timeline import MergeTimeline

    if everything == bool(runs):
        raise UsageError("Give either runs or --all.")
    foundry = options.engine()
    chosen = foundry.mergeable() if everything else [foundry.find(run) for run in runs]
    # A single run that was asked for needs no heading.
    last = chosen[0] if len(runs) == 1 else None

    def shown(job: "Job", is_repair: bool) -> "RunSummary":
        nonlocal last
        if job.id != last:
            say(heading(job.spec), err=as_json)
        last = job.id
        summary = drive(foundry, job, err=as_json, timeline=None if is_repair else MergeTimeline())
        for rival in rivals_of(foundry, summary) if summary.merged else ():
            if rival.has_worktree or not rival.merged:
                say(fate_of_rival(rival), err=as_json)
        return summary

    results = foundry.merge(*chosen, repair=repair, interactive=interactive, drive=shown)
    if as_json:
        say_json(results)
    if len(results) != 1 or everything:
        say(show_merges(results), err=as_json)
    elif not results[0].merged:
        raise FoundryError(why_not_merged(results[0]))
    sys.exit(0 if all(each.merged for each in results) else 1)


@click.command(epilog=options.example("foundry discard last"))
@options.run_argument()
@options.as_json
def discard(run: str, as_json: bool) -> None:
    """Remove a run's worktree and branch, keeping a way back."""
    from foundry.views.maintenance import discard_warnings

    foundry = options.engine()
    summary = foundry.prepare_discard(run).run()
    if not summary.worktree_removed:
        raise FoundryError(f"{summary.id} could not be discarded. {summary.warnings[-1]}")
    warnings = discard_warnings(foundry.events(summary.id))
    lines = [f"Discarded {summary.id}.", *warnings]
    if summary.saved_as:
        lines.append(f"To get its work back: git branch {shlex.quote(summary.branch)} {summary.saved_as}")
    elif not (summary.merged or warnings):
        lines.append("It had no changes to keep.")
    say("\n".join(lines), err=as_json)
    if as_json:
        say_json(summary)


@click.command(epilog=options.example("foundry clean --dry-run", "foundry clean --older-than 30d"))
@click.option("--older-than", metavar="AGE", help="Also remove finished runs older than this, such as 30d.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@options.as_json
def clean(older_than: str | None, dry_run: bool, as_json: bool) -> None:
    """Remove what no run needs. Unmerged work is always kept."""
    from foundry.views.maintenance import show_cleaning

    report = options.engine().clean(older_than=older_than, dry_run=dry_run)
    emit(report, show_cleaning, as_json)
    if report.errors:
        raise FoundryError("\n".join(["Some runs could not be cleaned.", *report.errors]))
