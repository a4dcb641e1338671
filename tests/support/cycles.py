"""Taking a repository through all that a run does to it."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from foundry.events.spec import Base
from foundry.testing import Turn, envelope, sneak, write
from foundry.workspace.git import Git
from foundry.workspace.merge import Merger
from foundry.workspace.proof.clean_checkout import CleanCheckout
from foundry.workspace.proof.trees import Tree
from foundry.workspace.repository import Repository
from tests.support.driving import Project
from tests.support.layouts import script, shell
from tests.support.tasks import UNITTEST, add, adds
from tests.support.worktrees import ANYWHERE, Bench, kinds

EDITS = "echo run >>src/a.txt; git add src/a.txt; git commit -qm Mine; git diff >/dev/null -- src"
TOUCHES = "find . -name .git -prune -o -type f -exec touch {} +"


def turn(bench, text, boundary=ANYWHERE):
    before = bench.worktree.begin_turn(boundary)
    bench.worktree.scratch_git.lend()
    shell(bench.path, text, in_run=True)
    return bench.worktree.end_turn(boundary, before)


def commit(bench):
    before = bench.worktree.snapshot()
    command = bench.worktree.prepare_commit(before, "Café")
    bench.worktree.scratch_git.lend(to_commit=True)
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    subprocess.run(command, env=env, check=True)
    outcome, after = bench.worktree.settle_commit(before, True)
    assert (outcome, after.tree) == ("committed", before.tree)
    return after


def take_in_main(bench, repo):
    base = Base("main", repo.git("rev-parse", "main"), "main", joins=bench.worktree.snapshot().head)
    bench.move_base(base)
    return bench.worktree.take_in_base("Merge")


def merge(bench, repo):
    merger = Merger(bench.place, Repository.discover(repo.path).store, ())
    base, work = merger.tips()
    assert bench.worktree.work_off_branch(work, work) is None
    merger.require_nothing_dropped(base, work, work)
    result = merger.combine(base, work)
    merger.require_room(base, result, True)
    assert merger.fast_forward(base, result)


@contextmanager
def clean_checkout(bench, repo, content):
    with open(os.devnull) as lock:  # noqa: PTH123
        clean = CleanCheckout(bench.place, Repository.discover(repo.path).store, "work", lock.fileno())
        clean.create(content, (), bench.path)
        try:
            yield clean
        finally:
            clean.remove()


def move_main(repo, name):
    shell(repo.path, f"echo main >{name}; git add {name}; git commit -qm Main")


def missing(repo):
    rows = repo.git("rev-list", "--objects", "--all", "--missing=print").split("\n")
    return {row for row in rows if row.startswith("?")}


def check_landed(layout, repo, start, lacked):
    shell(repo.path, f"{layout.sees}\n{layout.landed}")
    git = Git(repo.path).configured("i18n.logOutputEncoding=UTF-8")
    identities = git.lines("log", "--format=%ae%n%ce", f"{start}..main")
    assert set(identities) == {repo.git("config", "user.email")}
    assert repo.read("src/a.txt") == "a\nrun\n" and repo.git("diff-index", "--cached", "HEAD") == ""
    assert missing(repo) == lacked
    assert repo.git("for-each-ref", "refs/heads/foundry") == ""
    assert not list(Repository.discover(repo.path).store.root.glob("runs/*/kept/*"))


def through_the_workspace(layout, repo):
    start, lacked, after = repo.git("rev-parse", "HEAD"), missing(repo), f"{layout.sees}\n{layout.then}"
    bench = Bench(repo)
    assert turn(bench, f"{layout.sees}\n{TOUCHES}").changed == ()
    writes = turn(bench, f"{EDITS}\n{layout.work}")
    assert set(kinds(writes.changed)) == {"src/a.txt", *layout.changes.split()}
    work = writes.checkpoint
    assert "\n+++ b/src/a.txt\n" in bench.worktree.patch(start, work.tree)
    assert Tree(Git(repo.path), work.tree).search("run") == [("src/a.txt", "run")]

    with clean_checkout(bench, repo, work) as clean:
        clean.restore_tracked()
        clean.scratch_git.lend()
        shell(clean.path, f"{after}\n{TOUCHES}", in_run=True)
        assert clean.edited() == []

    fork = Bench(repo, "run_2", start=work)
    assert turn(fork, after).checkpoint.tree == work.tree
    assert repo.git("rev-parse", f"{fork.worktree.remove(save=True)}^{{tree}}") == work.tree

    shutil.rmtree(bench.path)
    assert bench.worktree.create().tree == work.tree
    assert "\n\nCafé\n\nFoundry-Run: run_1\n" in f"{repo.git('cat-file', '-p', commit(bench).head)}\n"

    move_main(repo, "first")
    assert take_in_main(bench, repo)[1] == []
    assert turn(bench, f"{after}\ntest -e first").changed == ()
    move_main(repo, "second")
    shell(repo.path, TOUCHES)
    merge(bench, repo)
    bench.worktree.remove(save=False)
    check_landed(layout, repo, start, lacked)


def through_the_commands(layout, repo, outside):
    start, lacked, after = repo.git("rev-parse", "HEAD"), missing(repo), f"{layout.sees}\n{layout.then}"
    with Project(repo, outside) as project:
        (outside / "test").write_text(script(f"{layout.sees}\n{UNITTEST}"))
        project.configure(f'[commands]\ntest = "sh {outside}/test"\n')
        work = sneak(script(f"{layout.sees}\n{EDITS}\n{layout.work}"))
        resolves = Turn(sneak(script(after)), write("NEWS", "both\n"), envelope(), when="conflict")
        project.script(resolves, adds("cart", work, write("NEWS", "cart\n")))

        run = add(project, "cart")
        assert set(run["files"]) == {"NEWS", "cart.py", "test_cart.py", "src/a.txt", *layout.changes.split()}
        fork = project.json("fork", run["id"], "--from", "test")
        project.foundry("discard", fork["id"], exits=0)
        shutil.rmtree(run["worktree"])
        move_main(repo, "NEWS")
        project.foundry("merge", run["id"], "--repair", exits=0)

    assert repo.read("NEWS") == "both\n"
    check_landed(layout, repo, start, lacked)
