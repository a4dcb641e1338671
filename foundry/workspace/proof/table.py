"""Every test's row, filled in as the proof's runs come back. The rules see only groups of equal rows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any, Literal

from msgspec.structs import replace

from foundry.events.proof import COMMAND, RED, Group, Row, Seen, Tree
from foundry.rules.excuses import excused
from foundry.text import shortened
from foundry.workspace.proof import matching
from foundry.workspace.proof.baselines import Attempt
from foundry.workspace.proof.forms import Forms
from foundry.workspace.proof.results import name_of, unit_of, without_subtest

# An event names this many tests, shared out among its groups within these bounds.
NAMES, FEWEST_NAMES, MOST_NAMES = 400, 3, 100
REASON_LENGTH = 300


class Table:
    """A row is kept under the id that the base has for its test, if it has one."""

    _forms: Forms

    def __init__(self, baseline: Attempt) -> None:
        self._baseline = _Report(baseline)
        self._renamed: dict[str, str] = {}
        # Rows are immutable and few, so the tests share them.
        self._with = cache(lambda row, **fields: replace(row, **fields))
        self._rows = {test: self._new_row(test, self._baseline) for test in self._baseline.ids()}
        results = baseline.results
        if results.runners and not results.tests and not results.fault:
            # A runner that finds no test may exit with anything, and there is nothing of the base to keep.
            self._rows[COMMAND] = Row("command")

    @property
    def units(self) -> set[str]:
        """Those of the base."""
        return self._baseline.units

    def ids(self, tree: Tree, rows: Collection[Row]) -> list[str]:
        """What to ask of the runner on that tree, for the tests that have these rows."""
        chosen = self._having(rows)
        whole_units = {test for test in chosen if self._rows[test].kind == "unit"}
        named = (self._id_on(tree, t) for t in chosen if t in whole_units or unit_of(t) not in whole_units)
        return list(dict.fromkeys(named))

    def answers(self, tree: Tree, attempt: Attempt, rows: Collection[Row]) -> bool:
        """Whether a run by name told of each test that was asked for."""
        report = _Report(attempt)
        return all(report.seen(self._id_on(tree, test)) != "missing" for test in self._having(rows))

    def begin_work(self, attempt: Attempt, forms: Forms, was_red: Callable[[str], bool]) -> None:
        """Takes the first run of the work, which settles what tests there are."""
        report, self._forms = _Report(attempt), forms
        gone = [t for t, row in self._rows.items() if row.kind == "test" and report.seen(t) == "missing"]
        fresh = [test for test in report.ids() if test not in self._rows and self._deserves_row(test)]
        spare = [test for test in fresh if report.kind(test) == "test"]
        self._renamed = {
            test: heir
            for test, heir in matching.successors(gone, spare, forms).items()
            if self._is_suspect(test) or self._stands_for(test, heir, report)
        }
        carrying_on = set(self._renamed.values())
        self._rows |= {test: self._new_row(test, report) for test in fresh if test not in carrying_on}
        emptied = _Definitions(forms.emptied, self.units)
        unreported = forms.rerun is None or not forms.rerun <= self.units | report.units
        in_part = {unit for unit, _ in forms.spared if self._baseline.seen(unit) == "passed"}
        whole_units = (forms.rerun or frozenset()) - in_part
        for test, row in self._rows.items():
            now, unit = self._id_on("work", test), unit_of(test)
            seen = report.seen(now)
            if row.kind == "test":
                suspect = forms.rerun is not None and self._is_suspect(test)
            else:
                suspect = unreported if row.kind == "command" else unit in whole_units
            self._rows[test] = self._with(
                row,
                work=("emptied" if seen == "passed" and now in emptied else seen,),
                edited=row.kind == "test" and now == test and name_of(test) in forms.edited,
                suspect=suspect,
                was_red=was_red(now),
            )
        self._add_written()

    def add(self, tree: Tree, attempt: Attempt, rows: Collection[Row] | None) -> None:
        """Takes a later run: of the tests that had one of `rows`, or of all."""
        report = _Report(attempt, by_name=rows is not None)
        ran = (
            [t for t, row in self._rows.items() if row.kind != "written"]
            if rows is None
            else self._having(rows)
        )
        ids = {test: self._id_on(tree, test) for test in ran}
        # Some ids hold a time or a random value, and are new in every run.
        gone = [name for name in ids.values() if report.seen(name) == "missing"]
        renamed = set(self._renamed.values()) if tree in ("work", "new_tests") else set()
        again = matching.other_rows(
            gone, (t for t in report.tests if t not in self._rows and t not in renamed)
        )
        for test, name in ids.items():
            row, other = self._rows[test], again.get(name, name)
            is_same = tree in ("work", "new_tests") or other == name or self._stands_for(name, other, report)
            seen = report.seen(other) if is_same else "missing"
            if tree == "work" and seen == "passed" and "emptied" in row.work:
                seen = "emptied"
            self._rows[test] = self._with(row, **{tree: (*getattr(row, tree), seen)})
        if tree == "base_form":
            self._add_unloaded(report)

    def excuse(self, excuses: Sequence[tuple[str, str]]) -> None:
        """Gives the builder's reasons to the tests that need one."""
        excuses = [
            (name, shortened(why, REASON_LENGTH, lambda _: " ... ")) for name, why in excuses if why.strip()
        ]
        needy = [test for test, row in self._rows.items() if test != COMMAND and _needs_excuse(row)]
        reasons = excused(needy, excuses)
        # A helper or a setting may be behind any test's failure.
        for name, why in excuses:
            if name in self._forms.shared:
                reasons = dict.fromkeys(needy, why) | reasons
        for test, reason in reasons.items():
            self._set(test, excuse=reason)
        # One test that no longer compiles takes its file with it, or the whole command.
        command_broke = any(seen in RED for seen in self._rows[COMMAND].base_form)
        if command_broke and excuses:
            self._set(COMMAND, covered=True)
            told = Row("written", "passed", work=("passed",), base_form=("failed",))
            self._rows |= {} if reasons else {name: replace(told, excuse=why) for name, why in excuses}
        units = set(map(unit_of, reasons))
        for test in needy:
            row = self._rows[test]
            stopped = "unloaded" in row.base_form or row.kind == "unit"
            if stopped and (unit_of(test) in units or (command_broke and excuses)):
                self._set(test, covered=True)

    def passes_under(self) -> set[str]:
        """The names of the tests that pass on the work."""
        return {
            name_of(self._id_on("work", test)) for test, row in self._rows.items() if "passed" in row.work
        }

    def contradicts_baseline(self) -> bool:
        return any(row.base and row.base[-1] != row.baseline for row in set(self._rows.values()))

    def groups(self, shown: Callable[[str], str]) -> tuple[Group, ...]:
        members: dict[Row, list[str]] = defaultdict(list)
        for test, row in self._rows.items():
            members[row].append(test)
        notable = [row for row in members if _is_notable(row)]
        room = min(max(NAMES // max(len(notable), 1), FEWEST_NAMES), MOST_NAMES)
        return tuple(
            Group(row, len(tests), tuple(map(shown, self._names(row, tests, room))) if row in notable else ())
            for row, tests in members.items()
        )

    def _names(self, row: Row, tests: list[str], room: int) -> Iterable[str]:
        """As the work has them, unless it is their base form that is in question."""
        tree: Tree = "base_form" if set(row.base_form) - {"passed"} else "work"
        return dict.fromkeys(self._id_on(tree, test) for test in islice(tests, room))

    def _new_row(self, test: str, report: "_Report") -> Row:
        row: Row = self._with(Row(), kind=report.kind(test), baseline=self._baseline.seen(test))
        return row

    def _deserves_row(self, test: str) -> bool:
        """A subtest adds nothing to its test's failure, unless that failed on the base as well."""
        return without_subtest(test) == test or self._baseline.tests.get(without_subtest(test)) in RED

    def _is_suspect(self, test: str) -> bool:
        """Whether the change to test code may affect it."""
        rerun, unit = self._forms.rerun, unit_of(test)
        return rerun is None or (unit in rerun and (unit, name_of(test)) not in self._forms.spared)

    def _stands_for(self, test: str, other: str, report: "_Report") -> bool:
        """Rows may come from the product's data, where a new one that passes does not make up for an old."""
        return report.seen(other) != "passed" or matching.is_same_case(test, other, self._forms)

    def _add_unloaded(self, report: "_Report") -> None:
        """Only its base form tells which tests a file has that does not load on the base."""
        found = [
            test
            for test in filter(self._deserves_row, report.tests)
            if self._baseline.seen(test) == "unloaded" and report.seen(test) != "skipped"
        ]
        taken = {*report.tests, *self._renamed.values()}
        spare = [
            test
            for test, row in self._rows.items()
            if row.kind == "test" and row.baseline in ("missing", "unloaded") and test not in taken
        ]
        heirs = matching.successors([test for test in found if test not in self._rows], spare, self._forms)
        self._renamed |= heirs
        for test in found:
            row = self._rows.get(heirs.get(test, test), Row(work=("missing",)))
            if test in heirs or not row.base_form:
                self._rows[test] = self._with(row, baseline="unloaded", base_form=(report.seen(test),))
        for heir in set(heirs.values()):
            del self._rows[heir]

    def _add_written(self) -> None:
        """Syntax speaks only for the tests that the runner does not report."""
        forms, loaded = self._forms, {unit_of(test) for test in self._baseline.tests if "::" in test}
        gone: dict[str, Seen] = {
            loss.test: "missing" for loss in forms.losses if loss.deleted or not self.units
        }
        gone |= dict.fromkeys(() if self.units else forms.emptied, "emptied")
        names = set(map(name_of, self._baseline.tests)) if gone else set()
        for test, seen in gone.items():
            if unit_of(test) not in loaded and name_of(test) not in names:
                self._rows[test] = Row("written", "passed", work=(seen,))

    def _having(self, rows: Collection[Row]) -> list[str]:
        wanted = set(rows)
        return [test for test, row in self._rows.items() if row in wanted]

    def _id_on(self, tree: Tree, test: str) -> str:
        return self._renamed.get(test, test) if tree in ("work", "new_tests") else test

    def _set(self, test: str, **fields: Any) -> None:
        self._rows[test] = self._with(self._rows[test], **fields)


class _Report:
    """What one run says of any test, those that it does not mention included."""

    def __init__(self, attempt: Attempt, by_name: bool = False) -> None:
        # Of a run that was cut, the command's own row is red. A run by name has no such row.
        self.tests = {} if by_name and attempt.results.fault else attempt.results.tests
        self.units = set(map(unit_of, self.tests))
        self._broke = attempt.broke
        # A folder that fails, or its conftest.py, stops all the tests below it.
        failed = (unit for unit in self.units if self.tests.get(unit) in RED)
        self._stopped = tuple(
            f"{unit.removesuffix('conftest.py').rstrip('/.')}/".lstrip("/") for unit in failed
        )

    def kind(self, test: str) -> Literal["test", "unit", "command"]:
        """A file that passes with no test in it is a script, and so a test itself."""
        if test == COMMAND:
            return "command"
        return "unit" if test == unit_of(test) and self.tests.get(test) != "passed" else "test"

    def ids(self) -> Iterable[str]:
        return dict.fromkeys([COMMAND, *sorted(self.units), *self.tests])

    def seen(self, test: str) -> Seen:
        if test == COMMAND:
            return "failed" if self._broke else "passed"
        if test in self.tests:
            return self.tests[test]
        if test in self.units:
            return "passed"
        unit, whole = unit_of(test), without_subtest(test)
        if whole != test and self.tests.get(whole) not in RED:
            return self.seen(whole)
        if unit in self.tests:
            return "unloaded" if self.tests[unit] in RED else "skipped"
        never_ran = unit not in self.units and (self._broke or unit.startswith(self._stopped))
        return "unloaded" if never_ran else "missing"


class _Definitions:
    """Tests that are known by their file, which for Go and Rust is not the unit that the runner names."""

    def __init__(self, tests: Collection[str], units: Collection[str]) -> None:
        self._keys = {(unit_of(test) if unit_of(test) in units else None, name_of(test)) for test in tests}

    def __contains__(self, test: str) -> bool:
        return bool(self._keys) and not self._keys.isdisjoint(
            {(unit_of(test), name_of(test)), (None, name_of(test))}
        )


def _needs_excuse(row: Row) -> bool:
    return row.baseline != "missing" and ("passed" not in row.work or bool(set(row.base_form) - {"passed"}))


def _is_notable(row: Row) -> bool:
    is_quiet = {row.baseline, *row.work, *row.base_form, *row.base, *row.new_tests} in (
        {"passed"},
        {"skipped"},
    )
    return row.was_red or not is_quiet
