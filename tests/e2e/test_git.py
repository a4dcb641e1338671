"""Repositories as people have them."""

from pathlib import Path

import pytest

from foundry.testing import Turn, envelope, write
from tests.support.driving import Project
from tests.support.repos import GitRepo
from tests.support.stopping import BUILD

COMMIT = 'name = "commit"\ncommit = "{{ build.commit_message }}"'


def test_a_run_from_a_subfolder_of_an_awkward_path_lands_on_master(tmp_path):
    repo = GitRepo.create(tmp_path.resolve() / "mon café" / "dépôt 1", {"src/a.txt": "a\n"}, branch="master")
    with Project(repo, tmp_path / "outside") as project:
        project.script(Turn(write("src/é b.txt", "b\n"), envelope(summary="Add b")))

        project.foundry("run", "Add b", "-p", "prompt", cwd=repo.path / "src", exits=0)
        assert repo.git("status", "--porcelain") == ""
        run = project.json("show")
        project.foundry("merge", "last", cwd=repo.path / "src", exits=0)

    assert repo.git("rev-parse", "master") == run["commit"]
    assert repo.read("src/é b.txt") == "b\n"
    assert repo.git("status", "--porcelain") == ""
    assert repo.git("branch", "--format=%(refname:short)") == "master"
    assert not Path(run["worktree"]).exists()


@pytest.mark.parametrize(
    ("lacks", "fix"), [("repository", "git init"), ("commit", "git commit"), ("identity", "user.email")]
)
def test_a_place_where_no_run_can_start_gets_the_fix_and_is_left_alone(
    project, home, monkeypatch, lacks, fix
):
    folder = project.repo.path if lacks == "identity" else project.outside
    if lacks == "commit":
        GitRepo(folder).git("init", "-q")
    if lacks == "identity":
        (home / ".gitconfig").unlink()
        monkeypatch.delenv("EMAIL", raising=False)
    before = {*folder.rglob("*"), *home.rglob("*")}

    assert fix in project.foundry("run", "Do it", "-p", "prompt", cwd=folder, exits=2).stderr
    assert {*folder.rglob("*"), *home.rglob("*")} == before


def test_a_failing_hook_rejects_the_run_with_its_output_and_the_work_is_kept(project):
    project.repo.write({".git/hooks/pre-commit": "#!/bin/sh\necho 'no tabs, please' >&2\nexit 1\n"})
    project.pipeline(BUILD, COMMIT)
    project.script(Turn(write("a.txt", "\ta\n"), envelope(summary="Add a")))

    run = project.run(status="rejected")

    assert "no tabs, please" in project.foundry("show", exits=0).stdout
    assert Path(run["worktree"], "a.txt").read_text() == "\ta\n"
    assert project.repo.git("log", f"main..{run['branch']}") == ""


def test_a_commit_message_is_stored_literally(project):
    message = f'--amend "it\'s" $(touch {project.outside}/ran)\n\n# Why\n`id` and {{{{ 7 * 7 }}}}\n- a list'
    project.pipeline(BUILD, COMMIT)
    project.script(Turn(write("a.txt", "a\n"), envelope(summary="built", commit_message=message)))

    run = project.run()

    stored = project.repo.git("log", "--format=%B", f"main..{run['branch']}")
    assert stored == f"{message}\n\nFoundry-Run: {run['id']}"
    assert not (project.outside / "ran").exists()


def test_a_submodule_is_there_for_the_checks_and_the_run_lands(project, tmp_path):
    library = GitRepo.create(tmp_path / "library", {"lib.txt": "shared\n"})
    project.repo.git(
        "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.path), "vendor"
    )
    project.repo.git("commit", "-q", "-m", "Add the library")
    project.pipeline('name = "make"\nrun = "cp vendor/lib.txt made.txt"')

    run = project.run()
    project.foundry("merge", "last", exits=0)

    assert project.repo.read("made.txt") == project.repo.read("vendor/lib.txt") == "shared\n"
    assert project.repo.git("diff", "--name-only", run["base_commit"]) == "made.txt"
    assert not Path(run["worktree"]).exists()


def test_a_run_starts_from_its_base_without_the_edits_in_the_checkout(project):
    repo = project.repo
    repo.git("branch", "release")
    repo.commit({"README.md": "newer\n", ".foundry/pipelines/test.toml": ""})
    repo.write({"README.md": "unsaved\n"})
    project.pipeline('name = "make"\nrun = "cp README.md seen.txt"')

    run = project.run("--base", "release")
    project.foundry("merge", "last", exits=0)

    assert run["warnings"] == ["Uncommitted changes in your checkout are not part of this run: README.md"]
    assert repo.git("show", "release:seen.txt") == "# Sample"
    assert (repo.git("branch", "--show-current"), repo.read("README.md")) == ("main", "unsaved\n")


@pytest.mark.parametrize("command", ["run -f tasks/a.md --attach tasks/b.md", "queue tasks/a.md tasks/b.md"])
def test_the_files_that_a_run_is_given_are_not_called_left_out(project, command):
    project.pipeline('name = "nothing"\nrun = "true"')
    project.repo.write({"tasks/a.md": "One\n", "tasks/b.md": "Two\n", "notes.md": "Mine\n"})

    project.foundry(*command.split(), "-p", "test", exits=0)

    [warning] = project.history.summary().warnings
    assert warning.endswith("are not part of this run: notes.md")
