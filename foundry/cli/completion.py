"""What the shell offers on Tab. It only reads, and where it cannot, it offers nothing."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from foundry.errors import FoundryError

_RUNS_OFFERED = 50
# Bash puts a completion on the command line unquoted.
_SAFE = re.compile(r"[\w.+-]+")

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(names: Callable[[click.Context, str], Iterable[str]]) -> Completer:
    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
        try:
            return [
                name for name in names(context, typed) if name.startswith(typed) and _SAFE.fullmatch(name)
            ]
        except (FoundryError, OSError):
            return []

    return complete


@_completer
def runs(_: click.Context, typed: str) -> list[str]:
    from foundry.events.log import Log
    from foundry.workspace.repository import Repository

    database = Repository.discover(Path()).store.database
    if not database.exists():
        return []
    with Log(database) as log:
        return ["last", *[run for run in log.runs() if run.startswith(typed)][:_RUNS_OFFERED]]


@_completer
def phases(context: click.Context, _: str) -> list[str]:
    from foundry.api.history import History

    # While an option lacks its value, click has not yet given the arguments theirs.
    run = context.params.get("run") or next(iter(context.args), "last")
    return [phase.name for phase in History().summary(run).phases]


@_completer
def pipelines(_: click.Context, __: str) -> list[str]:
    from foundry.api.catalog import Available

    return [each.name for each in Available(Path()).pipelines()]


def runs_or_files(
    context: click.Context, parameter: click.Parameter, typed: str
) -> list[str] | list[CompletionItem]:
    return runs(context, parameter, typed) or [CompletionItem(typed, type="file")]
