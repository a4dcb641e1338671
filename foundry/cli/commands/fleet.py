"""The commands under `fleet`, which spread a batch of tasks over many machines."""

import sys
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from foundry.cli import options
from foundry.cli.output import say, say_json
from foundry.errors import UsageError
from foundry.text import counted, listed

if TYPE_CHECKING:
    from foundry.api.engine import Foundry
    from foundry.fleet.batch import Batch, Task
    from foundry.fleet.submitter import Submitter

_remote = click.option(
    "--remote",
    metavar="NAME",
    help="Send requests and results through this git remote.  [default: [fleet] remote]",
)
_batches = click.argument("batches", metavar="[BATCH]...", nargs=-1)


@click.group(
    cls=options.Group,
    epilog=options.example("foundry fleet worker", "foundry fleet run tasks/*.md --remote origin"),
)
def fleet() -> None:
    """Spread a batch of tasks over many machines.

    Temporal schedules them. Its own settings, such as TEMPORAL_ADDRESS, say where it is.
    """


@fleet.command(epilog=options.example("foundry fleet worker -j 4"))
@options.jobs
@_remote
def worker(jobs: int | None, remote: str | None) -> None:
    """Take tasks for this repository, and run them here."""
    _require_extra()
    import asyncio

    from foundry.api.queueing import check_jobs
    from foundry.fleet.temporal import connect
    from foundry.fleet.worker import FleetWorker

    foundry = options.engine()
    jobs = check_jobs(jobs) or foundry.repository.catalog().jobs
    remote, queue = _route(foundry, remote, only_one_will_do=True)

    async def serve() -> None:
        await FleetWorker(foundry.repository.checkout, remote, _tell).serve(await connect(), queue, jobs)

    asyncio.run(serve())


@fleet.command(epilog=options.example("foundry fleet run tasks/*.md --remote origin"))
@click.argument("files", metavar="[FILE]...", nargs=-1)
@options.messages
@options.pipeline
@options.base
@_remote
@click.option("--detach", is_flag=True, help="Only submit the batch, and print its id.")
@options.as_json
def run(
    files: tuple[str, ...],
    texts: tuple[str, ...],
    pipeline: str,
    base: str | None,
    remote: str | None,
    detach: bool,
    as_json: bool,
) -> None:
    """Submit a batch, and import each run as it ends.

    It exits with 0 if all are accepted. Ctrl-C leaves the batch going.
    """
    _require_extra()
    import asyncio

    from foundry.config.request import read_request
    from foundry.text import printable
    from foundry.views.text import headline

    tasks = [(printable(file), read_request(None, file)) for file in files]
    tasks += [(headline(text, 40), text) for text in (read_request(each, None) for each in texts)]
    if not tasks:
        raise UsageError("Give the tasks: name a file for each, or use -m TEXT.")
    foundry = options.engine()
    route = _route(foundry, remote, only_one_will_do=False)

    async def submit() -> "Batch":
        submitter = await _submitter(foundry)
        batch = await submitter.submit(tasks, pipeline, base, *route)
        _tell(f"Submitted {counted(len(tasks), 'task')} as {batch.id}, through the remote {batch.remote}.")
        if detach:
            await submitter.warn_if_unattended(batch)
            return batch
        try:
            return await _follow(submitter, batch, err=as_json)
        except (asyncio.CancelledError, KeyboardInterrupt):
            _tell("\nThe batch keeps going. See `foundry fleet status`, `collect` and `cancel`.")
            raise

    batch = asyncio.run(submit())
    if as_json:
        say_json(batch)
    elif detach:
        say(batch.id)
    if not detach:
        say(f"\n{_shown(foundry, batch)}", err=as_json)
        sys.exit(0 if all(task.status == "accepted" for task in batch.tasks) else 1)


@fleet.command(epilog=options.example("foundry fleet collect"))
@_batches
@options.as_json
def collect(batches: tuple[str, ...], as_json: bool) -> None:
    """Import the runs that have ended since."""
    found = _for_each(batches, lambda submitter, name: submitter.collect(name), as_json)
    sys.exit(1 if any(batch.numbers("ended") for batch in found) else 0)


@fleet.command(epilog=options.example("foundry fleet status"))
@_batches
@options.as_json
def status(batches: tuple[str, ...], as_json: bool) -> None:
    """Show each task of this clone's open batches, or of its last."""
    _for_each(batches, lambda submitter, name: submitter.look(name), as_json)


@fleet.command(epilog=options.example("foundry fleet cancel"))
@_batches
@options.as_json
def cancel(batches: tuple[str, ...], as_json: bool) -> None:
    """Stop the open batches, and import their runs as they are."""
    _for_each(batches, lambda submitter, name: submitter.cancel(name), as_json)


def _require_extra() -> None:
    if find_spec("temporalio") is None:
        raise UsageError(
            "`foundry fleet` needs Temporal's SDK, which comes with the extra `fleet`. "
            "Add it with `pipx inject foundry-pipelines temporalio`, or in a virtualenv with "
            "`pip install temporalio`."
        )


def _route(foundry: "Foundry", named: str | None, *, only_one_will_do: bool) -> tuple[str, str]:
    """The remote and the task queue. A result only replaces its request, so a worker need not name one."""
    from foundry.fleet.remote import Clone

    clone, settings = Clone(foundry.repository.checkout), foundry.repository.catalog().fleet
    remotes, remote = clone.remotes(), named or settings.remote
    if remote is None and only_one_will_do and len(remotes) == 1:
        [remote] = remotes
    if remote is None:
        raise UsageError(
            "Name the git remote that requests and results go through, with --remote NAME or `remote` under "
            "[fleet]. Results hold the agents' transcripts, so whoever can read that remote can read them."
        )
    # Only the user may give an address. A repository's configuration could send transcripts anywhere.
    if remote not in remotes and not (named and (":" in named or named.startswith("/"))):
        rename = f" If it has another name here, name it with --remote (this clone has {listed(remotes)})."
        raise UsageError(
            f"There is no remote called {remote!r}. Add it with `git remote add NAME URL`."
            + (rename if remotes else "")
        )
    return remote, settings.queue or clone.task_queue()


async def _submitter(foundry: "Foundry") -> "Submitter":
    from foundry.fleet.submitter import Submitter
    from foundry.fleet.temporal import connect

    return Submitter(foundry, await connect(), _tell)


async def _follow(submitter: "Submitter", batch: "Batch", *, err: bool) -> "Batch":
    from foundry.views.text import one_line

    told = {task.number: _row(task) for task in batch.tasks}
    async for now in submitter.follow(batch.id):
        batch = now
        for task in batch.tasks:
            if (row := _row(task)) != told[task.number]:
                told[task.number] = row
                say("  ".join(one_line(cell) for cell in row if cell), err=err)
    return batch


def _for_each(
    named: tuple[str, ...], act: Callable[["Submitter", str], Awaitable["Batch"]], as_json: bool
) -> list["Batch"]:
    _require_extra()
    import asyncio

    from foundry.fleet.batch import Batches
    from foundry.fleet.remote import Clone

    foundry = options.engine()
    names = Batches(Clone(foundry.repository.checkout)).chosen(named)

    async def each() -> list["Batch"]:
        submitter = await _submitter(foundry)
        batches = [await act(submitter, name) for name in names]
        for batch in batches:
            await submitter.warn_if_unattended(batch)
        return batches

    batches = asyncio.run(each()) if names else []
    if as_json:
        say_json(batches)
    else:
        shown = "\n\n".join(_shown(foundry, batch) for batch in batches)
        say(shown or "This clone has submitted no batch. See `foundry fleet run`.")
    return batches


def _shown(foundry: "Foundry", batch: "Batch") -> str:
    from collections import Counter

    from foundry.views import text
    from foundry.views.outcome import what_next
    from foundry.views.tables import table

    header = ("TASK", "STATUS", "RUN", "DETAIL")
    lines = [
        text.bold(batch.id),
        table(header, map(_row, batch.tasks), whole=("RUN", "STATUS"), status="STATUS"),
    ]
    # Without a run, nothing else has the whole reason.
    reasons = dict.fromkeys(
        task.detail for task in batch.tasks if task.status in ("failed", "ended") and not task.run
    )
    lines += ["", *(text.plain(reason) for reason in reasons if reason)]
    tally = Counter(task.status for task in batch.tasks)
    lines.append(", ".join(f"{number:,} {status}" for status, number in tally.items()) + ".")
    steps = [("fleet collect", "import the runs that have ended")] * (not batch.is_over)
    can_land = "accepted" in tally and not {t.run for t in batch.tasks}.isdisjoint(foundry.mergeable())
    steps += [("merge --all", "check the accepted runs here, and land them")] * can_land
    steps += [("list", "see what each run needs")] * any(
        t.run and t.status != "accepted" for t in batch.tasks
    )
    return "\n".join([*lines, *([""] if steps else []), *what_next(steps)])


def _row(task: "Task") -> tuple[str, ...]:
    detail = task.detail.partition("\n")[0]
    if task.status == "running":
        detail = f"on {task.worker}" + (f", attempt {task.attempt}" if task.attempt > 1 else "")
    return task.name, task.status, task.run or "", detail


def _tell(news: str) -> None:
    from foundry.views.text import plain

    say(plain(news), err=True)
