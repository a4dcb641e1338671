"""The commands that are about a project, and not about one run."""

import os
import shlex
import sys
from pathlib import Path

import click

from foundry.cli import options
from foundry.cli.output import EXIT_CODES, say, say_json
from foundry.cli.running import drive

_CATALOGS = ("agents", "pipelines", "gates", "models")


@click.command(epilog=options.example("foundry demo"))
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path | None) -> None:
    """See a whole run on a sample repository, with a scripted agent.

    The repository is made in FOLDER, or else in a new temporary folder.
    """
    import tempfile

    from foundry.testing.demo import create_demo
    from foundry.views.demo import introduction, what_next
    from foundry.views.outcome import banner

    folder = (folder or Path(tempfile.mkdtemp(prefix="foundry-demo-")) / "sample").resolve()
    request = create_demo(folder)
    say(introduction(str(folder)))
    os.environ.pop("FOUNDRY_SCRIPT", None)
    foundry = options.engine(str(folder))
    summary = drive(foundry, foundry.prepare(request, harness="scripted", interactive=False))
    say(f"\n{banner(summary, next_commands=False)}\n\n{what_next(shlex.quote(str(folder)))}")
    sys.exit(EXIT_CODES[summary.status])


@click.command(epilog=options.example("foundry init", "foundry init --copy builder"))
@click.option("--copy", metavar="NAME", help="Write an editable copy of a builtin agent or pipeline.")
def init(copy: str | None) -> None:
    """Write .foundry/config.toml from what the project shows."""
    from foundry.config.scaffold import copy_builtin, write_config
    from foundry.views.text import plain

    checkout = options.engine().repository.checkout
    written = copy_builtin(checkout, copy) if copy else write_config(checkout)
    if written:
        say(f"Wrote {plain(os.path.relpath(written))}")
    else:
        say(".foundry/config.toml exists, and was left as it is.")


@click.command(epilog=options.example("foundry catalog pipelines"))
@click.argument("kind", required=False, type=click.Choice(_CATALOGS))
@options.as_json
def catalog(kind: str | None, as_json: bool) -> None:
    """List the agents, pipelines, gates and models that runs can use."""
    from foundry.api.catalog import list_catalog
    from foundry.views.listing import table

    lists = list_catalog(Path(), [kind] if kind else _CATALOGS)
    if as_json:
        say_json(lists[kind] if kind else lists)
        return
    tables = (
        table(
            (title.upper(), "SOURCE", "DESCRIPTION"),
            [(i.name, i.source, i.description) for i in items],
            whole=(title.upper(),),
        )
        for title, items in lists.items()
    )
    say("\n\n".join(tables))
