"""The commands `run`, `resume` and `fork`, which drive a run and exit with its code."""

import sys
from typing import TYPE_CHECKING, NoReturn, TypedDict, Unpack

import click

from foundry.cli import completion, options
from foundry.cli.output import EXIT_CODES, can_draw, emit, say, say_json
from foundry.config import DEFAULT_PIPELINE

if TYPE_CHECKING:
    from foundry.api.engine import Foundry
    from foundry.api.job import Job
    from foundry.projections.documents import RunSummary
    from foundry.views.timeline import Timeline


class _Limits(TypedDict):
    """The options of `options.launching` that go to the API as they are."""

    budget_tokens: int | None
    budget_usd: float | None
    interactive: bool


class _Choices(_Limits):
    """The same, for the commands that also choose the agents."""

    harness: str | None
    model: str | None


@click.command(
    epilog=options.example('foundry run "Add a --verbose flag"', "foundry run -f task.md -p full-sdlc")
)
@click.argument("request", required=False)
@click.option("-f", "--file", metavar="FILE", help="Read the request from FILE, or from stdin with -.")
@click.option(
    "-p",
    "--pipeline",
    metavar="NAME",
    default=DEFAULT_PIPELINE,
    show_default=True,
    shell_complete=completion.pipelines,
    help="The pipeline.",
)
@click.option("--base", metavar="REF", help="Start from REF.  [default: the branch that is checked out]")
@options.harness
@options.model
@click.option("--dry-run", is_flag=True, help="Print the phases and prompts, and start nothing.")
@options.launching
def run(
    request: str | None,
    file: str | None,
    pipeline: str,
    base: str | None,
    dry_run: bool,
    detach: bool,
    as_json: bool,
    **choices: Unpack[_Choices],
) -> None:
    """Run a pipeline on a request, in a worktree of its own."""
    from foundry.config.request import read_request

    foundry = options.engine()
    job = foundry.prepare(read_request(request, file), pipeline=pipeline, base=base, **choices)
    if dry_run:
        from foundry.views.preview import preview, show_preview

        emit(preview(job.spec), show_preview, as_json)
        return
    _run_and_exit(foundry, job, detach, as_json)


@click.command(epilog=options.example("foundry resume last --budget-usd 20"))
@options.run_argument()
@options.launching
def resume(run: str, detach: bool, as_json: bool, **limits: Unpack[_Limits]) -> None:
    """Continue a failed or killed run, repeating no finished phase."""
    foundry = options.engine()
    job = foundry.prepare_resume(run, **limits)
    _warn_of_drift(foundry, job)
    _run_and_exit(foundry, job, detach, as_json)


@click.command(epilog=options.example('foundry fork last --from build --note "Keep the old flag working"'))
@options.run_argument()
@click.option(
    "--from",
    "phase",
    metavar="PHASE",
    required=True,
    shell_complete=completion.phases,
    help="Start where this phase started.",
)
@click.option("--note", metavar="TEXT", default="", help="Tell this to the first agent that runs.")
@options.harness
@options.model
@options.launching
def fork(run: str, phase: str, note: str, detach: bool, as_json: bool, **choices: Unpack[_Choices]) -> None:
    """Try again from one phase, reusing the results before it."""
    foundry = options.engine()
    job = foundry.prepare_fork(run, phase, note=note, **choices)
    _warn_of_drift(foundry, job)
    _run_and_exit(foundry, job, detach, as_json)


def _warn_of_drift(foundry: "Foundry", job: "Job") -> None:
    from foundry.config.drift import describe_drift
    from foundry.views.text import plain

    if drift := describe_drift(job.spec.plan, foundry.repository.checkout, foundry.gate_names):
        say(f"{click.style('Warning:', fg='yellow', bold=True)} {plain(drift)}\n", err=True)


def _run_and_exit(foundry: "Foundry", job: "Job", detach: bool, as_json: bool) -> NoReturn:
    if detach:
        job.detach()
        if as_json:
            say_json(foundry.summary(job.id))
        else:
            say(job.id)
        sys.exit(0)
    draw = can_draw(err=as_json)
    conclude(drive(foundry, job, err=as_json, draw=draw), as_json, drawn=draw)


def drive(
    foundry: "Foundry",
    job: "Job",
    *,
    err: bool = False,
    draw: bool = False,
    timeline: "Timeline | None" = None,
) -> "RunSummary":
    """Runs the job in the foreground, showing its progress."""
    from foundry.api.signals import killed_by_signals
    from foundry.cli.follow import follow

    with killed_by_signals(job.kill):
        job.start()
        try:
            follow(foundry, job.id, err=err, job=job, draw=draw, timeline=timeline)
        except BaseException:
            job.kill("stopped because its progress could not be shown")
            raise
        finally:
            summary = job.wait()
    return summary


def conclude(summary: "RunSummary", as_json: bool, *, drawn: bool) -> NoReturn:
    from foundry.views.outcome import banner

    say(f"\n{banner(summary, evidence=drawn)}", err=as_json)
    if as_json:
        say_json(summary)
    sys.exit(EXIT_CODES[summary.status])
