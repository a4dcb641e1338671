"""The commands `export` and `import`, which move a run between clones by hand."""

import os
import sys
from pathlib import Path

import click

from foundry.cli import options
from foundry.cli.output import say, say_json
from foundry.errors import UsageError

_FILE = click.Path(dir_okay=False, allow_dash=True)


@click.command(epilog=options.example("foundry export last run.jsonl"))
@options.run_argument()
@click.argument("file", type=_FILE)
def export(run: str, file: str) -> None:
    """Write a run with its commits to FILE, for another clone.

    It holds the agents' transcripts. With -, it is printed.
    """
    from foundry.views.text import plain

    foundry = options.engine()
    run = foundry.find(run)
    content = foundry.export_run(run)
    if file == "-":
        click.echo(content, nl=False)
        return
    try:
        with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            output.write(content)
    except OSError as error:
        raise UsageError(f"Cannot write to {file}: {error.strerror}. Name another file.") from None
    say(f"Wrote {run} to {plain(file)}. In the other clone: foundry import FILE")


@click.command("import", epilog=options.example("foundry import run.jsonl"))
@click.argument("file", type=_FILE)
@click.option(
    "--onto", metavar="BRANCH", help="Make BRANCH its base.  [default: the one that it started from]"
)
@options.as_json
def import_run(file: str, onto: str | None, as_json: bool) -> None:
    """Verify an exported run, and add it to this repository.

    None of its commands is ever run: it merges and goes on with this repository's pipeline of the same name.
    """
    from foundry.views.outcome import banner

    try:
        content = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise UsageError(
            f"Cannot read {file}: {error.strerror}. Name a file from `foundry export`."
        ) from None
    summary, is_new = options.engine().import_run(content, name="stdin" if file == "-" else file, onto=onto)
    news = f"Imported {summary.id}." if is_new else f"{summary.id} is here already, so nothing changed."
    say(f"{news}\n\n{banner(summary)}", err=as_json)
    if as_json:
        say_json(summary)
