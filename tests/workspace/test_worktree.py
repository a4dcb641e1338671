import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from foundry.events.spec import Settings
from foundry.events.values import DiffStat
from foundry.workspace.git import Git
from foundry.workspace.repository import Repository
from foundry.workspace.worktree import Worktree
from tests.support.worktrees import ANYWHERE, Bench, kinds


def test_many_runs_start_at_once(repo):
    with ThreadPoolExecutor(16) as pool:
        benches = list(pool.map(lambda number: Bench(repo, f"run_{number}"), range(16)))
    assert [bench.git("status", "-sb") for bench in benches] == [f"## foundry/run_{n}" for n in range(16)]


def test_copy_brings_files_and_folders_but_not_dependencies(repo):
    repo.commit({".gitignore": "*.env\nnode_modules\n"})
    repo.write({"app/a.env": "1", "data/deep/x": "2", "node_modules/m/b.env": "3", "other": "4"})
    (repo.path / "link.env").symlink_to(repo.path / "other")
    bench = Bench(repo, copy=("*.env", "data/"))
    assert sorted(path.name for path in bench.path.glob("[a-z]*")) == ["app", "data", "link.env"]
    bench.sh("rm .gitignore; echo changed > link.env")
    assert bench.files(bench.worktree.snapshot().tree) == ["README.md"]
    assert repo.read("other") == "4"


def test_a_snapshot_sees_edits_of_the_same_size_and_counts_from_the_base(repo):
    bench = Bench(repo)
    for text in ("# Sampl1\n", "# Sampl2\n"):
        bench.write({"README.md": text})
        checkpoint = bench.worktree.snapshot()
        assert bench.worktree.read(checkpoint.tree, "README.md") == text.encode()
    assert checkpoint.stat == DiffStat(1, 1, 1)
    repo.git("gc", "--prune=now", "-q")
    assert "+# Sampl2" in bench.worktree.patch(bench.start.head, checkpoint.tree)
    assert [bench.worktree.read(checkpoint.tree, name) for name in ("no", "../x", "")] == [None] * 3


def test_an_unchanged_worktree_costs_one_git_process(repo, monkeypatch):
    worktree = Bench(repo).worktree
    worktree.snapshot()
    calls, spawn = [], Git._spawn
    monkeypatch.setattr(Git, "_spawn", lambda *call: calls.append(call) or spawn(*call))
    worktree.settle_check(ANYWHERE)
    assert len(calls) == 1


def test_debris_is_never_hashed_and_hides_no_later_work(repo, home):
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.swp")
    bench = Bench(repo)
    bench.write({"deps/a": "dependency"})
    bench.worktree.settle_check(ANYWHERE)
    bench.write({"deps/mine": "work", "pkg/__pycache__/a.pyc": "cache", "a.swp": "editor"})
    assert bench.files(bench.worktree.snapshot().tree) == ["README.md", "deps/mine"]
    assert bench.blob("deps/a") not in bench.stored()


def test_a_resume_keeps_what_the_user_did_in_the_worktree(repo):
    repo.commit({".gitignore": "forced\n"})
    bench = Bench(repo)
    bench.sh("echo 1 > forced; git add -f forced; git commit -qm mine; echo 2 > loose")
    checkpoint = bench.worktree.create(bench.start)
    assert checkpoint.head == bench.git("rev-parse", "HEAD") != bench.start.head
    assert kinds(bench.worktree.changes(bench.start.tree, checkpoint.tree)).keys() == {"forced", "loose"}


def test_a_fork_or_a_deleted_worktree_starts_from_a_checkpoint(repo):
    bench = Bench(repo)
    checkpoint = bench.turn("rm README.md; echo x > new").checkpoint
    shutil.rmtree(bench.path)
    fork = Bench(repo, "run_2", checkpoint)
    assert bench.worktree.create(checkpoint) == fork.start == fork.worktree.snapshot() == checkpoint
    assert bench.git("status", "-s") == fork.git("status", "-s") == " D README.md\n?? new"


def test_a_creation_cut_at_any_git_command_is_finished_by_the_next(repo, monkeypatch):
    repo.write({".env": "SECRET"})
    spawn = Git._spawn
    for cut in range(100):
        repository = Repository.discover(repo.path)
        run = f"run_{cut}"
        arguments = (
            repository.place(run, None, "~/w", f"foundry/{run}"),
            Settings(copy=(".env",)),
            repository.store,
            run,
        )
        left = iter(range(cut))
        with monkeypatch.context() as patch, suppress(StopIteration):
            patch.setattr(Git, "_spawn", lambda *call, left=left: (spawn(*call), next(left))[0])
            Worktree(*arguments).create()
            break
        worktree = Worktree(*arguments)
        assert worktree.create().tree == repo.git("rev-parse", "HEAD^{tree}")
        assert sorted(path.name for path in worktree.path.iterdir()) == [".env", ".git", "README.md"]
    assert 3 < cut < 99


def test_remove_saves_all_work_and_leaves_nothing(repo):
    bench = Bench(repo)
    bench.sh("mkdir locked; echo x > locked/file; chmod 555 locked")
    saved = bench.worktree.remove(save=True)
    assert bench.worktree.remove(save=True) == saved
    repo.git("gc", "--prune=now", "-q")
    assert repo.git("show", f"{saved}:locked/file") == "x"
    assert not bench.path.parent.exists()
    assert (repo.git("branch"), len(repo.git("worktree", "list").splitlines())) == ("* main", 1)


def test_remove_saves_the_last_checkpoint_of_a_missing_worktree(repo):
    bench = Bench(repo)
    bench.turn("echo x > new")
    shutil.rmtree(bench.path)
    assert repo.git("show", f"{bench.worktree.remove(save=True)}:new") == "x"


def with_hook(repo, script):
    repo.write({".git/hooks/pre-commit": f"#!/bin/sh\n{script}\n", ".env": "SECRET"})
    bench = Bench(repo, copy=(".env",))
    bench.write({"code": "ugly\n"})
    return bench


def test_a_message_is_stored_literally(repo):
    bench = with_hook(repo, "true")
    message = '-n "quoted" $(touch x)\n\n# not a comment\nbody'
    result, after = bench.commit_work(f"\x1b[31m{message}\0")
    assert (result, bench.git("log", "-1", "--format=%B")) == (
        "committed",
        f"{message}\n\nFoundry-Run: run_1",
    )
    assert not bench.worktree.has_uncommitted(after)


@pytest.mark.parametrize(
    ("script", "result", "code"),
    [
        ("exit 1", "refused", "ugly\n"),
        ("echo neat > code", "rewritten", "neat\n"),
        ("echo neat > code; exit 1", "rewritten", "neat\n"),
        ("echo neat > code; git add -A", "rewritten", "neat\n"),
        ("echo neat > code; git add code; echo ugly > code", "rewritten", "neat\n"),
        ("echo x > hook.log", "committed", "ugly\n"),
        ("git add -A", "committed", "ugly\n"),
    ],
)
def test_what_a_hook_did_is_judged_by_content(repo, script, result, code):
    bench = with_hook(repo, script)
    settled, after = bench.commit_work()
    assert (settled, bench.read("code"), bench.files(after.tree)) == (result, code, ["README.md", "code"])
    assert after.head == bench.git("rev-parse", "HEAD")
    assert (
        bench.worktree.has_uncommitted(after) == (after.head == bench.start.head) == (result != "committed")
    )
    assert bench.blob(".env") not in bench.reachable()


def test_ignored_hooks_of_the_checkout_act_on_the_worktree(repo):
    repo.commit({".husky/pre-commit": 'cd "$(dirname "$0")/.."; echo neat > code; git add code\n'})
    wrapper = '#!/bin/sh\nsh -e "$(dirname "$(dirname "$0")")/pre-commit"\n'
    repo.write({".husky/_/.gitignore": "*", ".husky/_/pre-commit": wrapper})
    repo.git("config", "core.hooksPath", ".husky/_")
    bench = Bench(repo)
    bench.write({"code": "ugly\n"})
    assert [bench.commit_work()[0] for _ in range(2)] == ["rewritten", "committed"]
    assert bench.files("HEAD") == [".husky/pre-commit", "README.md", "code"]
    assert (bench.git("show", "HEAD:code"), repo.git("status", "-s")) == ("neat", "")


def test_foundry_itself_runs_no_hook(repo, tmp_path):
    names = ("post-checkout", "reference-transaction", "post-index-change")
    repo.write({f".git/hooks/{name}": f"#!/bin/sh\ntouch {tmp_path}/ran\n" for name in names})
    bench = Bench(repo)
    bench.turn("echo x > new")
    bench.worktree.remove(save=True)
    assert not (tmp_path / "ran").exists()
