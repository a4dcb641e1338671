"""Arguments and options that several commands share."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import click

from foundry.cli import completion
from foundry.config import DEFAULT_PIPELINE

if TYPE_CHECKING:
    from foundry.api.engine import Foundry

F = TypeVar("F", bound=Callable[..., Any])

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
harness = click.option("--harness", metavar="NAME", help="Use this agent program in every phase.")
model = click.option("--model", metavar="NAME", help="Use this model in every phase.")
attach = click.option(
    "--attach", metavar="FILE", multiple=True, help="Show the agents this image or document. Repeatable."
)
no_input = click.option(
    "--no-input",
    "interactive",
    is_flag=True,
    callback=lambda _, __, given: not given,
    help="Answer every question with no.",
)
base = click.option(
    "--base", metavar="REF", help="Start from REF.  [default: the branch that is checked out]"
)
pipeline = click.option(
    "-p",
    "--pipeline",
    metavar="NAME",
    default=DEFAULT_PIPELINE,
    show_default=True,
    shell_complete=completion.pipelines,
    help="Run this pipeline.",
)
messages = click.option(
    "-m",
    "--message",
    "texts",
    metavar="TEXT",
    multiple=True,
    help="Add a task with this request. Repeatable.",
)
jobs = click.option(
    "-j", "--jobs", type=int, metavar="N", help="Work on N tasks at a time.  [default: `jobs`, or 2]"
)
run_argument = partial(click.argument, "run", shell_complete=completion.runs)


def number(given: str | int) -> int:
    """An option's type. `click.IntRange` would print the bounds in the help."""
    if not (str(given).isdecimal() and 0 < int(given) < 2**31):
        raise click.BadParameter(f"{given!r} is not a whole number from 1 to {2**31 - 1}.")
    return int(given)


class Group(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(click.Context(command, ctx, name, resilient_parsing=True), arguments)
        return name, command, arguments


def _refuse_repeats(ctx: click.Context, arguments: list[str]) -> None:
    """Of an option that takes one value, click would silently keep the last."""
    _, _, given = ctx.command.make_parser(ctx).parse_args(list(arguments))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            raise click.UsageError(
                f"{option.get_error_hint(ctx)} takes one value, and was given {times} times. Give it once.",
                ctx,
            )


def budgets(command: F) -> F:
    for option in (
        click.option("--budget-usd", type=float, metavar="N", help="Stop once the run has spent N dollars."),
        click.option("--budget-tokens", type=int, metavar="N", help="Stop once the run has spent N tokens."),
    ):
        command = option(command)
    return command


def launching(command: F) -> F:
    """The options of `run`, `queue`, `resume` and `fork`."""
    for option in (
        as_json,
        no_input,
        click.option("--detach", is_flag=True, help="Go on in the background, and print only the id."),
        budgets,
    ):
        command = option(command)
    return command


def planning(command: F) -> F:
    """The further options of `run` and `queue`."""
    for option in (
        click.option("--dry-run", is_flag=True, help="Print the phases and prompts, and start nothing."),
        click.option("--pr", is_flag=True, help="Open a pull request for the finished work."),
        click.option(
            "--try",
            "tries",
            metavar="HARNESS[:MODEL]",
            multiple=True,
            help="Make a rival attempt with this agent. Repeatable.",
        ),
        click.option(
            "--best-of", type=int, metavar="N", help="Make N rival attempts, and rank them by their tests."
        ),
        attach,
        model,
        harness,
        base,
        pipeline,
    ):
        command = option(command)
    return command


def example(*lines: str) -> str:
    # click rewraps every paragraph that does not begin with \b.
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def engine(path: str = ".") -> "Foundry":
    from foundry.api.engine import Foundry

    return Foundry(path, embedded=False)
