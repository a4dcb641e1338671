"""Arguments and options that several commands share."""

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
harness = click.option("--harness", metavar="NAME", help="Use this agent program for every phase.")
model = click.option("--model", metavar="NAME", help="Use this model for every phase.")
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
ISSUE = click.IntRange(1, 2**31 - 1)
run_argument = partial(click.argument, "run", shell_complete=completion.runs)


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
        click.option("--detach", is_flag=True, help="Run in the background, and print only the id."),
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
        click.option(
            "--base", metavar="REF", help="Start from REF.  [default: the branch that is checked out]"
        ),
        click.option(
            "-p",
            "--pipeline",
            metavar="NAME",
            default=DEFAULT_PIPELINE,
            show_default=True,
            shell_complete=completion.pipelines,
            help="The pipeline.",
        ),
    ):
        command = option(command)
    return command


def example(*lines: str) -> str:
    # click rewraps every paragraph that does not begin with \b.
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


def engine(path: str = ".") -> "Foundry":
    from foundry.api.engine import Foundry

    return Foundry(path, embedded=False)
