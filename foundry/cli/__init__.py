"""The `foundry` command. Commands are thin: they parse, call the API, and print a view.

Each imports what it needs when it runs, so that `list`, `show` and `--help` never load the engine.
"""

from typing import Any

import click

from foundry import __version__
from foundry.cli import options
from foundry.cli.commands import export, fleet, init, merge, pr, queue, replay, run, show, watch, web
from foundry.cli.output import exit_code_for, say
from foundry.errors import FoundryError, describe

_SECTIONS = {
    "Set up": (init.demo, init.init, init.doctor, init.catalog),
    "Start work": (run.run, queue.queue, run.resume, run.fork),
    "Follow it": (show.list_runs, watch.watch, web.web, watch.answer, watch.kill),
    "Review it": (show.show, show.compare, show.cost),
    "Finish it": (merge.merge, pr.pr, merge.discard, merge.clean),
    "Use other machines": (fleet.fleet, export.export, export.import_run),
    "Debug a run": (replay.replay, replay.dump),
}


class _Main(options.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (FoundryError, OSError) as error:
            from foundry.views.text import plain

            say(f"{click.style('Error:', fg='red', bold=True)} {plain(describe(error))}", err=True)
            ctx.exit(exit_code_for(error, ctx.invoked_subcommand))
        except KeyboardInterrupt:
            ctx.exit(130)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{c.name:8}", c.get_short_help_str(formatter.width - 12)) for c in commands]
                )


@click.group(
    cls=_Main,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="RUN is an id, a unique prefix of one, or `last`. For a command's options and examples, see "
    "`foundry COMMAND --help`.",
)
@click.version_option(__version__, message="foundry %(version)s")
def main() -> None:
    """Turn a request into a proven branch."""
