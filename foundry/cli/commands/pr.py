"""The command `pr`, which takes runs to pull requests and keeps those in step."""

import sys
from typing import TYPE_CHECKING

import click

from foundry.cli import completion, options
from foundry.cli.commands.run import drive
from foundry.cli.output import say, say_json
from foundry.errors import FoundryError, UsageError, describe
from foundry.text import counted

if TYPE_CHECKING:
    from foundry.api.engine import Foundry
    from foundry.projections.documents import RunSummary


@click.command(
    epilog=options.example("foundry pr last", "foundry pr last --sync", "foundry pr --all --follow")
)
@click.argument("runs", metavar="[RUN]...", nargs=-1, shell_complete=completion.runs)
@click.option("--sync", is_flag=True, help="Have the builder repair red checks, reviews and conflicts, once.")
@click.option("--follow", is_flag=True, help="Keep doing that until it is merged or closed.")
@click.option("--all", "everything", is_flag=True, help="Sync or follow every open pull request.")
@options.budgets
@options.no_input
@options.as_json
def pr(
    runs: tuple[str, ...],
    sync: bool,
    follow: bool,
    everything: bool,
    budget_tokens: int | None,
    budget_usd: float | None,
    interactive: bool,
    as_json: bool,
) -> None:
    """Open or update a run's pull request, or keep it in step."""
    from foundry.views.pull_requests import is_well, show_pull_requests
    from foundry.views.text import plain

    if everything == bool(runs):
        raise UsageError("Give either runs or --all.")
    if not (sync or follow) and (everything or budget_tokens or budget_usd):
        raise UsageError("--all and the budgets are for --sync and --follow. Add one of those.")
    foundry = options.engine()
    chosen = foundry.published() if everything else [foundry.find(run) for run in runs]
    if follow and chosen:
        followed = counted(len(set(chosen)), "pull request")
        say(f"Following {followed} until merged or closed. Ctrl-C stops.", err=True)
    if sync or follow:
        results = foundry.sync(
            *chosen,
            follow=follow,
            budget_tokens=budget_tokens,
            budget_usd=budget_usd,
            interactive=interactive,
            drive=lambda job: drive(foundry, job, err=True),
            tell=lambda run, news: say(plain(f"{run}: {news}"), err=True),
        )
    else:
        results = [_publish(foundry, run) if chosen[1:] else foundry.publish(run) for run in chosen]
    if as_json:
        say_json(results[0] if len(runs) == 1 else results)
    say(show_pull_requests(results), err=as_json)
    sys.exit(0 if all(map(is_well, results)) else 1)


def _publish(foundry: "Foundry", run: str) -> "RunSummary":
    """Among several, one that cannot be published must not stop the rest."""
    from msgspec.structs import replace

    try:
        return foundry.publish(run)
    except FoundryError as error:
        return replace(foundry.summary(run), publish_detail=describe(error))
