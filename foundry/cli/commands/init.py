"""The commands `init`, `doctor`, `catalog` and `demo`, which are about a project and not one run."""

import os
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from foundry.cli import options
from foundry.cli.commands.run import drive
from foundry.cli.output import EXIT_CODES, can_draw, emit, say, say_json, warn

if TYPE_CHECKING:
    from foundry.api.engine import Foundry
    from foundry.events.run import RunEnding
    from foundry.system.diagnostics import Finding

_CATALOGS = ("agents", "pipelines", "gates", "harnesses", "models")
_TO_TRY = {
    "show": "the outcome, and each phase's time and cost",
    "show last build": "both attempts, with prompts and tool calls",
    "show last test": "every test run of the proof",
    "show last --diff": "the change",
    "merge last": "merge it into main",
}
_OTHERS = (
    "The demo also left an unproven run, a rejected one and two rivals. In that folder, open them all with"
)
_SCRIPTED = (
    "The agent in this demo is scripted: it calls no model, and its token counts are made up. "
    "The worktree, the tests and the commit are real. Watch the builder bend a test to fit a bug, "
    "and the proof catch it."
)


@click.command(epilog=options.example("foundry demo"))
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path | None) -> None:
    """See a whole run on a sample repository, with a scripted agent.

    The repository is made in FOLDER, or else in a new temporary folder.
    """
    import tempfile

    from foundry.testing.demo import create_demo
    from foundry.views import text
    from foundry.views.outcome import banner

    folder = (folder or Path(tempfile.mkdtemp(prefix="foundry-demo-")) / "sample").resolve()
    request = create_demo(folder)
    say("\n".join([text.bold("Foundry demo"), *text.prose(_SCRIPTED)]))
    say("\n".join([*text.indented(f"Repository: {folder}"), ""]))
    # The script fits only the builtins, so the user's own configuration is kept out.
    os.environ["XDG_CONFIG_HOME"] = str(folder / "no-configuration")
    os.environ.pop("FOUNDRY_SCRIPT", None)
    foundry = options.engine(str(folder))
    _leave_other_runs(foundry)
    summary = drive(foundry, foundry.prepare(request, harness="scripted", interactive=False), draw=can_draw())
    say(f"\n{banner(summary, next_commands=False)}\n\n{text.bold('Try next')}")
    say("\n".join(text.indented(f"cd {shlex.quote(str(folder))}")))
    for command, why in _TO_TRY.items():
        say(f"  foundry {command:{max(map(len, _TO_TRY))}}  {text.dim('# ' + why)}")
    say("\n".join(["", text.bold("Review in a browser"), *text.prose(_OTHERS), "  foundry web"]))
    sys.exit(EXIT_CODES[summary.status])


def _leave_other_runs(foundry: "Foundry") -> None:
    """Side by side, to be quick, and before the run that is shown, so that it is the `last`."""
    from foundry.api.signals import killed_by_signals
    from foundry.testing.demo_runs import OTHER_RUNS

    jobs = [
        foundry.prepare(request, pipeline="build-test", tries=tries, interactive=False)
        for request, tries in OTHER_RUNS.items()
    ]

    def end_all(ending: "RunEnding") -> None:
        for job in jobs:
            job.end(ending)

    say("Making a few other runs first, for you to review afterwards.\n")
    with killed_by_signals(end_all), ExitStack() as started:
        for job in jobs:
            started.callback(job.start().wait)
    if any(job.was_killed for job in jobs):
        say("The demo was stopped.", err=True)
        sys.exit(EXIT_CODES["killed"])


@click.command(epilog=options.example("foundry init", "foundry init --copy builder"))
@click.option("--copy", metavar="NAME", help="Write an editable copy of a builtin agent or pipeline.")
def init(copy: str | None) -> None:
    """Write .foundry/config.toml, with the commands it detects.

    It then runs the checks of `foundry doctor`. One that fails does not change the exit code.
    """
    from foundry.api.doctor import diagnose
    from foundry.api.history import History
    from foundry.config.packages import find_package
    from foundry.config.scaffold import copy_builtin, write_config
    from foundry.views.text import plain

    repository = History().repository
    checkout, package = repository.checkout, find_package(repository.checkout, repository.folder)
    written = copy_builtin(checkout / package, copy) if copy else write_config(checkout, package)
    if written:
        where = f", for the package in {plain(package)}/" if package else ""
        say(f"Wrote {plain(os.path.relpath(written))}{where}")
    else:
        say(".foundry/config.toml exists, and was left as it is.")
    say(f"\n{_shown(diagnose(Path()))}")


def _shown(findings: "list[Finding]") -> str:
    from foundry.api.doctor.harnesses import DROID_UNUSED
    from foundry.views.maintenance import show_findings

    return show_findings([finding for finding in findings if finding != DROID_UNUSED])


@click.command(epilog=options.example("foundry doctor"))
@options.as_json
def doctor(as_json: bool) -> None:
    """Check the machine and the project, and say how to fix them."""
    from foundry.api.doctor import diagnose

    findings = diagnose(Path())
    emit(findings, _shown, as_json)
    sys.exit(0 if all(finding.ok for finding in findings) else 1)


@click.command(epilog=options.example("foundry catalog pipelines"))
@click.argument("kind", required=False, type=click.Choice(_CATALOGS))
@options.as_json
def catalog(kind: str | None, as_json: bool) -> None:
    """List the agents, pipelines, gates, harnesses and models."""
    from foundry.api.catalog import Available
    from foundry.views.tables import show_catalog

    available = Available(Path())
    # A model's name means something only to a harness, so the two are shown together.
    kinds = ("harnesses", kind) if kind == "models" and not as_json else (kind,) if kind else _CATALOGS
    lists = {each: getattr(available, each)() for each in kinds}
    for warning in available.warnings:
        warn(warning)
    if as_json:
        say_json(lists[kind] if kind else lists)
    else:
        say(show_catalog(lists))
