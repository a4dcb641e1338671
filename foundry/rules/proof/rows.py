"""What one test's row means, or what must be run before that can be told.

Nobody is blamed for a test of the base until it has failed twice, and has just been seen to pass on the
base. Nothing is excused by the baseline, which may be days old, but only by a fresh failure on the base.
"""

from typing import Literal, NamedTuple

from foundry.events.proof import RED, Reading, Row, Seen, Tree

# How often a flaky test gets the chance to fail on the base too. The command's row costs a whole suite.
FLAKE_SAMPLES = 5
FLAKE_SAMPLES_OF_COMMAND = 2

Finding = Literal[
    # The work's fault.
    "failing",
    "lost",
    "broken",
    "edited_green",
    # Nobody's fault.
    "already_failing",
    "flaky_on_base",
    # Doubts.
    "changed",
    "removed",
    "unchecked",
    "flaky",
    "base_broke",
]


class Need(NamedTuple):
    """The test must run on `tree`, by name or with the `whole` suite."""

    tree: Tree
    whole: bool = False


def in_work(row: Row, suites_run: int) -> Need | Finding | None:
    """Does it pass under the commit's own command? `suites_run` counts whole runs on the work."""
    if row.was_red or any(seen in RED for seen in row.work):
        return _whose_failure(row, "work", row.work, suites_run)
    if "passed" in row.work or not _must_be_kept(row):
        return None
    if row.excuse:
        return "removed"
    if row.kind == "written":
        return "lost"
    if not row.base:
        return Need("base")
    # A test that the base now skips too was lost to the machine, not to the work.
    return None if row.base[-1] in ("skipped", "missing") else "lost"


def in_base_form(row: Row, suites_run: int) -> Need | Finding | None:
    """Does it pass on the new code, as the base wrote it?"""
    if row.baseline == "missing" or "passed" not in row.work:
        return None
    if not row.base_form:
        return Need("base_form") if row.suspect else None
    seen = row.base_form
    if row.baseline == "passed":
        seen = tuple(each if each in ("passed", *RED) else "failed" for each in seen)
    if not any(each in RED for each in seen):
        return None
    if row.baseline == "skipped" and row.base[-1:] in ((), ("skipped",)):
        # A test that expects a known bug fails once that is fixed, and it never passed on the base.
        return None if row.base else Need("base")
    if "missing" in row.base_form and row.base[-1:] in ((), ("missing",)):
        # An id that holds a time or a random value is missing from every later run.
        return None if row.base else Need("base")
    if row.excuse or row.covered:
        return "changed" if row.excuse else "unchecked"
    found = _whose_failure(row, "base_form", seen, suites_run)
    return "broken" if found == "failing" else "edited_green" if found == "already_failing" else found


def may_show_change(row: Row) -> bool:
    """Whether it is worth running on the base's code before the rest of the suite is."""
    is_candidate = row.baseline in ("missing", *RED) or row.edited
    return row.kind == "test" and is_candidate and _always_passed(row)


def shows_change(row: Row, reading: Reading) -> bool:
    """Whether it passes with the change, and fails without it."""
    if row.kind == "unit" or not row.new_tests or not _always_passed(row):
        return False
    seen = row.new_tests[0]
    if seen == "missing":
        return reading.stranded and row.baseline == "missing"
    if seen not in RED:
        return False
    if row.baseline in RED or (seen == "failed" and row.kind == "test"):
        return True
    # One import of a new name breaks a whole file, so that alone says nothing for a test that checks nothing.
    return reading.asserts and (row.kind == "command" or row.baseline == "missing" or row.edited)


def _always_passed(row: Row) -> bool:
    return set(row.work) == {"passed"} and not row.was_red


def _must_be_kept(row: Row) -> bool:
    """A unit that loads is kept by keeping its tests. Those of one that does not show in its base form."""
    if row.baseline == "unloaded":
        return row.kind == "test" and not {"passed", "failed", "absent"}.isdisjoint(row.base_form)
    return row.baseline in ("failed", "absent") or (row.baseline == "passed" and row.kind != "unit")


def _whose_failure(row: Row, tree: Tree, seen: tuple[Seen, ...], suites_run: int) -> Need | Finding:
    if "passed" in seen:
        return _red_and_green(row, tree, seen, suites_run)
    if row.baseline == "missing":
        return "failing"
    if row.baseline != "passed" and not row.base:
        return Need("base")
    # A test that fails where it could not even load before is not failing as it did.
    alike = [each in RED and (each == "unloaded") == (seen[0] == "unloaded") for each in row.base]
    if alike and all(alike):
        if row.baseline != "passed":
            return "already_failing"
        return Need("base") if len(row.base) < 2 else "base_broke"
    if len(seen) < 2:
        return Need(tree)
    if not row.base:
        return Need("base")
    return "base_broke" if any(alike) else "failing"


def _red_and_green(row: Row, tree: Tree, seen: tuple[Seen, ...], suites_run: int) -> Need | Finding:
    # Passing alone does not show that it passes after the other tests.
    if seen[0] != "passed" and suites_run < 2:
        return Need(tree, whole=True)
    if any(each in RED for each in row.base):
        return "flaky_on_base"
    samples = FLAKE_SAMPLES_OF_COMMAND if row.kind == "command" else FLAKE_SAMPLES
    if row.baseline != "missing" and len(row.base) < samples:
        return Need("base")
    return "failing" if seen[0] != "passed" and seen[-1] != "passed" else "flaky"
