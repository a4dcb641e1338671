"""What git alone would lose with a worktree."""

import errno
import os
import shutil
from contextlib import suppress
from itertools import count

import pytest

from foundry.workspace.git import Git
from tests.support.repos import GitRepo
from tests.support.worktrees import Bench

ADD_SUBMODULE = ("-c", "protocol.file.allow=always", "submodule", "add", "-q")


@pytest.fixture
def with_library(repo, tmp_path):
    """`lib` is pinned to a commit that is on no branch, and has a submodule of its own."""
    library = GitRepo.create(tmp_path / "library", {"code": "1", ".gitignore": "*.local\n"})
    library.git(*ADD_SUBMODULE, str(GitRepo.create(tmp_path / "inner", {"deep": "1"}).path), "inner")
    library.git("commit", "-qm", "Add inner")
    repo.git(*ADD_SUBMODULE, str(library.path), "lib")
    repo.git("-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    GitRepo(repo.path / "lib").git("switch", "--detach")
    GitRepo(repo.path / "lib").commit({"pinned": ""})
    repo.git("commit", "-qam", "Add the library")
    return repo


def removed(bench, save=True):
    bench.worktree.remove(save)
    assert not bench.path.parent.exists()
    return GitRepo(bench.worktree.kept)


def test_untouched_submodules_and_copies_are_not_kept(with_library):
    with_library.write({".env": "KEY", "data/a": "1"})
    assert not removed(Bench(with_library, copy=(".env", "data/"))).path.exists()


@pytest.mark.parametrize("where", ["lib", "lib/inner"])
@pytest.mark.parametrize(
    ("script", "show"),
    [
        ("git add new; git commit -qm mine", "HEAD:new"),
        ("git add new; git commit -qm mine; git checkout -q HEAD~", "HEAD@{1}:new"),
        ("git add new; git stash -q", "stash:new"),
        ("git add new; rm new", ":new"),
    ],
)
def test_a_submodule_with_work_of_its_own_is_kept_as_a_repository(with_library, where, script, show):
    bench = Bench(with_library)
    bench.sh(f"cd {where}; echo mine > new; {script}")
    assert GitRepo(removed(bench).path / where).git("show", show) == "mine"


def test_files_inside_a_submodule_are_kept(with_library):
    bench = Bench(with_library)
    mine = {"lib/code": "2", "lib/new": "3", "lib/a.local": "4", "lib/inner/deep": "5"}
    bench.write(mine)
    kept = removed(bench).path
    assert {
        str(path.relative_to(kept)): path.read_text() for path in kept.rglob("*") if path.is_file()
    } == mine


@pytest.mark.parametrize("then", ["remove", "create"])
def test_a_submodules_commit_outlasts_a_deleted_worktree(with_library, then):
    bench = Bench(with_library)
    commit = GitRepo(bench.path / "lib").commit({"code": "2"})
    shutil.rmtree(bench.path)
    bench.worktree.remove(save=True) if then == "remove" else bench.worktree.create(bench.start)
    assert GitRepo(bench.worktree.kept / "lib").git("rev-parse", "HEAD") == commit


@pytest.mark.parametrize("where", ["nested", "ignored/nested"])
def test_a_nested_repository_is_kept_whole(repo, where):
    repo.commit({".gitignore": "ignored/\n"})
    bench = Bench(repo)
    GitRepo.create(bench.path / where, {"a": "1"}).write({"b": "2"})
    assert GitRepo(removed(bench).path / where).git("status", "--porcelain") == "?? b"


def test_content_that_is_only_in_the_index_is_kept(repo):
    bench = Bench(repo)
    bench.sh(
        "for f in README.md gone same; do echo staged > $f; done; git add .; rm gone; echo x > README.md"
    )
    bench.sh("touch intended; git add -N intended")
    staged = removed(bench).path / "staged~"
    assert {path.name: path.read_text() for path in staged.iterdir()} == dict.fromkeys(
        ("README.md", "gone"), "staged\n"
    )


def test_work_that_came_after_the_merge_is_not_lost(repo):
    edited, committed = Bench(repo), Bench(repo, "run_2")
    edited.write({"README.md": "late", "new": "later"})
    commit = committed.commit({"new": ""})
    assert committed.worktree.remove(save=False) == commit
    kept = removed(edited, save=False)
    assert (kept.read("README.md"), kept.read("new")) == ("late", "later")


class Crash(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("file_systems", [1, 2])
def test_a_removal_that_is_cut_anywhere_is_finished_by_the_next(repo, monkeypatch, file_systems):
    repo.commit({".gitignore": "*.local\nenv/\n"})
    rename = os.rename

    def across(source, target):
        if "/kept/" in str(target) and "/kept/" not in str(source):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    if file_systems == 2:
        monkeypatch.setattr(os, "rename", across)
    for cut in count():
        bench = Bench(repo, f"run_{cut}")
        bench.write({"a.local": "1", "new": "2", "env/pyvenv.cfg": "", "env/a": "", "nested/a": "3"})
        bench.sh("mkdir nested/.git; echo 4 > nested/.git/x; echo 5 > s; git add s; rm s")
        calls = count()

        def cutting(call, cut=cut, calls=calls):
            def counted(*arguments, **keywords):
                if next(calls) == cut:
                    raise Crash
                return call(*arguments, **keywords)

            return counted

        with monkeypatch.context() as patch, suppress(Crash):
            for owner, name in (
                (Git, "_spawn"),
                (os, "rename"),
                (os, "replace"),
                (os, "unlink"),
                (os, "rmdir"),
            ):
                patch.setattr(owner, name, cutting(getattr(owner, name)))
            bench.worktree.remove(save=True)
            break
        saved, kept = bench.worktree.remove(save=True), bench.worktree.kept
        assert repo.git("show", f"{saved}:new", f"{saved}:nested/a") == "23"
        found = {path for path in kept.rglob("*") if path.is_file() and "again~" not in path.parts}
        expected = {"a.local": "1", "nested/a": "3", "nested/.git/x": "4\n", "staged~/s": "5\n"}
        assert {str(path.relative_to(kept)): path.read_text() for path in found} == expected
        assert not bench.path.parent.exists()
    assert cut > 20
