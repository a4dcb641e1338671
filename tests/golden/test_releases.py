"""A repository that a release left behind, crashed runs and all, goes on under today's Foundry.

`make.py` says what each run did. As `Project` is left, every run must replay and verify, with its old and
new events together.
"""

import json
from pathlib import Path

import pytest

from foundry.events.run import QuestionAsked, RunOwned
from foundry.events.session import SessionOpened, ToolFinished, ToolStarted
from foundry.testing import Turn, envelope, write
from tests.golden.make import BOOT_ID, unit_test_of
from tests.golden.restoring import RELEASES, restore
from tests.golden.test_golden import assert_holds
from tests.support.driving import Project
from tests.support.replaying import foundry
from tests.support.repos import GitRepo


class Restored(Project):
    """`shown` is what the release showed for each run, and `ids` has the runs' ids, both by name."""

    def __init__(self, root, shown):
        super().__init__(GitRepo(root / "repo"), root / "outside")
        self.shown = shown
        self.ids = {name: run["id"] for name, run in shown.items()}

    def resume(self, name, *options):
        self.env["FOUNDRY_SCRIPT"] = str(self.repo.path.with_name("scripts") / f"{name}.json")
        return self.json("resume", self.ids[name], *options)

    def added(self, commit, since):
        return self.repo.git("diff", "--name-status", since, commit).split()

    def worktree(self, name):
        return Path(self.shown[name]["worktree"])


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def old(request, tmp_path, monkeypatch):
    root = tmp_path.resolve() / "restored"
    shown = restore(request.param, root)
    monkeypatch.setenv("HOME", str(root / "home"))
    monkeypatch.chdir(root / "repo")
    (root / "home/released").touch()
    with Restored(root, shown) as project:
        yield project


def feature(name):
    return ["A", f"{name}.py", "A", f"test_{name}.py"]


def spend(run):
    return run["usage"]["input_tokens"], run["usage"]["output_tokens"]


def test_every_run_shows_as_it_did_and_verifies_before_any_sweep(old):
    for name, run in old.ids.items():
        assert_holds(json.loads(foundry("show", run, "--json")), old.shown[name])
        foundry("replay", run, "--verify")
        assert all(owner.identity.startswith(BOOT_ID) for owner in old.events(RunOwned, run))
    assert [run["id"] for run in json.loads(foundry("list", "--json"))] == list(old.ids.values())[::-1]
    assert "+VALUE = 33" in foundry("show", old.ids["rejected"], "--diff")


def test_accepted_runs_merge_onto_their_base_and_onto_a_moved_one(old):
    base = old.repo.git("rev-parse", "main")

    old.foundry("merge", old.ids["accepted"], exits=0)
    assert old.repo.git("rev-parse", "main") == old.shown["accepted"]["commit"]
    old.foundry("merge", old.ids["behind"], exits=0)

    added = set(old.added("main", base)) - {"A"}
    assert added == {"accepted.py", "test_accepted.py", "specs/plan.md", "behind.py", "test_behind.py"}
    assert old.repo.git("status", "--porcelain") == ""
    assert not old.worktree("accepted").exists() and not old.worktree("behind").exists()


def test_a_merge_onto_a_base_that_breaks_the_work_is_refused(old):
    clash = "import os\nif os.path.exists('behind.py'):\n    os._exit(7)\n"
    base = old.repo.commit({"test_clash.py": clash})

    refused = old.foundry("merge", old.ids["behind"], exits=1)

    assert "on the combined result" in refused.stderr
    assert old.repo.git("rev-parse", "main") == base


def test_a_run_that_crashed_mid_turn_resumes_its_session_without_its_forbidden_write(old):
    run = old.ids["crashed"]
    assert (old.worktree("crashed") / "LICENSE").read_text() == "Mine\n"
    assert len(old.events(ToolStarted, run)) == len(old.events(ToolFinished, run)) + 1

    resumed = old.resume("crashed")

    assert old.added(resumed["branch"], "main") == feature("crashed")
    assert (old.worktree("crashed") / "LICENSE").read_text() == "Free\n"
    assert len(old.events(ToolStarted, run)) == len(old.events(ToolFinished, run))
    first, second = old.events(SessionOpened, run)
    assert second.reloaded and second.session_id == first.session_id
    # Four calls before the crash, and those and the reply when the turn is played again.
    assert spend(resumed) == (900, 63)


def test_an_answer_that_a_crashed_run_never_read_counts_when_it_resumes(old):
    resumed = old.resume("asking")

    assert old.added(resumed["branch"], "main") == feature("asking")
    assert len({question.id for question in old.events(QuestionAsked, resumed["id"])}) == 1
    assert spend(resumed) == spend(old.shown["asking"]) == (300, 21)


def test_a_run_that_was_killed_in_a_command_resumes_there(old):
    resumed = old.resume("killed")

    assert old.added(resumed["branch"], "main") == feature("killed")
    assert spend(resumed) == spend(old.shown["killed"]) == (300, 21)
    assert "1 new test fails without this change" in resumed["outcome_detail"]


def test_a_run_that_its_budget_stopped_resumes_only_with_more(old):
    refused = old.foundry("resume", old.ids["overspent"], exits=2)
    assert f"{sum(spend(old.shown['overspent'])):,} of 1,000 tokens" in refused.stderr

    resumed = old.resume("overspent", "--budget-tokens", 10_000)

    assert old.added(resumed["branch"], "main") == feature("overspent")
    # Two calls before the stop, and three when the turn is played again.
    assert spend(resumed) == (3000, 50)


@pytest.mark.parametrize(("parent", "inherited"), [("rejected", []), ("forked", ["plan"])])
def test_a_run_forks_from_its_build(old, parent, inherited):
    files = write("again.py", "VALUE = 1\n"), write("test_again.py", unit_test_of("again"))
    old.script(Turn(*files, envelope(summary="Add again", commit_message="Add again"), agent="builder"))

    fork = old.json("fork", old.ids[parent], "--from", "build")

    assert [path for path in old.added(fork["branch"], "main") if path.endswith(".py")] == feature("again")[
        1::2
    ]
    assert Path(fork["worktree"]).parents[1].name == "foundry-worktrees"
    assert old.worktree(parent).parents[1].name == ".foundry-worktrees"
    spec = old.history.events(fork["id"])[0].event.spec
    assert [each.phase for each in spec.fork.inherited] == inherited
    assert spend(fork) == (300, 21)


def test_discard_keeps_a_way_back_and_clean_keeps_all_unmerged_work(old):
    old.foundry("discard", old.ids["rejected"], exits=0)

    discarded = json.loads(foundry("show", old.ids["rejected"], "--json"))
    assert not old.worktree("rejected").exists()
    assert old.repo.git("show", f"{discarded['saved_as']}:rejected.py") == "VALUE = 33"
    kept = old.history.repository.store.run_folder(discarded["id"]) / "kept"
    assert (kept / "private/notes.txt").read_text() == "Only here\n"

    old.repo.git("merge", "-q", old.shown["forked"]["branch"])
    old.foundry("clean", exits=0)

    left = {name for name in old.ids if old.worktree(name).exists()}
    assert left == old.ids.keys() - {"merged", "rejected", "forked"}
    assert (old.worktree("crashed") / "crashed.py").exists()


def test_clean_finds_what_is_left_in_the_folder_that_the_release_used(old):
    stray = old.worktree("accepted").with_name("run_0123456789")
    stray.mkdir()
    (stray / "notes.txt").write_text("Only here\n")

    kept = {each["run"]: each["reason"] for each in old.json("clean")["kept"]}

    assert "the only copy of notes.txt" in kept[stray.name]
