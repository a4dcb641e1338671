"""A run is its events. This holds every run of every end-to-end test to that."""

import contextlib
import json

from click.testing import CliRunner

from foundry import Foundry
from foundry.cli import main


def assert_runs_replay(checkout, scratch):
    # An export cannot know that its owner is gone, so crashed runs are closed first.
    foundry = Foundry(checkout, env={})
    foundry.sweep()
    with contextlib.chdir(checkout):
        for run in foundry.runs(None):
            export = scratch / f"{run.id}.jsonl"
            export.write_text(_foundry("dump", "events", run.id), "utf-8")
            assert json.loads(_foundry("replay", export, "--json")) == json.loads(
                _foundry("show", run.id, "--json")
            )
            _foundry("replay", export, "--verify")


def _foundry(*arguments):
    """In this process, since it runs four times for each run of the suite."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
