"""Git folders that are not where, or as, they usually are."""

import shutil
import subprocess

import pytest

from foundry.workspace.merge import CannotMerge
from foundry.workspace.repository import Repository
from tests.support.cycles import commit, merge, turn
from tests.support.driving import Project
from tests.support.layouts import LAYOUTS, Layout, shell
from tests.support.repos import GitRepo
from tests.support.tasks import UNITTEST, adds, enqueue, settle, source
from tests.support.worktrees import Bench


def committed(repo):
    bench = Bench(repo)
    turn(bench, "echo run >NEWS")
    commit(bench)
    return bench


def test_a_checkout_that_only_core_worktree_names_is_found_and_merged_into(repo, tmp_path):
    (files := tmp_path.resolve() / "files").mkdir()
    shell(repo.path, f"mv README.md {files}; git config core.worktree {files}")
    bench = committed(repo)
    assert Repository.discover(bench.path) == Repository.discover(repo.path)
    merge(bench, repo)
    assert (files / "NEWS").read_text() == "run\n" and repo.git("status", "--porcelain") == ""


def test_a_main_checkout_that_git_cannot_place_gets_the_fix(tmp_path, monkeypatch):
    repo = LAYOUTS["separate-git-dir"].set_up(tmp_path.resolve(), monkeypatch)
    repo.git("worktree", "add", "--force", "../linked", "main")
    linked = GitRepo(tmp_path.resolve() / "linked")
    bench = committed(linked)
    linked.git("switch", "--detach")
    with pytest.raises(CannotMerge, match=r"git config core\.worktree"):
        merge(bench, linked)
    shell(repo.path, 'git config core.worktree "$PWD"')
    merge(bench, linked)
    assert repo.read("NEWS") == "run\n"


def test_a_reftable_gets_a_lost_git_folder_back_and_shows_a_cherry_pick(tmp_path, monkeypatch):
    repo = LAYOUTS["reftable"].set_up(tmp_path.resolve(), monkeypatch)
    bench = committed(repo)
    shutil.rmtree(repo.path / ".git/worktrees")
    assert bench.worktree.create().head == repo.git("rev-parse", bench.place.branch)
    turn(bench, ":")
    subprocess.run(["git", "cherry-pick", "HEAD"], cwd=repo.path, capture_output=True)
    with pytest.raises(CannotMerge, match="cherry-pick is under way"):
        merge(bench, repo)


def test_modes_that_a_person_commits_stay_where_git_believes_none_on_disk(tmp_path, monkeypatch):
    repo = Layout("git config core.fileMode false").set_up(tmp_path.resolve(), monkeypatch)
    bench = committed(repo)
    shell(bench.path, "touch new; git add --chmod=+x new old.py; git commit -qm Modes")
    assert not bench.worktree.has_uncommitted(bench.worktree.snapshot())


def test_a_tool_cannot_delete_the_users_state_from_a_throwaway_folder(tmp_path, monkeypatch):
    repo = LAYOUTS["hook-with-state"].set_up(tmp_path.resolve(), monkeypatch)
    turn(Bench(repo), 'rm "$(git rev-parse --git-dir)/tool/stamp"')
    assert repo.read(".git/tool/stamp") == "Stamped\n"


def test_a_queued_run_finds_a_checkout_that_relative_variables_name(tmp_path, monkeypatch):
    repo = LAYOUTS["GIT_DIR"].set_up(tmp_path.resolve(), monkeypatch)
    with Project(repo, tmp_path.resolve() / "outside") as project:
        project.env |= {"GIT_DIR": "../store", "GIT_WORK_TREE": "."}
        project.configure(f'[commands]\ntest = "{UNITTEST}"\n')
        project.script(adds("cart"))
        settle(project, enqueue(project, "cart"), "accepted")
        project.foundry("merge", "last", exits=0)
    assert repo.read("cart.py") == source("cart")
