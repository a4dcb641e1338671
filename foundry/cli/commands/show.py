"""The commands `list`, `show`, `compare` and `cost`, which only read."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import click

from foundry.cli import completion, options
from foundry.cli.output import emit, say, say_json
from foundry.errors import UsageError
from foundry.system.clock import now_ms

if TYPE_CHECKING:
    from foundry.api.history import History


@click.command("list", epilog=options.example("foundry list --live --count"))
@click.option(
    "-n",
    "--limit",
    type=options.number,
    default=20,
    show_default=True,
    metavar="N",
    help="List at most N runs.",
)
@click.option("--live", is_flag=True, help="List only those that are running, waiting, queued or paused.")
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
        from foundry.views.tables import run_table

        runs = history.runs(limit, live=live)
        say("No live runs." if live and not runs else run_table(runs, now_ms()))


@click.command(epilog=options.example("foundry show", "foundry show last build", "foundry show last --diff"))
@options.run_argument(default="last")
@click.argument("phase", required=False, shell_complete=completion.phases)
@click.option("--diff", is_flag=True, help="Show the changes of the run, or of PHASE.")
@click.option(
    "--html",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Write the whole run to FILE, as one web page. With -, print it.",
)
@click.option("--markdown", is_flag=True, help="Print what its pull request would say.")
@options.as_json
def show(run: str, phase: str | None, diff: bool, html: str | None, markdown: bool, as_json: bool) -> None:
    """Show how a run came out and why, or all that one phase did."""
    from foundry.api.history import History

    if html and (phase or diff or as_json):
        raise UsageError("--html writes the whole run. Leave out PHASE, --diff and --json.")
    if markdown and (phase or diff or as_json or html):
        raise UsageError("--markdown tells of the whole run. Leave out PHASE, --diff, --html and --json.")
    history = History()
    run = history.find(run)
    if markdown:
        say(history.markdown(run))
    elif html:
        _write_report(history, run, html)
    elif diff:
        from foundry.cli.diff import page_diff

        patch = history.diff(run, phase)
        if as_json:
            say_json({"diff": patch})
        else:
            page_diff(patch)
    elif phase:
        from foundry.views.story import show_phase

        emit(history.story(run, phase), show_phase, as_json)
    else:
        from foundry.views import outcome

        emit(history.summary(run), outcome.show, as_json)


@click.command(epilog=options.example("foundry compare last", "foundry compare 4c96 run_81be"))
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, shell_complete=completion.runs)
@options.as_json
def compare(runs: tuple[str, ...], as_json: bool) -> None:
    """Show runs side by side: proof, diff, time and cost.

    One run that has rivals stands for itself and them.
    """
    from foundry.api.history import History
    from foundry.views.comparison import comparison

    emit(History().compare(*runs), lambda found: comparison(found, now_ms()), as_json)


@click.command(epilog=options.example("foundry cost", "foundry cost --since 12h"))
@click.option("--since", metavar="AGE", default="7d", show_default=True, help="Count this far back.")
@options.as_json
def cost(since: str, as_json: bool) -> None:
    """Show the spend by day, model and outcome."""
    from foundry.api.history import History
    from foundry.views.spending import show_spending

    emit(History().cost(since), show_spending, as_json)


def _write_report(history: "History", run: str, path: str) -> None:
    from foundry.api.patches import Patches
    from foundry.projections.trace import trace_of
    from foundry.views.report import render_report
    from foundry.views.text import plain

    # One reading, so that every part of the page shows a live run at the same moment.
    with history.follower(run) as follower:
        records = follower.poll()
    trace, diff = trace_of(records), cache(Patches(history.repository, records).diff)
    by_phase = {name: list(map(diff, node.changes)) for name, node in trace.phases.items()}
    [summary] = history.with_holds([follower.summary])
    page = render_report(summary, trace, diff(trace.changes), by_phase)
    if path == "-":
        click.echo(page.encode(), nl=False)
        return
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write the report to {path}: {error.strerror}. Name another file.") from None
    say(f"Wrote {plain(path)}")
