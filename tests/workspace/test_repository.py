from pathlib import Path

import pytest

from foundry.config.catalog import load_catalog
from foundry.errors import UsageError
from foundry.events.spec import Base
from foundry.workspace.git import Git
from foundry.workspace.repository import Repository
from foundry.workspace.user_checkout import changed_since, fingerprint
from tests.support.repos import GitRepo
from tests.support.worktrees import Bench


def place(repo, base=None, worktrees="~/w"):
    return Repository.discover(repo.path).place("run_1", base, worktrees, "foundry/run_1")


def test_the_checkout_is_found_from_a_subfolder_and_from_a_run(tmp_path, monkeypatch):
    repo = GitRepo.create(tmp_path.resolve() / "my café", {"sub/a": ""}, branch="master")
    bench = Bench(repo)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    assert Repository.discover(bench.path / "sub") == Repository.discover(repo.path / "sub")
    assert (bench.place.checkout, bench.place.base.target) == (str(repo.path), "master")


@pytest.mark.parametrize("name", ["shop", ".dotfiles", "..."])
def test_no_part_of_a_worktree_s_default_path_starts_with_a_dot(tmp_path, home, name):
    repo = GitRepo.create(tmp_path.resolve() / ".config" / name, {"a": ""})

    worktree = Path(place(repo, worktrees=load_catalog(repo.path).worktrees).worktree)

    assert worktree.parent.parent == home / "foundry-worktrees"
    assert not any(part.startswith(".") for part in worktree.relative_to(home).parts)


def test_the_target_is_the_base_or_the_branch_that_tracks_it(repo, tmp_path):
    repo.git("clone", "-q", ".", str(tmp_path / "clone"))
    clone, commit = GitRepo(tmp_path / "clone"), repo.git("rev-parse", "HEAD")
    clone.git("branch", "--track", "a-topic", "origin/main")
    assert place(clone, "origin/main").base == Base("origin/main", commit, "main")
    assert place(clone, commit).base.target is None
    clone.git("checkout", "--detach")
    assert place(clone).base == Base(commit, commit, None)


def test_each_reason_not_to_start_names_its_fix(repo, tmp_path, home, monkeypatch):
    with pytest.raises(UsageError, match="git init"):
        Repository.discover(home)
    for ref in ("nope", "--all"):
        with pytest.raises(UsageError, match="not a branch"):
            place(repo, ref)
    with pytest.raises(UsageError, match="inside the checkout"):
        place(repo, worktrees="trees")
    monkeypatch.delenv("EMAIL", raising=False)
    (home / ".gitconfig").unlink()
    with pytest.raises(UsageError, match=r"user\.email"):
        place(repo)
    repo.git("checkout", "--orphan", "unborn")
    with pytest.raises(UsageError, match="no commit yet"):
        place(repo)
    assert not (repo.path / ".git/foundry").exists()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="Install git"):
        place(repo)


def test_uncommitted_edits_are_announced_whatever_the_settings(repo):
    repo.git("config", "status.showUntrackedFiles", "no")
    repo.write({".foundry/config.toml": ""})
    assert Repository.discover(repo.path).start_warnings() == ()
    repo.write({"café": ""})
    assert Repository.discover(repo.path).start_warnings()[0].endswith(": café")


def test_caches_that_git_does_not_ignore_are_no_change_to_the_checkout(repo):
    before = fingerprint(Git(repo.path))
    repo.write({".venv/bin/pip": "", "web/node_modules/a/index.js": "", "src/__pycache__/a.pyc": ""})

    assert Repository.discover(repo.path).start_warnings() == ()
    assert changed_since(Git(repo.path), before) == ()


def test_second_edits_and_commits_in_the_checkout_are_noticed(repo):
    repo.write({"README.md": "first", "idle": ""})
    before = fingerprint(Git(repo.path))
    assert changed_since(Git(repo.path), before) == ()
    repo.commit({"new": ""})
    repo.write({"README.md": "second"})
    (repo.path / "new").touch()
    index = (repo.path / ".git/index").read_bytes()
    assert changed_since(Git(repo.path), before) == ("README.md", "new")
    assert (repo.path / ".git/index").read_bytes() == index


def test_git_sees_the_history_whatever_a_calling_hook_has_set(repo, tmp_path, monkeypatch):
    repo.git("commit", "--allow-empty", "-m", "Second")
    git = Git(repo.path)
    head, parent = git.lines("rev-parse", "HEAD", "HEAD~")
    (tmp_path / "cut").write_text(f"{head}\n")
    for name in ("GIT_GRAFT_FILE", "GIT_SHALLOW_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "cut"))

    assert git.contains(head, parent)
