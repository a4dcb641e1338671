"""The commands that act on a run from outside."""

import click

from foundry.cli import options
from foundry.cli.output import say
from foundry.cli.running import drive
from foundry.errors import FoundryError, UsageError


@click.command(
    epilog=options.example(
        "foundry answer last --approve", 'foundry answer last --reject "Keep the old flag"'
    )
)
@options.run_argument()
@click.argument("text", default="")
@click.option("--approve", is_flag=True, help="Say yes. To an agent's question, TEXT is the answer.")
@click.option("--reject", is_flag=True, help="Say no. TEXT says why.")
@click.option("--question", metavar="ID", help="Answer only this question, and not one that came after it.")
def answer(run: str, text: str, approve: bool, reject: bool, question: str | None) -> None:
    """Answer what a run is waiting for."""
    from foundry.api.history import History
    from foundry.views.text import headline

    if approve == reject:
        raise UsageError("Give either --approve or --reject.")
    try:
        answered = History().answer(run, approve=approve, text=text, question=question)
    finally:
        # Afterwards, since a sweep can take long enough for the run to reach another question.
        options.engine().sweep()
    say(f"{'Approved' if approve else 'Rejected'}: {headline(answered.text)}")


@click.command(epilog=options.example("foundry kill last", "foundry kill --all"))
@options.run_argument(required=False)
@click.option("--all", "everything", is_flag=True, help="Every live run of this repository.")
def kill(run: str | None, everything: bool) -> None:
    """Stop a run and every process that it started."""
    if (run is None) != everything:
        raise UsageError("Give either a run or --all.")
    foundry = options.engine()
    runs = foundry.kill_all() if run is None else [foundry.kill(run)]
    for summary in runs:
        state = "is killed" if summary.status == "killed" else f"has ended as {summary.status}"
        say(f"{summary.id} {state}.")
    if not runs:
        say("No live runs.")


@click.command(epilog=options.example("foundry merge last"))
@options.run_argument()
def merge(run: str) -> None:
    """Land an accepted or unproven run on its base.

    If either has moved since, the two are combined first, and the pipeline's commands check the result.
    """
    from foundry.views.merging import MergeTimeline
    from foundry.views.outcome import merge_refusal

    foundry = options.engine()
    job = foundry.prepare_merge(run)
    try:
        summary = drive(foundry, job, timeline=MergeTimeline())
    except UsageError as refusal:
        raise FoundryError(str(refusal)) from refusal
    if not summary.merged:
        raise FoundryError(
            f"{summary.id} was not merged, and nothing changed: {merge_refusal(summary) or 'see above'}"
        )


@click.command(epilog=options.example("foundry discard last"))
@options.run_argument()
def discard(run: str) -> None:
    """Remove a run's worktree and branch, keeping a way back."""
    from foundry.views.merging import discard_warnings

    foundry = options.engine()
    summary = foundry.prepare_discard(run).run()
    if not summary.worktree_removed:
        raise FoundryError(f"{summary.id} could not be discarded. {summary.warnings[-1]}")
    warnings = discard_warnings(foundry.events(summary.id))
    say("\n".join([f"Discarded {summary.id}.", *warnings]))
    if summary.saved_as:
        say(f"To get its work back: git branch {summary.branch} {summary.saved_as}")
    elif not (summary.merged or warnings):
        say("It had no changes to keep.")
