"""The verdict on a piece of work, as a pure function of the test runs so far.

`judge` answers with the next run that it needs, until it has a verdict. It asks, in this order:

1. Does the commit itself pass, and does its own command still run the base's tests?
2. Do those tests pass on the new code in their base form?
3. Does some test fail on the base's code, and pass on the new?

`rows` says whose failure each red test is. A question is asked only if the ones before it came out well.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from foundry.events.proof import RED, Doubt, Group, Judgement, Row, TestsJudged, TestsRun, Tree
from foundry.rules.commands import NOT_FOUND
from foundry.rules.proof import rows, wording
from foundry.rules.proof.rows import Finding, Need
from foundry.rules.proof.tally import FAULTS, Tally


class Questions(NamedTuple):
    """What is asked of the work, and what its builder has said.

    A merge asks only whether the tests pass, so it leaves out `base_tests` and `new_test`. `may_ask` says
    that the builder can still be asked for a test. `doubts` stand from earlier rounds.
    """

    phase: str | None
    name: str
    base_tests: bool = False
    new_test: bool = False
    may_ask: bool = False
    keeps_behaviour: bool = False
    claimed_late: bool = False
    untested: str = ""
    doubts: tuple[Doubt, ...] = ()


class Trial(NamedTuple):
    """A run of the tests that have one of `rows`, or of all. A rerun waits until it is `alone`."""

    tree: Tree
    rows: tuple[Row, ...] | None = None
    alone: bool = False


def judge(runs: Sequence[TestsRun], asked: Questions) -> Trial | TestsJudged:
    if not runs:
        return Trial("baseline")
    if runs[-1].tree in ("baseline", "base") and (reason := unusable(runs[-1])):
        return _verdict(asked, runs[-1], "unjudged", reason)
    if len(runs) == 1:
        return Trial("work")
    if verdict := _cut_short(runs[0], runs[1], asked):
        return verdict
    tally = Tally(runs)
    for question, tree in ((rows.in_work, "work"), (rows.in_base_form, "base_form"))[: 1 + asked.base_tests]:
        if trial := _weigh(tally, question, tally.suites_run(tree), asked):
            return trial
        if verdict := _failure(tally, asked):
            return verdict
    if asked.new_test and (trial := _seek_evidence(tally, asked)):
        return trial
    return _success(tally, asked)


def unusable(base: TestsRun) -> str | None:
    """Why nothing can be compared with the base, if this run of it shows that."""
    if not base.set_up:
        return f"setup failed in a clean checkout of the base: {wording.report(base)}"
    if base.fault and base.exit_code == 0 and base.tree == "baseline":
        return f"the tests of the base gave no usable results: {base.fault}"
    return None


def _cut_short(baseline: TestsRun, work: TestsRun, asked: Questions) -> TestsJudged | None:
    """What no further run could change, or what is too slow to try again."""
    if work.set_up and work.exit_code == baseline.exit_code == NOT_FOUND:
        return _verdict(asked, work, "unjudged", f"a program was not found: {wording.report(work)}")
    if not work.set_up or work.exit_code is None:
        base_too = work.set_up and baseline.exit_code is None
        return _verdict(
            asked, work, "base_red" if base_too else "fails", *wording.stopped_early(work, base_too)
        )
    return None


def _weigh(
    tally: Tally, question: Callable[[Row, int], Need | Finding | None], suites_run: int, asked: Questions
) -> Trial | None:
    """Notes each group's finding, unless some group needs another run first."""
    needs: dict[Need, list[Row]] = {}
    found: list[tuple[Finding, Group]] = []
    for group in tally.table:
        answer = question(group.row, suites_run)
        if not asked.base_tests and not any(seen in RED for seen in group.row.work):
            continue
        if isinstance(answer, Need):
            needs.setdefault(answer, []).append(group.row)
        elif answer:
            found.append((answer, group))
    if not needs:
        tally.note(found)
        return None
    # The base comes last, so that one run of it serves every test that is still red by then.
    need = min(needs, key=lambda need: (need.tree == "base", need.whole))
    whole = need.whole or any(row.kind == "command" for row in needs[need])
    is_rerun = need.tree == "base" or any(run.tree == need.tree for run in tally.runs)
    return Trial(need.tree, None if whole else tuple(needs[need]), alone=is_rerun)


def _failure(tally: Tally, asked: Questions) -> TestsJudged | None:
    at_fault = any(map(tally.groups, FAULTS))
    if not at_fault and not (tally.command_red_on_base and not tally.passed_in_work):
        return None
    doubts = _merged(asked.doubts, wording.flakiness(tally))
    detail, evidence, quoted = wording.failure(tally) if at_fault else wording.red_like_base(tally)
    verdict = _verdict(asked, quoted, "fails" if at_fault else "base_red", detail, evidence)
    return replace(verdict, proof=tally.proof(asked.keeps_behaviour, doubts), doubts=doubts)


def _seek_evidence(tally: Tally, asked: Questions) -> Trial | None:
    """New tests are tried first, and then edited ones. The whole suite is tried only to spare a doubt."""
    if tally.showing or tally.suites_run("new_tests"):
        return None
    likely = tuple(group.row for group in tally.table if rows.may_show_change(group.row))
    if untried := tuple(row for row in likely if not row.new_tests):
        return Trial("new_tests", tuple(row for row in untried if row.baseline != "passed") or untried)
    red_before = any(group.row.kind == "command" and group.row.baseline in RED for group in tally.table)
    unreported = tally.reading.asserts and not likely
    could_differ = red_before or unreported or not tally.reading.only_adds
    return Trial("new_tests") if could_differ and not asked.keeps_behaviour else None


def _success(tally: Tally, asked: Questions) -> TestsJudged:
    work = tally.first_run("work")
    doubts = _merged(wording.doubts(tally), asked.doubts)
    if asked.new_test and not tally.showing and not asked.keeps_behaviour:
        if asked.may_ask and not asked.untested:
            lasting = _merged(asked.doubts, wording.flakiness(tally))
            verdict = _verdict(asked, work, "untested", *wording.ask_for_test(tally))
            return replace(verdict, proof=tally.proof(False, lasting), doubts=lasting)
        doubts = (*doubts, wording.untested(asked.untested, asked.claimed_late))
    proof = tally.proof(asked.keeps_behaviour, doubts)
    return replace(_verdict(asked, work, "holds", wording.summary(tally, proof)), proof=proof, doubts=doubts)


def _verdict(
    asked: Questions, quoted: TestsRun, outcome: Judgement, detail: str, evidence: str = ""
) -> TestsJudged:
    return TestsJudged(
        asked.phase, asked.name, outcome, detail, evidence, excerpt=quoted.excerpt, output=quoted.output
    )


def _merged(*doubts: Iterable[Doubt]) -> tuple[Doubt, ...]:
    return tuple(dict.fromkeys(doubt for some in doubts for doubt in some))
