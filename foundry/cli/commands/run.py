"""The commands `run`, `resume` and `fork`, which drive a run and exit with its code."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, TypedDict, Unpack

import click

from foundry.cli import completion, options
from foundry.cli.commands.queue import tell_requeued
from foundry.cli.output import EXIT_CODES, can_draw, emit, say, say_json, warn
from foundry.errors import UsageError

if TYPE_CHECKING:
    from foundry.api.engine import Foundry
    from foundry.api.job import Job
    from foundry.api.planning import Choices
    from foundry.projections.documents import RunSummary
    from foundry.views.timeline import Timeline


class _Limits(TypedDict):
    """The options of `resume` and `fork` that go to the API as they are."""

    budget_tokens: int | None
    budget_usd: float | None
    interactive: bool
    harness: str | None
    model: str | None


@click.command(
    epilog=options.example(
        'foundry run "Add a --verbose flag"',
        "foundry run -f task.md -p full-sdlc",
        "foundry run --issue 42 --pr",
        'foundry run "Match this layout" --attach mockup.png --try claude --try codex',
    )
)
@click.argument("request", required=False)
@click.option("-f", "--file", metavar="FILE", help="Read the request from FILE, or from stdin with -.")
@click.option(
    "--issue",
    type=options.number,
    metavar="N",
    help="Take the request from this issue. REQUEST adds to it.",
)
@click.option(
    "--label", metavar="NAME", help="Take a stranger's issue only if a maintainer gave it this label."
)
@options.planning
@options.launching
def run(
    request: str | None,
    file: str | None,
    issue: int | None,
    label: str | None,
    dry_run: bool,
    detach: bool,
    as_json: bool,
    **choices: "Unpack[Choices]",
) -> None:
    """Run a pipeline on a request, in a worktree of its own."""
    from foundry.config.request import Task, read_request

    if label is not None and issue is None:
        raise UsageError(
            "--label goes with --issue. For every issue with a label, use `foundry queue --label`."
        )
    foundry = options.engine()
    own = "" if issue and request is None and file is None else read_request(request, file)
    [task] = foundry.issues(issue, label=label) if issue else [Task("")]
    task = task._replace(request=f"{task.request}\n\n{own}".strip(), files=(file,) if file else ())
    job = foundry.prepare(task, **choices)
    if dry_run:
        from foundry.views.preview import preview, show_preview

        emit(preview(job.spec), show_preview, as_json)
    elif job.spec.contest and not detach:
        _run_contest(foundry, job, as_json)
    else:
        _run_and_exit(foundry, job, detach, as_json)


@click.command(
    epilog=options.example(
        'foundry resume last "Keep the old flag working too"',
        "foundry resume last --budget-usd 20",
        "foundry resume --failed",
    )
)
@options.run_argument(required=False)
@click.argument("text", required=False)
@click.option("--to", metavar="PHASE", shell_complete=completion.phases, help="Give TEXT to this phase.")
@click.option("--failed", is_flag=True, help="Queue every failed run, in place of RUN.")
@options.harness
@options.model
@options.attach
@options.launching
def resume(
    run: str | None,
    text: str | None,
    to: str | None,
    failed: bool,
    attach: tuple[str, ...],
    detach: bool,
    as_json: bool,
    **limits: Unpack[_Limits],
) -> None:
    """Go on with a run that has ended, or wake a paused one.

    TEXT is a follow-up for the builder, in its own session. Without it, a run that was stopped goes on from
    where it was, and your own edits in the worktree are checked and committed.
    """
    if failed == (run is not None) or (failed and to):
        raise UsageError("Give either a run, with any follow-up, or --failed.")
    foundry = options.engine()
    if run is None:
        tell_requeued(foundry, foundry.resume_failed(attach=attach, **limits), as_json)
        return
    # An empty argument is more likely an unset variable than a wish for no follow-up.
    job = foundry.prepare_resume(run, " " if text == "" else text or "", to=to, attach=attach, **limits)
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
def fork(run: str, phase: str, note: str, detach: bool, as_json: bool, **choices: Unpack[_Limits]) -> None:
    """Start a new run from one phase of an earlier one.

    The results of the phases before it are reused.
    """
    foundry = options.engine()
    job = foundry.prepare_fork(run, phase, note=note, **choices)
    _warn_of_drift(foundry, job)
    _run_and_exit(foundry, job, detach, as_json)


def _warn_of_drift(foundry: "Foundry", job: "Job") -> None:
    from foundry.config.drift import describe_drift

    if drift := describe_drift(job.spec, foundry.repository.checkout, foundry.gate_names):
        warn(drift)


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


def _run_contest(foundry: "Foundry", job: "Job", as_json: bool) -> NoReturn:
    from foundry.cli.watch_all import follow_rivals

    winner = _in_the_foreground(job, lambda: follow_rivals(foundry, job, err=as_json))
    conclude(winner, as_json, drawn=True)


def drive(
    foundry: "Foundry",
    job: "Job",
    *,
    err: bool = False,
    draw: bool = False,
    timeline: "Timeline | None" = None,
) -> "RunSummary":
    """Runs the job in the foreground, showing its progress."""
    from foundry.cli.follow import follow

    return _in_the_foreground(
        job, lambda: follow(foundry, job.id, err=err, job=job, draw=draw, timeline=timeline)
    )


def _in_the_foreground(job: "Job", show_progress: Callable[[], object]) -> "RunSummary":
    from foundry.api.signals import killed_by_signals

    with killed_by_signals(job.end):
        job.start()
        try:
            show_progress()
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
    sys.exit(EXIT_CODES["failed" if summary.publish_detail else summary.status])
