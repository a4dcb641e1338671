"""The commands that only read."""

from pathlib import Path

import click

from foundry.cli import completion, options
from foundry.cli.output import emit, say, say_json
from foundry.errors import UsageError
from foundry.system.clock import now_ms


@click.command("list", epilog=options.example("foundry list --live --count"))
@click.option(
    "-n",
    "limit",
    type=click.IntRange(1, 2**31),
    default=20,
    show_default=True,
    metavar="N",
    help="At most N runs.",
)
@click.option("--live", is_flag=True, help="Only those that are running or waiting.")
@click.option("--count", is_flag=True, help="Print only how many there are.")
@options.as_json
def list_runs(limit: int, live: bool, count: bool, as_json: bool) -> None:
    """List the runs, newest first."""
    from foundry.api.history import History

    history = History()
    if count:
        say(str(history.count(live=live)))
    elif as_json:
        say_json(history.runs(limit, live=live))
    else:
        from foundry.views.listing import run_table

        runs = history.runs(limit, live=live)
        say("No live runs." if live and not runs else run_table(runs, now_ms()))


@click.command(epilog=options.example("foundry show", "foundry show last build", "foundry show last --diff"))
@options.run_argument("last")
@click.argument("phase", required=False, shell_complete=completion.phases)
@click.option("--diff", is_flag=True, help="Show the changes of the run, or of PHASE.")
@click.option(
    "--html",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the whole run to FILE, as one web page.",
)
@options.as_json
def show(run: str, phase: str | None, diff: bool, html: Path | None, as_json: bool) -> None:
    """Show how a run came out and why, or all that one phase did."""
    from foundry.api.history import History

    if html and (phase or diff or as_json):
        raise UsageError("--html writes the whole run. Leave out PHASE, --diff and --json.")
    history = History()
    run = history.find(run)
    if html:
        from foundry.cli.report import write_report
        from foundry.views.text import plain

        write_report(history, run, html)
        say(f"Wrote {plain(str(html))}")
    elif diff:
        from foundry.cli.pager import page
        from foundry.views.diff import show_diff

        patch = history.diff(run, phase)
        if as_json:
            say_json({"diff": patch})
        else:
            page(show_diff(patch))
    elif phase:
        from foundry.views.story import show_phase

        emit(history.story(run, phase), show_phase, as_json)
    else:
        from foundry.views import outcome

        emit(history.summary(run), outcome.show, as_json)
