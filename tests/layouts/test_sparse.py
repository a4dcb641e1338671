"""Files that a sparse checkout leaves out are neither lost nor fetched, whatever is done in the run."""

import shutil
from pathlib import Path

import pytest

from foundry.errors import GitError
from foundry.system.masking import Masker
from foundry.workspace.git import Git
from foundry.workspace.leaks import Leaks
from foundry.workspace.proof.trees import Tree
from tests.support.cycles import clean_checkout, commit, merge, missing, take_in_main, turn
from tests.support.layouts import LAYOUTS, Layout, shell
from tests.support.tasks import add, adds, make_library, unit_test
from tests.support.worktrees import READ_ONLY, Bench, kinds

WRITES = "mkdir far; echo new >far/new.txt"


@pytest.fixture
def whole(tmp_path, monkeypatch):
    return Layout("git sparse-checkout set --cone src").set_up(tmp_path.resolve(), monkeypatch)


@pytest.fixture
def blobless(tmp_path, monkeypatch):
    return LAYOUTS["sparse"].set_up(tmp_path.resolve(), monkeypatch)


@pytest.mark.parametrize(
    ("script", "changes"),
    [
        ("git sparse-checkout disable", {}),
        ("git sparse-checkout set --cone far", {}),
        ("git read-tree HEAD", {}),
        ("rm $(git rev-parse --git-dir)/index", {}),
        ("git rm -q --sparse far/b.txt", {"far/b.txt": "deleted"}),
        ("git sparse-checkout add far; rm far/b.txt", {"far/b.txt": "deleted"}),
        (f"{WRITES}; git add --sparse far; git sparse-checkout reapply", {"far/new.txt": "added"}),
    ],
)
def test_only_what_an_agent_means_is_a_change_and_it_lasts(whole, script, changes):
    bench = Bench(whole)
    assert kinds(turn(bench, script).changed) == changes
    assert turn(bench, "git status; git add NEWS").changed == ()
    turn(bench, "echo more >>NEWS")
    assert kinds(bench.worktree.changes("main", commit(bench).head)) == changes | {"NEWS": "modified"}


def test_an_agent_that_makes_a_whole_checkout_sparse_deletes_nothing(tmp_path, monkeypatch):
    bench = Bench(LAYOUTS["plain"].set_up(tmp_path.resolve(), monkeypatch))
    assert turn(bench, "git sparse-checkout set --cone src").changed == ()
    with clean_checkout(bench, bench, bench.worktree.snapshot()) as clean:
        assert (clean.path / "far/b.txt").exists()


def test_a_file_that_an_agent_wrote_outside_can_be_deleted_later(whole):
    bench = Bench(whole)
    turn(bench, "mkdir far; echo other >far/b.txt")
    assert kinds(turn(bench, "rm far/b.txt").changed) == {"far/b.txt": "deleted"}


@pytest.mark.parametrize(
    "script",
    [
        "mkdir far; echo other >far/b.txt",
        "git rm -q --sparse far/b.txt",
        f"{WRITES}; git add --sparse far; git sparse-checkout reapply",
    ],
)
def test_what_is_forbidden_outside_is_undone_for_good(blobless, script):
    bench, lacked = Bench(blobless), missing(blobless)
    assert len(turn(bench, script, READ_ONLY).undone) == 1
    assert turn(bench, "git add NEWS").checkpoint.tree == bench.start.tree
    assert missing(blobless) == lacked


@pytest.mark.parametrize("by", ["person", "repair"])
def test_what_the_base_changed_outside_stays_when_it_is_merged_in(blobless, by):
    bench = Bench(blobless)
    turn(bench, "echo run >>src/a.txt")
    commit(bench)
    shell(
        blobless.path,
        """(cd ../repo; echo main >far/b.txt; echo main >far/d.txt; rm far/c.txt; save)
        git pull -q --no-stat; mv ../repo ../gone""",
    )
    if by == "person":
        bench.git("merge", "-q", "--no-edit", "main")
    else:
        take_in_main(bench, blobless)
    assert not bench.worktree.has_uncommitted(bench.worktree.snapshot())
    merge(bench, blobless)
    assert blobless.git("diff-tree", "-r", "--name-only", "origin/main", "main") == "src/a.txt"
    assert not (bench.path / "far").exists()


def test_a_conflict_outside_is_there_to_be_resolved(whole):
    bench = Bench(whole)
    turn(bench, "mkdir far; echo run >far/b.txt")
    commit(bench)
    shell(whole.path, "mkdir far; echo main >far/b.txt; git add --sparse far; git commit -qm Main")
    assert take_in_main(bench, whole)[1] == ["far/b.txt"]
    assert "=======\nmain\n" in bench.read("far/b.txt")


def test_searching_and_copying_ask_the_remote_for_nothing(blobless, tmp_path, monkeypatch):
    key = "sk-ant-api03-Zk9xQ2mB7vLp4RtY8wNc1HdS6gJf3AeU"
    blobless.write({".env": f"API_KEY={key}\n"})
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    bench = Bench(blobless, copy=(".env",))
    tree = turn(bench, f"mkdir far; echo {key} >far/b.txt").checkpoint.tree
    base, work = (Tree(Git(blobless.path), name) for name in ("main", tree))

    assert Leaks(bench.place, Masker.for_run({"API_KEY": key}, [])).in_tree(tree)[0].where == "far/b.txt"
    assert "-(The old content is not in this partial clone.)" in bench.worktree.patch("main", tree)
    assert base.read("far/b.txt") is bench.worktree.read("main", "far/b.txt") is None
    assert "far/c.txt" in Tree(Git(blobless.path), base.edited({"x": b"x"}, work)).entries
    shutil.rmtree(bench.path)
    assert bench.worktree.remove(save=True)
    assert "upload-pack" not in Path(tmp_path, "trace").read_text()


def test_the_results_of_the_base_are_not_reused_once_the_checkout_is_wider(project):
    make_library(project).repo.commit({"far/__init__.py": "", "far/test_far.py": unit_test("old")})
    project.script(adds("cart"))
    project.repo.git("sparse-checkout", "set", "--cone", ".foundry")
    assert add(project, "cart")["proof"]["base_passed"] == 1
    project.repo.git("sparse-checkout", "add", "far")
    assert add(project, "cart")["proof"]["base_passed"] == 2


def test_the_attributes_of_a_folder_outside_are_fetched_before_a_file_is_stored(blobless):
    shell(
        blobless.path,
        """(cd ../repo; echo '*.key filter=crypt' >far/.gitattributes; save); git pull -q --no-stat
        git config filter.crypt.clean 'tr a-z n-za-m'; mv ../repo ../gone""",
    )
    bench = Bench(blobless)
    with pytest.raises(GitError, match=r"far/\.gitattributes has the rules"):
        turn(bench, "mkdir far; echo hidden >far/a.key; echo other >far/b.txt")
    shell(blobless.path, "mv ../gone ../repo")
    assert blobless.git("show", f"{bench.worktree.snapshot().tree}:far/a.key") == "uvqqra"
