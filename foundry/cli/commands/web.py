"""The command `web`, which serves the board to a browser."""

import click

from foundry.cli import options
from foundry.cli.output import say


@click.command(epilog=options.example("foundry web", "foundry web --port 8400 --no-open"))
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Listen on this port of 127.0.0.1.")
@click.option("--no-open", is_flag=True, help="Only print the address.")
def web(port: int | None, no_open: bool) -> None:
    """Open the board, to review and merge runs in a browser."""
    from foundry.web.server import serve

    def announce(address: str) -> None:
        say(address)
        say(
            "Whoever has this address can start and merge runs. Ctrl-C stops the board, and no run.", err=True
        )

    serve(options.engine(), port, announce, opens=not no_open)
