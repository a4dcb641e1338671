"""The proof in plain words: for the builder when it fails, and for a person when it holds."""

import json
from collections.abc import Iterator

from foundry.events.proof import RED, Doubt, Group, Proof, TestsRun
from foundry.events.values import command_line
from foundry.rules import commands
from foundry.rules.proof.tally import FAULTS, Tally, count, names, telling, tests_first
from foundry.text import counted, listed, shortened

TESTS_LISTED = 20
DOUBTS_LISTED = 10

_RULES = {
    "failing": "These fail:",
    "lost": "These tests of the base no longer run under the test command, or no longer check anything:",
    "broken": "These pass on the base, but not on your code when they are run as the base has them, "
    "with its test files, helpers, snapshots and runner settings:",
    "edited_green": "These fail on the base, and pass now only because tests or their settings were edited:",
}
_HOW_TO_DECLARE = (
    "Put the code right and restore the tests, unless the request itself changes what they expect or how "
    "they reach the code (by moving a module, say). In that case keep your edits, and name each test, its "
    "file or its folder in `tests_changed`, or in `tests_removed` if it is obsolete, as in {}. "
    "A person then has to judge the work."
)


def report(run: TestsRun) -> str:
    return commands.report(run.command, run.exit_code, run.excerpt, run.output)


def stopped_early(work: TestsRun, base_too: bool) -> tuple[str, str]:
    detail = commands.verdict(work.command, work.exit_code) + (", as on the base" if base_too else "")
    return detail if work.set_up else f"before the tests, {detail}", f"{report(work)}\n\n{commands.CLEAN}"


def failure(tally: Tally) -> tuple[str, str, TestsRun]:
    """The reason in one line, the evidence for the builder, and the run whose output that quotes."""
    in_base_form = not tally.groups("failing", "lost")
    runs = [run for run in tally.runs if run.tree == ("base_form" if in_base_form else "work")]
    quoted = next((run for run in runs if run.failures or run.exit_code != 0 or run.fault), runs[0])
    found = {finding: groups for finding in FAULTS if (groups := _to_name(tally.groups(finding)))}
    detail = "; ".join(_fault(finding, groups, quoted) for finding, groups in found.items())
    parts = [detail]
    for finding, groups in found.items():
        if groups[0].row.kind != "command":
            parts.append("\n".join([_RULES[finding], *_listing(groups, quoted)]))
    if declarable := [groups[0].tests[0] for finding, groups in found.items() if finding != "failing"]:
        parts.append(_HOW_TO_DECLARE.format(json.dumps({"test": declarable[0], "reason": "<why>"})))
    if tally.already_failing:
        parts.append(leave_alone(tally.already_failing))
    parts.append(commands.CLEAN)
    if found.keys() != {"lost"} or quoted.exit_code != 0:
        parts.append(commands.quotation(quoted.command, quoted.excerpt, quoted.output))
    return detail, "\n\n".join(parts), quoted


def red_like_base(tally: Tally) -> tuple[str, str, TestsRun]:
    work = tally.first_run("work")
    detail = f"{_how_it_ended(work)}, and it fails on the base too"
    advice = "Without results for each test, the work can be judged only once the command passes."
    quotation = commands.quotation(work.command, work.excerpt, work.output)
    return detail, "\n\n".join([f"{detail}. {advice}", commands.CLEAN, quotation]), work


def leave_alone(red: list[Group]) -> str:
    tests = _some(red, TESTS_LISTED)
    return f"These already fail on the base, so leave them unless the request is about them: {tests}"


def ask_for_test(tally: Tally) -> tuple[str, str]:
    detail = "no test shows the change"
    tried = [
        g for g in tally.table if g.row.kind == "test" and g.row.baseline == "missing" and g.row.new_tests
    ]
    new = (
        f" These new tests pass without it, or assert nothing: {_some(tried, TESTS_LISTED)}." if tried else ""
    )
    if helpers := tally.reading.helpers:
        new += f" These count as part of the tests, and not of the change: {', '.join(helpers)}."
    return detail, (
        f"{detail}\n\nThe tests pass, but none of them fails without your change.{new} Add a test that fails "
        "on the base's code and passes on yours, and that the test command runs. "
        "If no test can show this change, say why in `untested`."
    )


def untested(reason: str, claimed_late: bool) -> Doubt:
    text = "No test fails without this change."
    if reason:
        text += f' The builder says that none can: "{_one_line(reason)}"'
    elif claimed_late:
        text += " The builder says that it keeps behaviour, but did not say so in its first report."
    return Doubt("untested", text)


def doubts(tally: Tally) -> Iterator[Doubt]:
    yield from _excused(tally)
    yield from flakiness(tally)
    reading, work = tally.reading, tally.first_run("work")
    if reading.unmovable:
        edited = listed(reading.unmovable, 3)
        yield Doubt("unmovable", f"{edited} was edited inside a source file, and could not be run as it was.")
    if reading.gutted:
        weakened = listed(reading.gutted, 3)
        yield Doubt("gutted", f"A repair deleted or weakened {weakened}, which this run wrote and saw fail.")
    red = count(group for group in tally.groups("already_failing") if group.row.kind != "command")
    if red > tally.base_passed:
        yield Doubt("base_red", f"Most of the base's tests fail ({red} of {red + tally.base_passed}).")
    if tally.command_red_on_base:
        unknown = "so whatever it checks besides the tests was not judged"
        yield Doubt("base_red", f"{_how_it_ended(work)}, and it fails on the base too, {unknown}.")
    if work.counts and not tally.passed_in_work and not red:
        yield Doubt("no_tests", f"`{command_line(work.command)}` passed, but ran no test.")


def flakiness(tally: Tally) -> Iterator[Doubt]:
    if flaky := tests_first(tally.groups("flaky")):
        yield Doubt("flaky", f"Flaky: {_some(flaky)} failed, and then passed on the same files.")
    if broke := _to_name(tally.groups("base_broke")):
        cause = "The work may have broken something that they share, such as a database."
        yield Doubt(
            "base_broke", f"{_some(broke)} passed on the base before, and now fails there too. {cause}"
        )


def summary(tally: Tally, proof: Proof) -> str:
    """What holds. Doubts are told apart from this."""
    sentences = []
    if number := proof.newly_passing_count:
        new = "new " * all(group.row.baseline == "missing" for group in tally.showing)
        sentences.append(f"{counted(number, f'{new}test')} fail{'s' * (number == 1)} without this change.")
    elif proof.shown:
        sentences.append("The test command fails without this change.")
    if proof.keeps_behaviour:
        sentences.append("Meant to keep behaviour.")
    sentences.append(_base_holds(tally, proof))
    if tally.already_failing:
        sentences.append(f"Already failing on the base: {_some(tally.already_failing)}.")
    if flaky := tests_first(tally.groups("flaky_on_base")):
        sentences.append(f"Flaky on the base too: {_some(flaky)}.")
    return " ".join(sentences)


def _base_holds(tally: Tally, proof: Proof) -> str:
    if not proof.per_test:
        return "The tests pass in a clean checkout, judged by exit code alone (no results for each test)."
    if proof.base_passed == 0:
        return f"{counted(tally.passed_in_work, 'test')} passed in a clean checkout, none of them the base's."
    others = "other " * bool(proof.excused or proof.already_failing)
    if proof.base_passed == 1:
        return f"The base's 1 {others}test passes as it was, in a clean checkout."
    return f"The base's {proof.base_passed:,} {others}tests pass as they were, in a clean checkout."


def _excused(tally: Tally) -> Iterator[Doubt]:
    """A doubt for each reason that the builder gave."""
    by_reason: dict[tuple[str, str], list[Group]] = {}
    for finding in ("changed", "removed"):
        for group in tally.groups(finding):
            by_reason.setdefault((finding, group.row.excuse), []).append(group)
    told = list(by_reason.items())
    for (kind, reason), groups in told[:DOUBTS_LISTED]:
        tests, one = _some(tests_first(groups)), count(tests_first(groups)) == 1
        if kind == "removed":
            yield Doubt("removed", f'{tests} no longer run{"s" * one}: "{_one_line(reason)}"')
        elif any("unloaded" in group.row.base_form for group in groups):
            was = "it was" if one else "they were"
            yield Doubt("changed", f'{tests} can no longer be run as {was}: "{_one_line(reason)}"')
        else:
            yield Doubt("changed", f'{tests} now expect{"s" * one} something else: "{_one_line(reason)}"')
    if rest := [group for _, groups in told[DOUBTS_LISTED:] for group in tests_first(groups)]:
        yield Doubt("changed", f"Also changed or removed, for reasons of their own: {_some(rest)}.")
    unchecked = tests_first(tally.groups("unchecked"))
    if unchecked and (unchecked[0].row.kind == "test" or not told):
        yield Doubt(
            "changed", f"Because of that, these could not be run as the base has them: {_some(unchecked)}."
        )


def _fault(finding: str, groups: list[Group], quoted: TestsRun) -> str:
    if groups[0].row.kind == "command":
        in_base_form = " with the base's tests and runner settings" if finding != "failing" else ""
        return _how_it_ended(quoted) + in_base_form
    one = count(groups) == 1
    fail = "fails" if one else "fail"
    how = {
        "failing": fail,
        "lost": f"no longer run{'s' * one}",
        "broken": f"{fail} as the base wrote {'it' if one else 'them'}",
        "edited_green": f"{'was' if one else 'were'} edited until {'it' if one else 'they'} passed",
    }
    return f"{_some(groups)} {how[finding]}" + (f" ({quoted.fault})" if quoted.fault else "")


def _how_it_ended(run: TestsRun) -> str:
    if run.fault:
        return f"`{command_line(run.command)}` gave no usable results ({run.fault.rstrip('.')})"
    return commands.verdict(run.command, run.exit_code)


def _to_name(groups: list[Group]) -> list[Group]:
    """The tests and files to speak of, or else the command."""
    groups = telling(groups)
    groups = [group for group in groups if group.row.kind != "command"] or groups
    return groups if any(seen in RED for g in groups for seen in g.row.work) else tests_first(groups)


def _listing(groups: list[Group], run: TestsRun) -> Iterator[str]:
    shown = names(groups)[:TESTS_LISTED]
    for test in shown:
        yield f"- {test}" + (f": {run.failures[test]}" if run.failures.get(test) else "")
    if more := count(groups) - len(shown):
        yield f"- and {more:,} more"


def _some(groups: list[Group], most: int = 3) -> str:
    return listed(names(groups), most, count(groups))


def _one_line(words: str) -> str:
    return shortened(" ".join(words.split()), 300, lambda _: " ... ")
