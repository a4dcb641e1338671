"""`foundry compare`."""

import re
import shlex
import sys

from foundry.testing import Turn, envelope, write
from tests.support.standings import RIVALS, ranked, renamed

TEST = "import unittest\nimport cart\n\n\nclass Cart(unittest.TestCase):\n"
CASE = "    def test_{0}(self):\n        self.assertEqual(cart.{0}, 1)\n"


def attempt(project, *names, status="accepted"):
    code = write("cart.py", "old = 1\nextra = 1\n" + "".join(f"{name} = 1\n" for name in names))
    tests = write("test_cart.py", TEST + "".join(map(CASE.format, ("old", *names))))
    project.script(Turn(code, tests, envelope(), repeat=True))
    return project.run(status=status)


def store(project, *runs):
    project.damaged = True  # They follow no rules.
    with project.history.repository.store.open_log() as log:
        for records in runs:
            log.append(records)


def test_two_runs_are_shown_side_by_side_in_the_order_given(project):
    project.repo.commit({"cart.py": "old = 1\n", "test_cart.py": TEST + CASE.format("old")})
    project.configure(f'commands.test = "{shlex.quote(sys.executable)} -B -m unittest"')
    project.pipeline(
        'name = "build"\nagent = "builder"', 'name = "test"\ncommand = "test"\nfeedback_to = "build"'
    )
    proven, doubted = attempt(project, "a", "b"), attempt(project, status="unproven")

    shown = project.foundry("compare", "last", proven["id"][4:], exits=0).stdout

    for row in (
        f"Run +{doubted['id']} +{proven['id']}",
        "Proof +1 doubt +2 new tests",
        "New tests +0 +2",
        "Base tests +1 +1",
        r"Diff +1 file, \+1 -0 +2 files, \+7 -0",
        "Model +scripted +scripted",
        "No test fails without this change",
    ):
        assert re.search(row, shown), shown
    assert project.json("compare", proven["id"], "last") == [proven, doubted]
    assert (proven["model"], proven["next"]) == ("scripted", f"foundry merge {proven['id']}")
    assert re.search(r"2 new tests +scripted .* foundry merge .* Do the job", project.foundry("list").stdout)
    for wrong in ([], ["last"], ["last", doubted["id"]], ["last", "nothing"]):
        assert project.foundry("compare", *wrong, "--json", exits=2).stdout == ""


def test_one_run_stands_for_those_of_its_rivals_that_exist_with_the_best_first(project):
    ranking = RIVALS[::-1]
    store(project, *(renamed(ranked(ranking), name) for name in ranking[::2]))

    found = project.history.compare(ranking[2])

    assert [(each.id, each.rank) for each in found] == [(ranking[0], 1), (ranking[2], 3)]
