"""Rival attempts from one plan, ranked by code."""

import json
import os
import signal
from pathlib import Path

import pytest

from foundry.config.harnesses import BUILTIN_HARNESSES
from foundry.events.run import RivalsTried, RunFinished, RunOwned
from foundry.system import locks
from foundry.system.process import pids
from foundry.testing import Script, Turn, envelope, hang, provider_error, wait_for, write
from tests.support.repos import GitRepo
from tests.support.stopping import BUILD
from tests.support.tasks import PIPELINE, adds, enqueue, make_library, settle, statuses, told, unit_test
from tests.support.waiting import wait_until

PLAN = Turn(write("specs/a.md", "Halve"), envelope(artifacts=["specs/a.md"]), agent="planner")


def halves(expression, *cases, padding=0):
    head = "import unittest\n\nfrom half import half\n\n\nclass Test(unittest.TestCase):\n"
    tests = "".join(f"    def test_{n}(self):\n        self.assertEqual(half({n}), {n / 2})\n" for n in cases)
    code = "# Halves.\n" * padding + f"def half(n):\n    return {expression}\n"
    return Turn(write("half.py", code), write("test_half.py", head + tests), envelope(), agent="builder")


def contest(project, settings="", **builders):
    """A harness for each, whose agent has a script of its own. Returns the arguments that try them."""
    tables = ""
    for name, turn in builders.items():
        script = project.outside / f"{name}.json"
        Script(PLAN, turn, transcript=project.outside / "transcript.jsonl").save(script)
        command = ["env", f"FOUNDRY_SCRIPT={script}", *BUILTIN_HARNESSES["scripted"].command]
        tables += f'[harnesses.{name}]\nprotocol = "droid"\ncommand = {json.dumps(command)}\n'
    make_library(project, f"{settings}\n{tables}")
    return [word for name in builders for word in ("--try", name)]


def harnesses(project, runs):
    return [project.events(run=run)[0].spec.plan.agents["builder"].harness.name for run in runs]


def test_the_attempt_that_passes_its_rivals_tests_wins_and_the_losers_stay_until_it_lands(project):
    tries = contest(
        project,
        sloppy=halves("n // 2", 4),
        untested=Turn(write("half.py", "half = 1\n"), envelope(untested="None can"), agent="builder"),
        wordy=halves("n / 2", 3, padding=9),
        right=halves("n / 2", 5, padding=3),
    )

    winner = project.json("run", "Halve it", *tries)

    assert harnesses(project, [winner["id"], *winner["rivals"]]) == ["right", "wordy", "sloppy", "untested"]
    assert (winner["rank"], winner["rank_detail"]) == (1, "its diff is smaller")
    assert len(told(project, "planner")) == 1 and all("specs/a.md" in each for each in told(project))
    assert len(project.events(RivalsTried, winner["id"])[0].passed) == 2
    assert not any(each.worktree_removed for each in project.history.runs())
    assert [each["id"] for each in project.json("merge", "--all")] == [winner["id"]]
    assert all(project.history.summary(run).saved_as for run in winner["rivals"])
    assert project.repo.git("branch", "--list", "foundry/*") == ""


def test_only_the_winner_merges_by_itself(project):
    tries = contest(project, 'merge = "auto"', wordy=halves("n / 2", 3, padding=9), short=halves("n / 2", 3))

    winner = project.json("run", "Halve it", *PIPELINE, *tries)

    assert winner["merged"] and "Halves" not in project.repo.read("half.py")
    assert project.history.summary(winner["rivals"][0]).discarded


def test_without_finished_work_the_exit_code_says_so_and_a_resume_ranks_anew(project):
    make_library(project)
    project.script(
        Turn(envelope(status="fail")),
        Turn(write("a.py", "def a():\n    return 1\n"), write("test_a.py", unit_test("a")), envelope()),
    )
    [second] = project.json("run", "Add a", *PIPELINE, "--best-of", 2, exits=1)["rivals"]

    assert project.json("resume", second, "Try harder")["rank"] == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_ends_every_attempt_and_one_resume_finishes_the_contest(project, number):
    make_library(project)
    project.script(adds("a", hang()))
    owner = project.start("run", "Add a", *PIPELINE, "--best-of", 2)
    wait_until(lambda: len(told(project)) == 2)
    owner.send_signal(number)
    owner.wait()
    wait_until(lambda: not project.history.count(live=True))
    assert project.json("merge", "--all") == []

    project.json("resume", "last")

    assert sorted((each.status, each.rank) for each in project.history.runs()) == [
        ("accepted", 1),
        ("accepted", 2),
    ]


@pytest.mark.slow
def test_a_queued_contest_has_one_slot_and_a_chain_goes_on_from_its_winner(project):
    make_library(project)
    project.script(adds("a"), adds("b"))

    first, second = enqueue(project, "a", "b", options=["--chain", "--best-of", 2])

    wait_until(lambda: project.history.summary(second).rank, 120, every=0.1)
    settle(project, [first, second], "accepted", "accepted")
    assert project.history.summary(project.history.summary(second).after).rank == 1
    assert len({project.events(RunOwned, each.id)[0].pid for each in project.history.runs()}) == 2
    wait_until(lambda: all(each.rank for each in project.history.runs()))
    assert len(project.json("merge", "--all")) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--best-of", 0), "at least 1"),
        (("--best-of", 99), "At most 16"),
        (("--try", "scripted", "--try", "nope:x"), "nope"),
        (("--try", "scripted", "--model", "m"), "Leave out"),
        (("--best-of", 2, "-p", "scout"), "cannot be ranked"),
    ],
)
def test_a_mistake_starts_no_attempt(project, arguments, words):
    pipeline = () if "-p" in arguments else ("-p", "prompt")
    said = project.foundry("run", "Do it", *pipeline, *arguments, exits=2).stderr

    assert words in said and not project.history.count()


@pytest.mark.slow
def test_a_loser_that_a_person_has_in_hand_stays_and_does_not_land_with_the_rest(project):
    broken = Turn(write("old.py", ""), envelope(status="fail"), agent="builder")
    sized = {name: halves("n / 2", 3, padding=size) for size, name in enumerate("abcd")}
    tries = contest(project, **sized, broken=broken)
    winner = project.json("run", "Halve it", *PIPELINE, *tries)
    chosen, borrowed, committed, rejected = map(project.history.summary, winner["rivals"])
    GitRepo(Path(winner["worktree"])).write({"NEWS": "Mine\n"})
    GitRepo(Path(committed.worktree)).commit({"mine.txt": "x"})
    project.repo.git("worktree", "add", "-qf", str(project.outside / "mine"), borrowed.branch)

    said = project.foundry("merge", chosen.id, exits=0).stdout

    kept = {winner["id"], borrowed.id, committed.id}
    assert {each.id for each in project.history.runs() if each.has_worktree} == kept
    assert all(f"foundry discard {run}" in said for run in kept)
    assert f"Its rival {rejected.id} is discarded" in said and said.count("is discarded") == 1
    assert project.json("resume", winner["id"])["worktree_removed"] is False
    assert project.json("merge", "--all") == []


@pytest.mark.parametrize(
    ("start", "going_on"), [(("queue", "-m"), ["queue"]), (("run", "--detach"), ["resume", "--failed"])]
)
def test_a_contest_that_crashed_after_its_first_attempt_goes_on_in_a_slot(project, start, going_on):
    gate = project.outside / "gate"
    slow = Turn(hang(), wait_for(gate), write("a.py", ""), envelope())
    project.pipeline(BUILD, name="build-test")
    tries = contest(project, "jobs = 1", quick=halves("n / 2", 3), slow=slow)
    project.script(adds("b"))
    lead = project.foundry(*start, "Halve it", *PIPELINE, *tries, exits=0).stdout.strip()
    project.wait_for(RunFinished, lead)
    wait_until(lambda: len(told(project)) == 2)
    os.kill(project.events(RunOwned, lead)[0].pid, signal.SIGKILL)
    wait_until(lambda: not project.history.count(live=True))

    project.foundry(*going_on, exits=0)

    runs = [*project.history.summary(lead).rivals, *enqueue(project, "b")]
    assert statuses(project, runs) == ["running", "queued"]
    gate.touch()
    wait_until(lambda: project.history.summary(lead).rank, 60, every=0.1)
    settle(project, runs, "accepted", "accepted")


@pytest.mark.slow
def test_attempts_that_all_failed_are_ranked_once_they_have_work_and_by_one_process(project):
    gate = project.outside / "gate"
    make_library(project)
    project.script(adds("a", provider_error(), wait_for(gate)))
    assert project.json("run", "Add a", *PIPELINE, "--best-of", 2, exits=3)["rank"] is None
    runs = project.foundry("resume", "--failed", exits=0).stdout.split()
    wait_until(lambda: len(told(project)) == 4)
    store, lead = project.history.repository.store, project.history.runs()[-1].id
    owners = [project.events(RunOwned, run)[-1] for run in runs]

    with locks.hold(store.lock_file(f"{lead}-ranking")):
        gate.touch()
        settle(project, runs, "accepted", "accepted")
        assert not any(project.events(RivalsTried, run) for run in runs)

    wait_until(lambda: all(pids.identity(each.pid) != each.identity for each in owners), 60)
    assert [len(project.events(RivalsTried, run)) for run in runs] == [1, 1]
