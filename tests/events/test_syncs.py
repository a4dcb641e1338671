"""A power cut takes neither a finish nor a merge, as seen by the syncs that SQLite really makes."""

import sys
from pathlib import Path

import pytest

from foundry.events.log import Log
from foundry.events.record import tag_of
from tests.support.stopping import running


@pytest.fixture
def synced(project):
    """Gives, for each sync so far, the commit of `main` and the events that were then on disk."""
    copies = project.outside / "synced"
    copies.mkdir()
    project.command = (sys.executable, "-P", str(Path(__file__).with_name("syncs.py")), str(copies))
    project.pipeline(running("echo work > work.txt"))

    def read(run):
        for folder in sorted(copies.iterdir(), key=lambda folder: int(folder.name)):
            with Log(folder / "log.sqlite") as log:
                yield (folder / "main").read_text().strip(), [tag_of(r.event) for r in log.read(run)]

    # The last connection to close syncs everything, which would hide a missing sync.
    with project.history.repository.store.open_log() as log:
        log.runs()
        yield lambda run: list(read(run))


def test_a_finish_is_synced_and_no_step_before_it(project, synced):
    run = project.run()["id"]

    [events] = [events for _, events in synced(run) if events]

    assert "run_finished" in events


def test_the_log_is_synced_before_a_merge_lands_and_again_after(project, synced):
    run, base = project.run()["id"], project.repo.git("rev-parse", "main")

    project.foundry("merge", run, exits=0)

    merging = [(main, "merged" in events) for main, events in synced(run) if "merge_requested" in events]
    assert merging == [(base, False), (project.repo.git("rev-parse", "main"), True)]
