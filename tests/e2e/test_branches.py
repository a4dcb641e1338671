"""The name of a run's branch, and a run that starts from the branch of another."""

import json
from pathlib import Path

import pytest

from foundry.testing import Turn, envelope, write
from tests.support.stopping import BUILD, Hold, running
from tests.support.tasks import add, adds, enqueue, make_library, settle

ONLY_FEATURES = '#!/bin/sh\ncase "$(git branch --show-current)" in feat/*) ;; *) exit 1 ;; esac\n'


def branches(project):
    return set(project.repo.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split())


def files(project, ref="main"):
    return set(project.repo.git("ls-tree", "-r", "--name-only", ref).split())


def writes(name):
    return Turn(write(f"{name}.txt", "a\n"), envelope(), when=rf"Add {name}\b", repeat=True)


@pytest.fixture
def building(project):
    project.pipeline(BUILD)
    project.script(*map(writes, ("one", "two", "three")))
    return project


def test_a_template_satisfies_a_hook_that_allows_only_some_branches(building):
    building.repo.write({".git/hooks/pre-commit": ONLY_FEATURES})
    building.configure('branch = "feat/{{ slug }}-{{ run_id }}"')

    run = building.run(request="Add one, please!")

    assert (run["branch"], run["warnings"]) == (f"feat/add-one-please-{run['id']}", [])
    building.foundry("merge", "last", exits=0)
    assert "one.txt" in files(building) and branches(building) == {"main"}


def test_a_template_without_the_id_gives_every_run_a_branch_of_its_own(building):
    building.configure('branch = "feat/{{ slug }}"')
    building.repo.git("branch", "feat/add-one")
    start = building.repo.git("rev-parse", "main")

    queued = building.foundry("queue", "-p", "test", *("-m", "Add one") * 2, "-m", "Add two").stdout.split()
    settle(building, queued, "accepted", "accepted", "accepted")
    building.json("fork", queued[0], "--from", "build")
    building.run("--best-of", 2, request="Add one")

    runs = building.json("list")
    assert len(runs) == 6
    for run in runs:
        assert run["branch"] == f"feat/{run['request'].lower().replace(' ', '-')}-{run['id'][4:]}"
    assert branches(building) == {"main", "feat/add-one", *(run["branch"] for run in runs)}
    building.foundry("discard", queued[1], exits=0)
    building.repo.git("merge", "-q", building.history.summary(queued[2]).branch)
    assert [each["run"] for each in building.json("clean")["removed"]] == [queued[2]]
    assert len(branches(building)) == 6 and building.repo.git("rev-parse", "feat/add-one") == start


@pytest.mark.parametrize(
    ("template", "told"),
    [
        ("feat/{{ slog }}", "Did you mean 'slug'?"),
        ("my feat/{{ run_id }}", "no name for a branch"),
        ("main/{{ run_id }}", "beside your branch `main`"),
    ],
)
def test_a_branch_that_cannot_be_made_is_refused_before_anything_starts(building, template, told):
    building.configure(f"branch = {json.dumps(template)}")

    assert told in building.foundry("run", "Add one", "-p", "test", exits=2).stderr
    assert not (building.repo.path / ".git/foundry").exists()


def test_no_task_is_queued_if_the_branch_of_a_later_one_cannot_be_made(building):
    building.configure('branch = "{{ slug }}/{{ run_id }}"')

    refused = building.foundry("queue", "-p", "test", "-m", "Add one", "-m", "Main", exits=2)

    assert "beside your branch `main`" in refused.stderr and building.history.count() == 0


def test_clean_takes_no_branch_of_a_run_for_one_of_the_user_s(building):
    building.configure('branch = "feat/{{ slug }}"')
    run = building.run("--base", building.repo.git("rev-parse", "HEAD"), request="Add one")
    assert building.json("clean")["removed"] == []

    for file in building.repo.path.glob(".git/foundry/log.sqlite*"):
        file.unlink()
    building.history.repository.store.root.joinpath("runs").rename(building.outside / "runs")
    assert "its commits are not merged" in building.json("clean")["kept"][0]["reason"]

    building.repo.git("merge", "-q", run["branch"])
    building.json("clean")
    assert branches(building) == {"main"} and not Path(run["worktree"]).exists()


@pytest.mark.parametrize("settings", ["", 'branch = "feat/{{ slug }}"'])
def test_a_run_from_another_s_branch_lands_on_their_common_base(building, settings):
    building.configure(settings)
    first = building.run(request="Add one")
    second = building.run("--base", first["branch"], request="Add two")
    assert (second["target"], second["after"]) == ("main", first["id"])

    building.foundry("merge", first["id"], exits=0)
    third = building.run("--base", first["branch"], request="Add three")
    building.foundry("merge", second["id"], third["id"], exits=0)

    assert files(building) == {"README.md", "one.txt", "two.txt", "three.txt"}
    assert branches(building) == {"main"}


def test_a_run_from_another_s_branch_never_lands_work_that_was_not_accepted(building):
    building.configure('merge = "auto"')
    building.pipeline(BUILD, 'name = "save"\ncommit = "build"', running("false"), name="red")
    first = building.run(request="Add one", pipeline="red", status="rejected")
    before = building.repo.git("rev-parse", "main", first["branch"])

    second = building.run("--base", first["branch"], request="Add two")

    assert not second["merged"] and {"one.txt", "two.txt"} <= files(building, second["branch"])
    assert f"builds on {first['id']}" in building.foundry("merge", second["id"], exits=1).stderr
    assert building.repo.git("rev-parse", "main", first["branch"]) == before


@pytest.mark.slow
def test_a_queued_run_starts_though_the_branch_that_it_names_has_been_merged(project):
    make_library(project)
    hold = Hold(project)
    project.script(adds("one"), adds("two"))
    first = add(project, "one")
    project.pipeline(running(hold.command))
    (waiting,) = project.foundry("queue", "-j", 1, "-p", "test", "-m", "Wait", exits=0).stdout.split()
    (second,) = enqueue(project, "two", options=("--base", first["branch"]))
    project.foundry("merge", first["id"], exits=0)

    hold.release()
    settle(project, [waiting, second], "accepted", "accepted")
    project.foundry("merge", second, exits=0)

    assert {"one.py", "two.py"} <= files(project)
