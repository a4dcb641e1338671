"""A proof played out on the real table and judge, with a function standing in for the test command."""

from foundry.events import proof
from foundry.rules.proof.judge import Questions, Trial, judge
from foundry.workspace.proof.baselines import Attempt
from foundry.workspace.proof.forms import Forms
from foundry.workspace.proof.results import Results
from foundry.workspace.proof.table import Table

MOST_RUNS = 40
ALL_QUESTIONS = Questions("test", "test", base_tests=True, new_test=True)


def forms(**fields):
    nothing = {"base_form": {}, "new_tests": {}, "rerun": frozenset(), "edited": frozenset(), "asserts": True}
    rest = {"stranded": False, "unmovable": (), "successors": {}, "emptied": frozenset(), "losses": ()}
    rest |= {"spared": frozenset(), "shared": frozenset(), "helpers": ()}
    return Forms(**nothing | rest | fields)


def reported(tests, exit_code=0, fault=""):
    """`tests` of None is a command that gives no results."""
    results = Results() if tests is None else Results(dict(tests), runners={"pytest"}, fault=fault)
    return Attempt("test", exit_code, "output", "file", results)


class Prover:
    """`command(tree)` gives an `Attempt` of the whole suite. A run by name reports more than it must."""

    def __init__(self, command, syntax=None, excuses=(), was_red=()):
        self.command, self.forms, self.excuses, self.was_red = command, syntax or forms(), excuses, was_red
        self.runs = []

    def run(self, phase, tree, rows):
        attempt = self.command(tree)
        only = None if rows is None else len(self.table.ids(tree, rows))
        if tree == "baseline":
            self.table, self.runs = Table(attempt), []
        elif len(self.runs) == 1:
            self.table.begin_work(attempt, self.forms, self.was_red.__contains__)
        else:
            self.table.add(tree, attempt, rows)
        if tree != "baseline":
            self.table.excuse(self.excuses)
        reading = proof.Reading(self.forms.rerun == frozenset(), self.forms.asserts, self.forms.stranded)
        self.runs.append(
            proof.TestsRun(
                *(phase, tree, "test", attempt.exit_code, "output", "file", only, attempt.set_up),
                fault=attempt.results.fault,
                counts={"passed": 0} if attempt.results.runners else {},
                table=self.table.groups(str),
                reading=reading,
            )
        )
        return self.runs[-1]

    def verdict(self, **asked):
        while isinstance(answer := judge(self.runs, ALL_QUESTIONS._replace(**asked)), Trial):
            assert len(self.runs) < MOST_RUNS, "the proof does not end"
            self.run("test", answer.tree, answer.rows)
        return answer

    @property
    def trees(self):
        """Each run's tree, starred if it ran the whole suite."""
        return [run.tree + "*" * (run.only is None) for run in self.runs]
