"""A run is its events. This holds every run of every end-to-end test to that."""

import contextlib
import json

from click.testing import CliRunner

from foundry import Foundry
from foundry.cli import main


def assert_runs_replay(checkout, scratch):
    # An export cannot know that its owner is gone, so crashed runs are closed first.
    engine = Foundry(checkout, env={})
    engine.sweep()
    with contextlib.chdir(checkout):
        for run in engine.runs(None):
            export = scratch / f"{run.id}.jsonl"
            export.write_text(foundry("dump", "events", run.id), "utf-8")
            assert json.loads(foundry("replay", export, "--json")) == json.loads(
                foundry("show", run.id, "--json")
            )
            foundry("replay", export, "--verify")


def foundry(*arguments):
    """The command, in this process, since it runs four times for each run of the suite."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
