"""Rival attempts from one plan, ranked by code."""

import json
import signal

import pytest

from foundry.config.harnesses import BUILTIN_HARNESSES
from foundry.events.run import RivalsTried, RunOwned
from foundry.testing import Script, Turn, envelope, hang, write
from tests.support.tasks import PIPELINE, adds, enqueue, make_library, settle, told, unit_test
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
    said = project.foundry("run", "Do it", "-p", "prompt", *arguments, exits=2).stderr

    assert words in said and not project.history.count()
