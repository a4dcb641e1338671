"""What a release stored opens, whole, in every later one. Never edit the files beside this: add to them.

Each folder has a log, the export of each of its runs, and what `show --json` printed for them. They are
real runs of the scripted agent, with their paths made neutral.
"""

import json
import shutil
from pathlib import Path

import pytest

from foundry import History
from foundry.events.log import FORMAT_VERSION
from tests.support.replaying import foundry

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
EXPORTS = [export for folder in FORMATS for export in sorted(folder.glob("*.jsonl"))]


def assert_holds(now, then):
    """Later releases may add fields, and nothing else."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for new, old in zip(now, then, strict=True):
            assert_holds(new, old)
    else:
        assert now == then


def install(folder, repo, monkeypatch):
    store = History(repo.path).repository.store
    store.root.mkdir()
    shutil.copyfile(folder / "log.sqlite", store.database)
    monkeypatch.chdir(repo.path)


def test_every_format_has_its_files():
    assert {folder.name for folder in FORMATS} == {f"format-{n}" for n in range(1, FORMAT_VERSION + 1)}


@pytest.mark.parametrize("export", EXPORTS, ids=lambda export: export.stem)
def test_a_stored_run_opens_whole_from_the_log_and_from_its_export(export, repo, monkeypatch):
    install(export.parent, repo, monkeypatch)
    shown = json.loads((export.parent / "shown.json").read_text("utf-8"))[export.stem]
    events = [json.loads(line) | {"format": FORMAT_VERSION} for line in export.read_bytes().splitlines()]

    assert_holds(json.loads(foundry("show", export.stem, "--json")), shown)
    for source in (export.stem, export):
        assert_holds(
            [json.loads(line) for line in foundry("dump", "events", source).split("\n")[:-1]], events
        )
        assert_holds(json.loads(foundry("replay", source, "--json")), shown)
        assert shown["status"] in foundry("replay", source, "--all")
        foundry("replay", source, "--verify")


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_log_takes_new_runs(folder, project, monkeypatch):
    install(folder, project.repo, monkeypatch)
    project.pipeline('name = "idle"\nrun = "true"')

    new = project.run()

    stored = json.loads((folder / "shown.json").read_text("utf-8"))
    assert [run["id"] for run in project.json("list")] == [new["id"], *reversed(stored)]
