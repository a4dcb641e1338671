"""Files that git stores otherwise than they are on disk."""

import pytest

from foundry.system.masking import Masker
from foundry.workspace.git import Git
from foundry.workspace.leaks import Leaks
from foundry.workspace.merge import CannotMerge
from foundry.workspace.proof.trees import Tree
from foundry.workspace.repository import Repository
from tests.support.cycles import TOUCHES, commit, merge, take_in_main, turn
from tests.support.layouts import LAYOUTS, Layout, shell
from tests.support.worktrees import READ_ONLY, Bench, kinds


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    return lambda layout: layout.set_up(tmp_path.resolve(), monkeypatch)


@pytest.fixture
def encrypted(set_up):
    return set_up(LAYOUTS["filter-in-git-folder"])


def test_gates_and_the_proof_read_plain_text_and_store_none(encrypted):
    bench, base = Bench(encrypted), Tree(Git(encrypted.path), "main")
    assert bench.worktree.read("main", "a.key") == base.read("a.key") == b"hidden-one\n"
    assert ("z.key", "hidden-two") in base.search("two")
    assert encrypted.git("show", base.edited({"a.key": b"hidden-mixed"}, base) + ":a.key") == "uvqqra-zvkrq"


@pytest.mark.parametrize(
    ("script", "exposed"),
    [
        ("mv a.key a.txt", ["a.txt"]),
        (": >.gitattributes; echo more | tee -a a.key z.key", ["a.key", "z.key"]),
        ("mv a.key b.key; echo more >>z.key; touch empty.key empty", []),
    ],
)
def test_plain_text_that_has_lost_its_filter_is_a_leak(encrypted, script, exposed):
    # As with a real cipher, what was never encrypted comes out as it is.
    shell(
        encrypted.path,
        "git config filter.crypt.smudge \"sed 's/^uvqqra/hidden/; s/-bar/-one/; s/-gjb/-two/'\"",
    )
    bench = Bench(encrypted)
    tree = turn(bench, script).checkpoint.tree
    assert [leak.where for leak in Leaks(bench.place, Masker(())).in_tree(tree)] == exposed


def test_a_conflict_in_an_encrypted_file_has_markers_in_its_plain_text(set_up):
    repo = set_up(
        Layout(
            """echo '*.key filter=crypt' >.gitattributes; git config filter.crypt.clean 'gzip -n'
            git config filter.crypt.smudge gunzip; echo old >a.key; save"""
        )
    )
    bench = Bench(repo)
    turn(bench, "echo run >a.key")
    commit(bench)
    shell(repo.path, "echo main >a.key; save")

    checkpoint, conflicts = take_in_main(bench, repo)

    assert conflicts == bench.worktree.marked_files(checkpoint.tree) == ["a.key"]
    assert "run\n=======\nmain\n" in bench.read("a.key")


def test_a_filter_that_never_repeats_itself_makes_no_change(set_up):
    repo = set_up(
        Layout(
            """echo '*.txt filter=salt' >.gitattributes; git config filter.salt.clean 'echo $$; cat'
            git config filter.salt.smudge 'tail -n +2'; git add --renormalize .; save"""
        )
    )
    assert kinds(turn(Bench(repo), f"{TOUCHES}; echo b >src/a.txt").changed) == {"src/a.txt": "modified"}


def test_a_file_older_than_its_rule_can_be_put_back_and_is_no_uncommitted_change(set_up):
    repo = set_up(LAYOUTS["eol-lf"])
    shell(repo.path, TOUCHES)
    assert Repository.discover(repo.path).uncommitted() == []
    assert kinds(turn(Bench(repo), "echo >kept.txt", READ_ONLY).undone) == {"kept.txt": "modified"}


@pytest.mark.parametrize("name", ["b", "c"], ids=["skip-worktree", "assume-unchanged"])
def test_a_merge_does_not_overwrite_an_edit_that_git_was_told_to_overlook(set_up, name):
    repo = set_up(LAYOUTS["skip-worktree"])
    bench = Bench(repo)
    turn(bench, f"echo run >far/{name}.txt")
    commit(bench)
    with pytest.raises(CannotMerge, match=f"far/{name}.txt"):
        merge(bench, repo)
    assert repo.read(f"far/{name}.txt") == "mine\n"
