"""`merge` of several runs, and the repair of those that cannot land."""

import os
from pathlib import Path

import pytest

from foundry import Foundry
from foundry.events import proof
from foundry.events.run import BaseTakenIn
from foundry.testing import Turn, envelope, hang, sneak, write
from tests.support.repos import GitRepo
from tests.support.stopping import crash
from tests.support.tasks import add, adds, make_library, source, told, unit_test
from tests.support.waiting import wait_until

RESOLVES = Turn(write("NEWS", "cart\ntax\n"), envelope(summary="Resolved"), when="conflict")


@pytest.fixture
def library(project):
    return make_library(project)


def conflicting(project, *repairs):
    """An accepted run that conflicts with main, which has gained a function with a test too."""
    project.script(adds("cart", write("NEWS", "cart\n")), *repairs)
    run = add(project, "cart")
    return run, project.repo.commit(
        {"NEWS": "tax\n", "tax.py": source("tax"), "test_tax.py": unit_test("tax")}, "Add tax"
    )


def test_all_lands_the_accepted_in_order_and_goes_on_past_one_that_cannot(library):
    untested = Turn(write("x.py", ""), envelope(untested="None can"), when="Add x")
    library.script(adds("a", write("NEWS", "a\n")), adds("b", write("NEWS", "b\n")), adds("c"), untested)
    a, b, c = (add(library, name)["id"] for name in "abc")
    add(library, "x", status="unproven")

    done = library.foundry("merge", "--all", exits=1)

    assert f"{b} was not merged" in done.stdout and "Merged 2 of 3 runs" in done.stdout
    assert [each.id for each in library.history.runs() if each.merged] == [c, a]
    assert library.history.summary(b).merge_fault == "conflict"


def test_named_runs_land_in_turn_past_one_that_is_refused(library):
    library.script(adds("a"), Turn(envelope(status="fail"), when="Add b"))
    good, bad = add(library, "a")["id"], add(library, "b", status="rejected")["id"]

    assert "no run 'nope'" in library.foundry("merge", good, "nope", exits=2).stderr
    refused, landed = library.json("merge", bad, good, exits=1)

    assert "is rejected" in refused["merge_detail"] and landed["merged"]


def test_a_repaired_conflict_is_proven_against_the_new_base(library):
    run, base = conflicting(library, RESOLVES)

    [landed] = library.json("merge", "--all", "--repair")

    assert (landed["base_commit"], landed["proof"]["base_passed"]) == (base, 2)
    assert landed["files"] == ["NEWS", "cart.py", "test_cart.py"]
    assert library.repo.read("NEWS") == "cart\ntax\n" and "NEWS" in told(library)[1]
    assert library.repo.git("log", "-1", "--format=%P") == f"{run['commit']} {base}"
    assert library.repo.git("log", "-1", "--format=%s") == f"Merge branch 'main' into {run['branch']}"
    assert "<<<<<<<" not in library.repo.git("log", "-p", "-m")


@pytest.mark.parametrize("left", [(), (write("NEWS", "cart\n=======\ntax\n"),)], ids=["all", "one"])
def test_conflict_markers_never_land(library, left):
    _, base = conflicting(library, Turn(*left, envelope(), repeat=True))

    [run] = library.json("merge", "last", "--repair", exits=1)

    assert run["status"] == "rejected" and "conflict markers" in run["merge_detail"]
    assert "conflict markers" in told(library)[-1] and library.repo.git("rev-parse", "main") == base
    assert "=======" not in library.repo.git("log", "-p", "-m", run["branch"])


@pytest.mark.slow
def test_a_repair_that_was_rejected_can_be_finished_by_hand(library):
    run, _ = conflicting(library, Turn(envelope(), repeat=True))
    assert f"foundry resume {run['id']}" in library.foundry("merge", "last", "--repair", exits=1).stderr
    Path(run["worktree"], "NEWS").write_text("both\n")

    library.json("resume", "last")
    library.foundry("merge", "last", exits=0)

    assert library.repo.read("NEWS") == "both\n" and (library.repo.path / "tax.py").exists()


@pytest.mark.slow
def test_a_repair_cannot_drop_the_new_tests_of_the_base(library):
    drops = Turn(write("NEWS", "cart\n"), sneak("rm -f tax.py test_tax.py"), envelope(), repeat=True)
    conflicting(library, drops)

    [run] = library.json("merge", "last", "--repair", exits=1)

    assert run["status"] == "rejected" and "test_tax.py" in run["evidence"]


@pytest.mark.slow
def test_a_builder_that_resets_the_worktree_does_not_undo_the_base(library):
    conflicting(library, Turn(sneak("git reset -q --hard"), envelope()))

    library.json("merge", "last", "--repair")

    assert [library.repo.read(name) for name in ("NEWS", "tax.py", "cart.py")] == [
        "tax\n",
        source("tax"),
        source("cart"),
    ]


def test_a_repair_that_raises_a_doubt_does_not_land(library):
    bends = (write("tax.py", source("tax", 2)), write("test_tax.py", unit_test("tax", value=2)))
    excuse = [{"test": "test_tax.py", "reason": "Two"}]
    conflicting(library, Turn(write("NEWS", "both\n"), *bends, envelope(tests_changed=excuse)))

    [run] = library.json("merge", "--all", "--repair", exits=1)

    assert (run["status"], run["merged"]) == ("unproven", False)


@pytest.mark.slow
def test_a_red_combined_result_goes_to_the_builder(library):
    uses_old = "import old\n\n\ndef cart():\n    return old.{}()\n".format
    library.script(
        Turn(write("cart.py", uses_old("old")), write("test_cart.py", unit_test("cart")), envelope()),
        Turn(write("cart.py", uses_old("renamed")), envelope(), when="test_cart.py"),
    )
    add(library, "cart")
    library.repo.commit({"old.py": source("renamed"), "test_old.py": unit_test("old", "renamed")})
    foundry = Foundry(library.repo.path, env=os.environ | library.env)
    assert foundry.merge("last")[0].merge_fault == "red"

    assert foundry.merge("last", repair=True)[0].merged

    assert library.repo.read("cart.py") == uses_old("renamed")


@pytest.mark.slow
def test_a_repair_takes_in_a_deleted_file_and_a_moved_submodule(library, tmp_path):
    inner = GitRepo.create(tmp_path / "inner", {"v": "1"})
    library.repo.git(
        "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(inner.path), "inner"
    )
    library.repo.git("commit", "-qm", "Add inner")
    library.script(adds("cart", write("NEWS", "cart\n")), Turn(sneak("rm NEWS"), envelope(), when="NEWS"))
    add(library, "cart")
    moved = GitRepo(library.repo.path / "inner").commit({"v": "2"})
    library.repo.git("rm", "-q", "NEWS")
    library.repo.git("commit", "-qam", "Move on")

    [run] = library.json("merge", "last", "--repair")

    assert run["files"] == ["cart.py", "test_cart.py"]
    assert library.repo.git("rev-parse", "main:inner") == moved


@pytest.mark.slow
def test_a_repair_that_crashes_is_resumed(library):
    conflicting(library, Turn(hang(), write("NEWS", "both\n"), envelope()))
    owner = library.start("merge", "last", "--repair")
    library.wait_for(BaseTakenIn)
    wait_until(lambda: len(told(library)) == 2)
    crash(library, owner)

    library.json("resume", "last")
    library.foundry("merge", "last", exits=0)

    assert library.repo.read("NEWS") == "both\n" and len(library.events(BaseTakenIn)) == 1


@pytest.mark.slow
def test_a_person_s_own_merge_moves_the_base_and_may_leave_no_markers(library):
    run, base = conflicting(library)
    worktree = GitRepo(Path(run["worktree"]))
    with pytest.raises(AssertionError):
        worktree.git("merge", "main")
    assert "under way" in library.foundry("resume", "last", exits=2).stderr
    worktree.git("commit", "-qam", "Merge")
    assert "conflict markers are left in NEWS" in library.foundry("merge", "last", exits=1).stderr
    assert "conflict markers" in library.json("resume", "last", exits=1)["outcome_detail"]
    worktree.write({"NEWS": "both\n"})

    run = library.json("resume", "last")

    assert (run["base_commit"], run["files"]) == (base, ["NEWS", "cart.py", "test_cart.py"])
    assert library.events(proof.TestsJudged)[-1].proof.base_passed == 2


@pytest.mark.slow
def test_a_fork_from_before_a_repair_starts_on_the_base_of_that_time(library):
    run, _ = conflicting(library, RESOLVES)
    library.json("merge", "last", "--repair")

    fork = library.json("fork", "last", "--from", "build")

    assert (fork["base_commit"], fork["files"]) == (run["base_commit"], run["files"])
