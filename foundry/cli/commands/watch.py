"""The commands `watch`, `answer` and `kill`, which attend to a live run from outside."""

import click

from foundry.cli import options
from foundry.cli.commands.run import conclude
from foundry.cli.output import can_draw, say, say_json
from foundry.errors import UsageError


@click.command(epilog=options.example("foundry watch last", "foundry watch"))
@options.run_argument(required=False)
@options.as_json
def watch(run: str | None, as_json: bool) -> None:
    """Follow a run to its end, or see all live runs.

    Ctrl-C leaves them going.
    """
    from foundry.api.history import History
    from foundry.cli.follow import follow
    from foundry.cli.watch_all import watch_all

    if run is None and as_json:
        raise UsageError("--json needs a run. For all live runs, use `foundry list --live --json`.")
    history = History()
    if run is None:
        watch_all(history)
        return
    run, draw = history.find(run), can_draw(err=as_json)
    try:
        summary = follow(history, run, err=as_json, draw=draw)
    except KeyboardInterrupt:
        say(
            f"\nStopped watching. The run keeps going.\n  foundry watch {run}\n  foundry kill {run}", err=True
        )
        raise
    conclude(summary, as_json, drawn=draw)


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
@click.option("--all", "everything", is_flag=True, help="Stop every live run of this repository.")
@options.as_json
def kill(run: str | None, everything: bool, as_json: bool) -> None:
    """Stop a run and every process that it started."""
    if (run is None) != everything:
        raise UsageError("Give either a run or --all.")
    foundry = options.engine()
    runs = foundry.kill_all() if run is None else [foundry.kill(run)]
    for summary in runs:
        state = "is killed" if summary.status == "killed" else f"has ended as {summary.status}"
        say(f"{summary.id} {state}." + (f" Next: {summary.next}" if summary.next else ""), err=as_json)
    if not runs:
        say("No live runs.", err=as_json)
    if as_json:
        say_json(runs if everything else runs[0])
