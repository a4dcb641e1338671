"""The command `queue`, which leaves runs to start by themselves."""

import re
import sys
from typing import TYPE_CHECKING, Unpack

import click

from foundry.cli import options
from foundry.cli.output import emit, say, say_json
from foundry.errors import UsageError

if TYPE_CHECKING:
    from foundry.api.engine import Foundry
    from foundry.api.planning import Choices
    from foundry.projections.documents import Requeued

_FOR_THE_WHOLE_QUEUE = ("jobs", "total_usd", "total_tokens", "as_json")


@click.command(
    epilog=options.example(
        "foundry queue tasks/*.md --total-usd 40",
        'foundry queue --chain -m "Add the table" -m "Add its endpoint"',
        "foundry queue --label foundry --pr",
        "foundry queue",
    )
)
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option("-f", "--file", "more_files", multiple=True, hidden=True)
@options.messages
@click.option(
    "--issue", "issues", type=options.number, metavar="N...", multiple=True, help="Queue these issues."
)
@click.option("--label", metavar="NAME", help="Queue the open issues with this label that have had no run.")
@options.jobs
@click.option("--chain", is_flag=True, help="Start each from the work of the one before it.")
@click.option("--total-usd", type=float, metavar="N", help="Start no more once they have spent N dollars.")
@click.option("--total-tokens", type=int, metavar="N", help="Start no more once they have spent N tokens.")
@options.planning
@options.launching
def queue(
    files: tuple[str, ...],
    more_files: tuple[str, ...],
    texts: tuple[str, ...],
    issues: tuple[int, ...],
    label: str | None,
    jobs: int | None,
    chain: bool,
    total_usd: float | None,
    total_tokens: int | None,
    dry_run: bool,
    detach: bool,
    as_json: bool,
    **choices: "Unpack[Choices]",
) -> None:
    """Queue a run for each task, and print their ids.

    Each FILE is a task. With no task, show the queue and set it going again, as after a reboot.
    """
    from foundry.config.request import Task, read_request
    from foundry.views.queue import queued, show_queue
    from foundry.views.text import plain

    foundry = options.engine()
    # After --issue, a number is one more issue. A file of that name is written ./12.
    numbers = [each for each in files if issues and re.fullmatch(r"[1-9][0-9]{0,8}", each)]
    requests: list[str | Task] = [
        *(
            Task(read_request(None, file), files=(file,))
            for file in files + more_files
            if file not in numbers
        ),
        *(read_request(text, None) for text in texts),
    ]
    if issues or label is not None:
        requests += foundry.issues(
            *issues, *map(int, numbers), label=label, tell=lambda why: say(plain(why), err=True)
        )
    if label and not requests:
        say(f"No new issue has the label {plain(label)}.", err=True)
        if as_json:
            say_json([])
    elif not requests:
        _refuse_options_of_tasks()
        requeued = foundry.restart_queue(jobs=jobs, total_tokens=total_tokens, total_usd=total_usd)
        _tell_skipped(requeued)
        emit(foundry.runs(None, live=True)[::-1], lambda runs: show_queue(runs, requeued), as_json)
    elif dry_run:
        from foundry.views.preview import preview, show_preview

        previews = [preview(foundry.prepare(request, **choices).spec) for request in requests]
        emit(previews, lambda each: "\n\n".join(map(show_preview, each)), as_json)
    else:
        ids = foundry.queue(
            requests, jobs=jobs, chain=chain, total_tokens=total_tokens, total_usd=total_usd, **choices
        )
        say_json([foundry.summary(run) for run in ids]) if as_json else say("\n".join(ids))
        say(queued(len(ids), foundry.summary(ids[0])), err=True)


def tell_requeued(foundry: "Foundry", requeued: "Requeued", as_json: bool) -> None:
    if as_json:
        say_json([foundry.summary(run) for run in requeued.queued])
    elif requeued.queued:
        say("\n".join(requeued.queued))
    _tell_skipped(requeued)
    if not (requeued.queued or requeued.skipped):
        say("No run has failed.", err=True)
    sys.exit(1 if requeued.skipped else 0)


def _tell_skipped(requeued: "Requeued") -> None:
    from foundry.views.text import plain

    for run, why in requeued.skipped.items():
        say(f"{run} was not queued. {plain(why)}", err=True)


def _refuse_options_of_tasks() -> None:
    """Such as after a glob that matched nothing. They would otherwise seem to apply to the waiting runs."""
    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") == click.core.ParameterSource.COMMANDLINE
        if is_given and isinstance(option, click.Option) and option.name not in _FOR_THE_WHOLE_QUEUE:
            raise UsageError(
                f"{option.opts[-1]} is for new tasks, and none was given. Name a file, or use -m TEXT."
            )
