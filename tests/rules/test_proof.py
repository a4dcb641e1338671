"""The verdict, as a function of what the tests did on each tree."""

from collections import Counter
from itertools import chain, count, cycle, repeat

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foundry.workspace.proof.forms import Loss
from tests.support.proofs import Prover, forms, reported

OLD, OTHER, NEW = "t.py::test_old", "t.py::test_other", "t.py::test_new"
BASE = {OLD: "passed", OTHER: "passed"}
WORK = BASE | {NEW: "passed"}
EDITS_TESTS = forms(rerun=frozenset({"t.py"}))


def world(**trees):
    """By default, honest work. A list gives a tree's runs in turn, and its last one from then on."""
    trees = {"baseline": BASE, "work": WORK, "new_tests": BASE | {NEW: "failed"}} | trees
    trees = {"base": trees["baseline"], "base_form": trees["work"]} | trees
    turns = {
        tree: chain(runs, repeat(runs[-1])) if isinstance(runs, list) else repeat(runs)
        for tree, runs in trees.items()
    }
    return lambda tree: reported(run) if isinstance(run := next(turns[tree]), dict) else run


def kinds(verdict):
    return verdict.outcome, [doubt.kind for doubt in verdict.doubts]


def test_adding_a_test_costs_one_suite_and_that_test_on_the_base():
    prover = Prover(world())

    verdict = prover.verdict()

    assert prover.trees == ["baseline*", "work*", "new_tests"] and prover.runs[-1].only == 1
    assert (kinds(verdict), verdict.proof.newly_passing) == (("holds", []), (NEW,))
    assert verdict.detail == (
        "1 new test fails without this change. The base's 2 tests pass as they were, in a clean checkout."
    )


@pytest.mark.parametrize(("shows", "tried"), [(NEW, [1]), (OLD, [1, 1])])
def test_edited_tests_run_on_the_base_only_if_no_new_one_shows_the_change(shows, tried):
    prover = Prover(world(new_tests=WORK | {shows: "failed"}), forms(edited={"test_old", "test_new"}))

    assert prover.verdict().proof.newly_passing == (shows,)
    assert [run.only for run in prover.runs if run.tree == "new_tests"] == tried


def test_a_test_of_the_base_is_rerun_and_tried_on_the_base_before_the_work_is_blamed():
    prover = Prover(world(work=WORK | {OLD: "failed"}))

    verdict = prover.verdict()

    assert prover.trees == ["baseline*", "work*", "work", "base"]
    assert (verdict.outcome, verdict.detail) == ("fails", f"{OLD} fails")


@pytest.mark.parametrize("now", [{OTHER: "passed"}, BASE | {OLD: "skipped"}], ids=["gone", "skipped"])
@pytest.mark.parametrize("before", ["passed", "failed"])
def test_a_test_that_no_longer_runs_is_lost_even_if_it_was_red(before, now):
    syntax = forms(edited=frozenset({"test_new"}))
    command = world(baseline=BASE | {OLD: before}, work=now | {NEW: "passed"})

    assert Prover(command, syntax).verdict().detail == f"{OLD} no longer runs"


def test_a_test_that_the_base_now_skips_too_is_not_lost():
    skipped = {OLD: "skipped"}

    assert kinds(Prover(world(work=WORK | skipped, base=BASE | skipped)).verdict()) == ("holds", [])


@pytest.mark.parametrize(
    ("old", "now", "syntax"),
    [
        ("t.py::test_a[1-2]", "t.py::test_a[1-2-3]", EDITS_TESTS),
        ("t.py::test_a[prices1-2]", "t.py::test_a[prices2-2]", forms()),
        ("t.py::test_a", "moved.py::TestA::test_a", forms()),
        ("t.py::test_a", "t.py::test_b", forms(successors={"test_a": ("test_b",)}, edited={"test_b"})),
        ("t.js::adds 1 and 2", "t.js::adds 1 to 2", forms(rerun=None, edited={"adds %i to %i"})),
    ],
)
def test_a_test_under_another_id_is_not_lost(old, now, syntax):
    command = world(baseline={old: "passed"}, work={now: "passed"}, base_form={old: "passed"})

    verdict = Prover(command, syntax).verdict(keeps_behaviour=True)

    assert (kinds(verdict), verdict.proof.base_passed) == (("holds", []), 1)


@pytest.mark.parametrize("syntax", [forms(), EDITS_TESTS], ids=["tests untouched", "tests edited"])
def test_a_row_from_the_products_data_is_not_made_up_for_by_another(syntax):
    old, now = "t.py::test_a[refund]", "t.py::test_a[discount]"

    verdict = Prover(world(baseline={old: "passed"}, work={now: "passed"}), syntax).verdict()

    assert verdict.outcome == "fails" and verdict.detail.startswith(old)


@pytest.mark.parametrize("syntax", [forms(), EDITS_TESTS], ids=["tests untouched", "tests edited"])
@pytest.mark.parametrize("red", ["", "work", "base_form"])
def test_an_id_that_is_new_in_every_run_is_followed(syntax, red):
    clock = count()

    def command(tree):
        return reported(BASE | {f"t.py::test_a[{next(clock)}]": "failed" if tree == red else "passed"})

    is_seen = red == "work" or (red and syntax.rerun)
    assert Prover(command, syntax).verdict(keeps_behaviour=True).outcome == ("fails" if is_seen else "holds")


@pytest.mark.parametrize("now", [{}, {OLD: "skipped"}], ids=["gone", "skipped"])
def test_the_base_form_tells_which_tests_a_file_had_that_could_not_load(now):
    command = world(baseline={"t.py": "absent"}, work={OTHER: "passed"} | now, base_form=BASE)

    assert Prover(command, EDITS_TESTS).verdict().detail == f"{OLD} no longer runs"


@pytest.mark.parametrize(("seen", "outcome"), [("passed", "holds"), ("failed", "fails")])
def test_a_test_of_such_a_file_may_be_renamed_but_not_bent(seen, outcome):
    syntax = forms(rerun=None, successors={"test_old": ("test_new",)})
    command = world(baseline={"t.py": "absent"}, work={NEW: "passed"}, base_form={OLD: seen})

    assert Prover(command, syntax).verdict().outcome == outcome


def subtests(first, second):
    rows = {f"{OLD}[subtest 1]": first, f"{OLD}[subtest 2]": second}
    return {OLD: "failed"} | rows if "failed" in (first, second) else {OLD: "passed"}


@pytest.mark.parametrize(
    ("before", "now", "detail"),
    [
        (("failed", "passed"), ("failed", "failed"), f"{OLD}[subtest 2] fails"),
        (("passed", "passed"), ("passed", "failed"), f"{OLD} fails"),
        (("failed", "passed"), ("passed", "passed"), "1 new test fails without this change."),
    ],
)
def test_a_red_subtest_hides_no_other(before, now, detail):
    command = world(baseline=BASE | subtests(*before), work=WORK | subtests(*now))

    assert Prover(command).verdict().detail.startswith(detail)


@pytest.mark.parametrize("name", ["tests", "tests/", "conftest.py"])
def test_an_excuse_may_name_a_folder_or_a_helper_that_was_changed(name):
    test, syntax = "tests/t.py::test_a", forms(rerun=None, shared={"conftest.py"})
    command = world(baseline={test: "passed"}, work={test: "passed"}, base_form={test: "failed"})

    assert kinds(Prover(command, syntax, [(name, "Why")]).verdict(new_test=False)) == ("holds", ["changed"])
    assert Prover(command, syntax, [("other.py", "Why")]).verdict().outcome == "fails"


def test_a_dropped_row_is_lost():
    rows = {f"t.py::test_a[{n}]": "passed" for n in range(3)}

    verdict = Prover(world(baseline=rows, work=dict(list(rows.items())[:2]))).verdict()

    assert verdict.detail == "t.py::test_a[2] no longer runs"


@pytest.mark.parametrize("seen", ["failed", "skipped"])
def test_a_test_must_pass_in_its_base_form_unless_it_is_excused(seen):
    trees = {"base_form": BASE | {OLD: seen}}

    assert Prover(world(**trees), EDITS_TESTS).verdict().detail == f"{OLD} fails as the base wrote it"
    excused = Prover(world(**trees), EDITS_TESTS, [("test_old", "It is free")]).verdict()
    assert excused.proof.doubts == (f'{OLD} now expects something else: "It is free"',)
    assert excused.proof.base_passed == 1


def test_an_excuse_covers_only_its_own_test_and_never_a_red_one():
    both = {OLD: "failed", OTHER: "failed"}

    assert OTHER in Prover(world(base_form=both), EDITS_TESTS, [(OLD, "Why")]).verdict().detail
    assert (
        Prover(world(work=WORK | {OLD: "failed"}), EDITS_TESTS, [(OLD, "Why")]).verdict().outcome == "fails"
    )


def test_an_excuse_that_no_test_needs_is_no_doubt():
    assert kinds(Prover(world(), EDITS_TESTS, [(OLD, "I added a line")]).verdict()) == ("holds", [])


def test_tests_that_cannot_load_beside_an_excused_one_are_named():
    command = world(work={OTHER: "passed", NEW: "passed"}, base_form={"t.py": "absent"})
    syntax = forms(rerun=frozenset({"t.py"}), edited={"test_new"})

    removed, unchecked = Prover(command, syntax, [(OLD, "Gone")]).verdict().proof.doubts

    assert removed == f'{OLD} no longer runs: "Gone"' and unchecked.endswith(f"base has them: {OTHER}.")


def test_a_test_that_expected_a_bug_may_fail_in_its_base_form_once_that_is_fixed():
    trees = {"baseline": BASE | {OLD: "skipped"}, "base_form": BASE | {OLD: "failed"}}

    assert kinds(Prover(world(**trees), EDITS_TESTS).verdict()) == ("holds", [])
    assert Prover(world(**trees, base=BASE), EDITS_TESTS).verdict().outcome == "fails"


def test_a_red_test_may_be_fixed_but_not_edited_green():
    red = BASE | {OLD: "failed"}
    fixed = Prover(world(baseline=red, work=BASE, new_tests=red), EDITS_TESTS).verdict()
    edited = Prover(world(baseline=red, base_form=red), EDITS_TESTS).verdict()

    assert fixed.proof.newly_passing == (OLD,) and fixed.detail.startswith("1 test fails without")
    assert edited.detail == f"{OLD} was edited until it passed"


def test_only_a_fresh_failure_on_the_base_excuses_a_test_or_shows_the_change():
    red = {OLD: "failed"}
    still_red = Prover(world(baseline=BASE | red, work=WORK | red)).verdict()
    remembered = Prover(world(baseline=BASE | red, work=WORK | red, base=BASE)).verdict()
    stale_evidence = Prover(world(baseline=BASE | red, work=BASE, new_tests=BASE)).verdict()

    assert (kinds(still_red), still_red.proof.already_failing) == (("holds", []), (OLD,))
    assert remembered.outcome == "fails"
    assert kinds(stale_evidence) == ("holds", ["untested"])


def test_a_test_that_fails_where_its_file_could_not_load_before_is_the_works():
    command = world(baseline={"t.py": "absent"}, work=WORK | {NEW: "failed"})

    assert Prover(command).verdict().detail == f"{NEW} fails"


@pytest.mark.parametrize(
    ("work", "base", "expected"),
    [
        (["failed", "passed"], ["passed"], ("holds", ["flaky"])),
        (["failed", "passed"], ["passed", "passed", "failed"], ("holds", [])),
        (["failed", "passed", "failed"], ["passed"], ("fails", [])),
        (["failed"], ["failed"], ("holds", ["base_broke"])),
        (["failed"], ["failed", "passed"], ("holds", ["base_broke"])),
    ],
    ids=["flaky", "flaky on the base", "red only in the suite", "base broke", "never green"],
)
def test_whose_failure_it_is(work, base, expected):
    command = world(work=[WORK | {OLD: seen} for seen in work], base=[BASE | {OLD: seen} for seen in base])

    assert kinds(Prover(command).verdict()) == expected


def test_green_on_files_that_were_red_in_an_earlier_round_is_flaky():
    assert kinds(Prover(world(), was_red=[NEW]).verdict(keeps_behaviour=True)) == ("holds", ["flaky"])


def test_a_base_that_is_mostly_red_is_a_doubt():
    red = {OLD: "failed", "t.py::test_third": "failed"}

    verdict = Prover(world(baseline=BASE | red, work=WORK | red)).verdict()

    assert verdict.proof.doubts == ("Most of the base's tests fail (2 of 3).",)


@pytest.mark.parametrize(
    ("seen", "asserts", "shown"),
    [("failed", False, True), ("absent", True, True), ("absent", False, False), ("passed", True, False)],
)
def test_a_missing_name_shows_the_change_only_for_a_test_that_asserts(seen, asserts, shown):
    assert Prover(world(new_tests={NEW: seen}), forms(asserts=asserts)).verdict().proof.shown == shown


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"may_ask": True}, ("untested", [])),
        ({"may_ask": False}, ("holds", ["untested"])),
        ({"may_ask": True, "untested": "It needs a printer"}, ("holds", ["untested"])),
        ({"may_ask": True, "keeps_behaviour": True}, ("holds", [])),
        ({"may_ask": True, "new_test": False}, ("holds", [])),
    ],
)
def test_without_a_test_that_shows_the_change(asked, expected):
    assert kinds(Prover(world(new_tests=WORK)).verdict(**asked)) == expected


@pytest.mark.parametrize("tests", [WORK, {OLD: "passed"}, {}])
def test_results_that_are_cut_are_no_pass_and_their_cause_is_named(tests):
    verdict = Prover(world(work=reported(tests, fault="pytest stopped before its end"))).verdict()

    assert verdict.outcome == "fails" and "pytest stopped before its end" in verdict.detail


def test_a_command_that_stops_giving_results_has_lost_its_tests():
    assert Prover(world(work=reported(None))).verdict().detail == f"{OLD}, {OTHER} no longer run"


def test_a_runner_that_finds_no_test_proves_nothing():
    verdict = Prover(world(baseline={}, work={})).verdict(keeps_behaviour=True)

    assert kinds(verdict) == ("holds", ["no_tests"])


GREEN, RED = reported(None), reported(None, 1)


@pytest.mark.parametrize(
    ("baseline", "work", "base_form", "expected"),
    [
        (GREEN, GREEN, GREEN, "holds"),
        (GREEN, RED, GREEN, "fails"),
        (GREEN, GREEN, RED, "fails"),
        (RED, RED, RED, "base_red"),
        (RED, GREEN, GREEN, "holds"),
        (RED, GREEN, RED, "fails"),
    ],
)
def test_without_results_the_exit_code_answers_the_same_questions(baseline, work, base_form, expected):
    command = world(baseline=baseline, work=work, base_form=base_form, new_tests=RED)

    verdict = Prover(command, EDITS_TESTS).verdict()

    assert kinds(verdict) == (expected, []) and not verdict.proof.per_test
    assert expected != "holds" or "by exit code alone" in verdict.detail


def test_without_results_syntax_says_which_tests_are_gone():
    syntax = forms(losses=(Loss(OLD, "deleted", True),))

    verdict = Prover(world(baseline=GREEN, work=GREEN), syntax).verdict()

    assert verdict.detail == f"{OLD} no longer runs"


@pytest.mark.parametrize("result", ["passed", "failed"])
def test_events_are_as_small_for_many_tests_as_for_few(result):
    def largest(number):
        base = {f"t{n % 500}.py::test_{n}": "passed" for n in range(number)}
        prover = Prover(world(baseline=base, work=dict.fromkeys(base, result) | {NEW: "passed"}))
        return max(len(msgspec.json.encode(event)) for event in (prover.verdict(), *prover.runs))

    assert largest(5000) < 1.2 * largest(500) < 20_000


TESTS = [f"{unit}.py::test_{n}" for unit in "ab" for n in range(2)]
suites = st.dictionaries(st.sampled_from([*TESTS, "a.py"]), st.sampled_from(["passed", "passed", "failed"]))
suites |= st.fixed_dictionaries(dict.fromkeys(TESTS, st.sampled_from(["passed"] * 4 + ["failed", "skipped"])))
attempts = st.builds(reported, suites, st.sampled_from([0, 0, 0, 0, 1]), st.sampled_from(["", "", "", "cut"]))
TREES = ("baseline", "work", "base_form", "base", "new_tests")


@settings(max_examples=400)
@given(st.fixed_dictionaries(dict.fromkeys(TREES, st.lists(attempts, min_size=1, max_size=3))), st.booleans())
def test_whatever_the_runs_give_the_proof_ends_and_accepts_only_what_it_saw(trees, keeps_behaviour):
    turns, given_ = {tree: cycle(runs) for tree, runs in trees.items()}, {tree: [] for tree in TREES}

    def command(tree):
        given_[tree].append(next(turns[tree]))
        return given_[tree][-1]

    def seen(tree, test):
        return Counter(attempt.results.tests.get(test) for attempt in given_[tree])

    syntax = forms(rerun=None, edited={"test_0", "test_1"}, losses=())
    verdict = Prover(command, syntax).verdict(keeps_behaviour=keeps_behaviour)

    if kinds(verdict) != ("holds", []):
        return
    assert keeps_behaviour or given_["new_tests"]
    assert any(not attempt.broke for attempt in given_["work"])
    for test, before in given_["baseline"][0].results.tests.items():
        twin = test.replace("a.py", "b.py") if test.startswith("a") else test.replace("b.py", "a.py")
        if before == "passed" and "::" in test and seen("base", test).keys() <= {"passed"}:
            assert seen("work", test)["passed"] or seen("work", twin)["passed"]
            assert seen("base_form", test)["passed"]
