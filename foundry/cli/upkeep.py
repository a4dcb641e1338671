"""The commands that keep a project fit for runs."""

import sys
from pathlib import Path

import click

from foundry.cli import options
from foundry.cli.output import emit
from foundry.errors import FoundryError


@click.command(epilog=options.example("foundry doctor"))
@options.as_json
def doctor(as_json: bool) -> None:
    """Check the machine and the project, and say how to fix them."""
    from foundry.api.doctor import diagnose
    from foundry.views.upkeep import show_findings

    findings = diagnose(Path())
    emit(findings, show_findings, as_json)
    sys.exit(0 if all(finding.ok for finding in findings) else 1)


@click.command(epilog=options.example("foundry clean --dry-run", "foundry clean --older-than 30d"))
@click.option("--older-than", metavar="AGE", help="Also drop finished runs older than this, such as 30d.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@options.as_json
def clean(older_than: str | None, dry_run: bool, as_json: bool) -> None:
    """Remove what no run needs. Unmerged work is always kept."""
    from foundry.views.upkeep import show_cleaning

    report = options.engine().clean(older_than=older_than, dry_run=dry_run)
    emit(report, show_cleaning, as_json)
    if report.errors:
        raise FoundryError("\n".join(["Some runs could not be cleaned.", *report.errors]))
