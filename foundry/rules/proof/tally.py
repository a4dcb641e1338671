"""The tests of a proof, sorted by what was found of each."""

from collections.abc import Iterable, Sequence

from foundry.events.proof import Doubt, Excuse, Group, Proof, TestsRun
from foundry.rules.proof.rows import Finding, shows_change

FAULTS: tuple[Finding, ...] = ("failing", "lost", "broken", "edited_green")
MOST_NAMED = 100


class Tally:
    def __init__(self, runs: Sequence[TestsRun]) -> None:
        self.runs = runs
        self.table, self.reading = runs[-1].table, runs[-1].reading
        self.per_test = any(group.row.kind == "test" for group in self.table)
        self.passed_in_work = count(
            group for group in self.table if group.row.kind == "test" and "passed" in group.row.work
        )
        showing = [group for group in self.table if shows_change(group.row, self.reading)]
        self.showing = [group for group in showing if group.row.kind == "test"] or showing
        self._found: list[tuple[Finding, Group]] = []

    def note(self, found: Iterable[tuple[Finding, Group]]) -> None:
        self._found += found

    def groups(self, *findings: Finding) -> list[Group]:
        return list(dict.fromkeys(group for finding, group in self._found if finding in findings))

    def suites_run(self, tree: str) -> int:
        return sum(run.tree == tree and run.only is None for run in self.runs)

    def first_run(self, tree: str) -> TestsRun:
        return next(run for run in self.runs if run.tree == tree)

    @property
    def command_red_on_base(self) -> bool:
        """The command fails on the work for some reason besides its tests, and on the base as well."""
        red_on_both = self.groups("already_failing", "base_broke")
        return any(group.row.kind == "command" and "passed" not in group.row.work for group in red_on_both)

    @property
    def already_failing(self) -> list[Group]:
        return telling([group for group in self.groups("already_failing") if group.row.kind != "command"])

    @property
    def base_passed(self) -> int:
        """The base's tests that were seen to hold."""
        unsettled = self.groups(*FAULTS, "changed", "removed", "unchecked", "base_broke")
        return count(
            group
            for group in self.table
            if (group.row.kind, group.row.baseline) == ("test", "passed")
            and "passed" in group.row.work
            and group not in unsettled
        )

    def proof(self, keeps_behaviour: bool, doubts: Sequence[Doubt]) -> Proof:
        newly = [group for group in self.showing if group.row.kind == "test"]
        excused = [
            Excuse(test, group.row.excuse)
            for group in tests_first(self.groups("changed", "removed"))
            for test in group.tests
        ]
        return Proof(
            per_test=self.per_test,
            base_passed=self.base_passed,
            newly_passing=names(newly),
            keeps_behaviour=keeps_behaviour,
            already_failing=names(self.already_failing),
            flaky=names(tests_first(self.groups("flaky", "flaky_on_base"))),
            excused=tuple(excused[:MOST_NAMED]),
            doubts=tuple(doubt.text for doubt in doubts),
            shown=bool(self.showing),
            newly_passing_count=count(newly),
            already_failing_count=count(self.already_failing),
        )


def count(groups: Iterable[Group]) -> int:
    return sum(group.count for group in groups)


def names(groups: Iterable[Group]) -> tuple[str, ...]:
    return tuple(sorted({test for group in groups for test in group.tests})[:MOST_NAMED])


def tests_first(groups: list[Group]) -> list[Group]:
    """The tests among `groups`, or else the files and the command."""
    return [group for group in groups if group.row.kind in ("test", "written")] or groups


def telling(groups: list[Group]) -> list[Group]:
    """Without the tests that never ran, if the file or the command that stopped them is there to name."""

    def never_ran(group: Group) -> bool:
        return "unloaded" in group.row.work and not any(s in ("failed", "absent") for s in group.row.work)

    return [group for group in groups if not never_ran(group)] or groups
