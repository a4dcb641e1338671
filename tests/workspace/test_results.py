"""Per-test results from real runs of pytest and unittest, and from JUnit XML."""

import subprocess
import sys
import sysconfig
import tracemalloc
from pathlib import Path

import pytest

from foundry.workspace.proof.runners import Recorder
from tests.support.recording import Checkout, environment

PYTEST, UNITTEST = "python -m pytest", "python -m unittest"
BOTH = pytest.mark.parametrize("command", [PYTEST, UNITTEST])


@pytest.fixture
def checkout(tmp_path):
    # Plugins such as Hypothesis take longer to load than these suites take to run.
    env = environment(Path(sys.executable).parent) | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return Checkout(tmp_path.resolve(), env).write({"tests/__init__.py": ""})


def case(*bodies):
    methods = "".join(f"    def test_{n}(self):\n        {body}\n" for n, body in enumerate(bodies))
    return f"import os, subprocess, sys, unittest\nclass T(unittest.TestCase):\n{methods}"


CLASSES = """
import unittest

class TestCart(unittest.TestCase):
    def test_fails(self): self.assertEqual(1, 2, "NameError: x is not defined")
    def test_lacks(self): unittest.discount
    def test_none(self): None.total
    def test_passes(self): pass
    @unittest.skip("later")
    def test_skipped(self): pass
    @unittest.expectedFailure
    def test_expected(self): self.fail()
    def test_subtests(self):
        for n in range(3):
            with self.subTest(n): self.assertNotEqual(n, 1)
    def test_skips_a_subtest(self):
        with self.subTest(0): self.skipTest("later")
        with self.subTest(1): pass

class TestSetUp(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError("no database")
    def test_it(self): pass

class TestTearDown(unittest.TestCase):
    def tearDown(self): raise OSError("leak")
    def test_it(self): pass
"""
SUITE = {
    "tests/test_broken.py": "def (",
    "tests/test_cart.py": CLASSES,
    "tests/test_import.py": "from os import discount",
    "tests/test_skipped.py": "import unittest\nraise unittest.SkipTest('later')",
}
SUITE_RESULTS = {
    "tests/test_broken.py": "failed",
    "tests/test_cart.py::TestCart::test_fails": "failed",
    "tests/test_cart.py::TestCart::test_lacks": "absent",
    "tests/test_cart.py::TestCart::test_none": "failed",
    "tests/test_cart.py::TestCart::test_passes": "passed",
    "tests/test_cart.py::TestCart::test_skipped": "skipped",
    "tests/test_cart.py::TestCart::test_expected": "skipped",
    "tests/test_cart.py::TestCart::test_subtests": "failed",
    "tests/test_cart.py::TestCart::test_subtests[subtest [0]]": "passed",
    "tests/test_cart.py::TestCart::test_subtests[subtest [1]]": "failed",
    "tests/test_cart.py::TestCart::test_subtests[subtest [2]]": "passed",
    "tests/test_cart.py::TestCart::test_skips_a_subtest": "passed",
    "tests/test_cart.py::TestSetUp::test_it": "failed",
    "tests/test_cart.py::TestTearDown::test_it": "failed",
    "tests/test_import.py": "absent",
    "tests/test_skipped.py": "skipped",
}
SCRIPT = "import sys, unittest as u; r = u.TextTestRunner(failfast=True).run(u.TestLoader().discover('.'))"
COMMANDS = [
    "pytest -x -q",
    f"{PYTEST} --stepwise --tb=no",
    f"{PYTEST} -p xdist -n 2 -x",
    f"cd tests && {PYTEST} --rootdir=/",
    f"{UNITTEST} --failfast",
    f"cd tests && {UNITTEST} discover -b",
    f'python -c "{SCRIPT}; sys.exit(len(r.errors))"',
]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_result_is_read_and_the_chain_goes_on(checkout, command):
    run = checkout.write(SUITE).record(f"{command} && echo went on")
    assert (run.tests, run.fault, run.code) == (SUITE_RESULTS, "", 0)
    assert run.runners == {"pytest" if "pytest" in command else "unittest"}
    assert run.messages.keys() == {test for test in run.tests if run.tests[test] in ("failed", "absent")}
    assert run.messages["tests/test_cart.py::TestSetUp::test_it"] == "OSError: no database"
    assert run.messages["tests/test_broken.py"].startswith("SyntaxError")
    assert "test_fails" in run.output
    assert run.output.endswith("went on\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_only_runs_what_is_asked_for(checkout, command):
    only = ["tests/test_cart.py::TestCart::test_fails", "tests/test_import.py"]
    run = checkout.write(SUITE).record(command, [*only, "tests/test_gone.py::test_it"])
    assert (run.tests, run.fault, run.code) == ({test: SUITE_RESULTS[test] for test in only}, "", 0)


@BOTH
def test_only_may_find_nothing(checkout, command):
    run = checkout.write(SUITE).record(command, ["tests/test_gone.py"])
    assert (run.tests, run.fault, run.code) == ({}, "", 0)


def test_an_exit_code_that_the_results_do_not_explain_is_kept(checkout):
    assert checkout.record(PYTEST).code == 5
    threshold = "def pytest_sessionfinish(session):\n    session.exitstatus = 1"
    run = checkout.write({"conftest.py": threshold, "tests/test_a.py": case("pass")}).record(PYTEST)
    assert (run.tests, run.fault, run.code) == ({"tests/test_a.py::T::test_0": "passed"}, "", 1)


ROWS = r"""
import pytest

@pytest.mark.parametrize("a", ["1-2", __file__, repr(object())])
def test_row(a): pass

@pytest.mark.xfail
def test_xpass(): pass

def test_loud(): raise ValueError("\x1b[31mred\x1b[0m\n\udc80 " + __file__ + "x" * 500)
"""


def test_ids_and_messages_are_the_same_in_every_checkout(checkout):
    run = checkout.write({"tests/test_a.py": ROWS}).record(PYTEST)
    assert {test.partition("::")[2]: result for test, result in run.tests.items()} == {
        "test_row[1-2]": "passed",
        "test_row[tests/test_a.py]": "passed",
        "test_row[<object object at 0x>]": "passed",
        "test_xpass": "skipped",
        "test_loud": "failed",
    }
    [message] = run.messages.values()
    assert message == r"ValueError: red \udc80 tests/test_a.py".ljust(300, "x")


def test_equal_ids_are_numbered(checkout):
    run = checkout.write({"tests/test_a.py": case("pass")}).record(f"{PYTEST} && {UNITTEST}")
    assert list(run.tests) == ["tests/test_a.py::T::test_0", "tests/test_a.py::T::test_0[#2]"]
    assert run.runners == {"pytest", "unittest"}


@pytest.mark.parametrize(
    ("command", "files", "expected"),
    [
        (PYTEST, {"conftest.py": "import discount"}, {"conftest.py": "absent"}),
        (f"{UNITTEST} tests.test_a", {"tests/test_a.py": "import discount"}, {"tests/test_a.py": "absent"}),
        (
            UNITTEST,
            {"tests/test_a.py": case("pass") + "def tearDownModule(): 1 / 0"},
            {"tests/test_a.py::T::test_0": "passed", "tests/test_a.py": "failed"},
        ),
        (
            f"{PYTEST} -p xdist -n 1",
            {"tests/test_a.py": case("os._exit(0)", "pass")},
            {"tests/test_a.py::T::test_0": "failed", "tests/test_a.py::T::test_1": "passed"},
        ),
    ],
)
def test_failures_outside_tests(checkout, command, files, expected):
    run = checkout.write(files).record(command)
    assert (run.tests, run.fault, run.code) == (expected, "", 0)


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        (PYTEST, "os._exit(0)"),
        (PYTEST, "import pytest; pytest.exit('enough', 0)"),
        (PYTEST, "os.kill(os.getpid(), 9)"),
        (UNITTEST, "os._exit(0)"),
        (UNITTEST, "raise KeyboardInterrupt"),
        (UNITTEST, "self._outcome.result.stop()"),
    ],
)
def test_a_runner_that_ends_early_is_a_fault(checkout, command, ending):
    run = checkout.write({"tests/test_a.py": case("pass", ending, "pass")}).record(command)
    assert run.fault.startswith(f"{command.split()[-1]} did not finish: ")
    assert run.tests["tests/test_a.py::T::test_0"] == "passed"
    assert "tests/test_a.py::T::test_2" not in run.tests


@BOTH
def test_an_exit_while_loading_is_a_fault(checkout, command):
    assert (
        "did not finish"
        in checkout.write({"tests/test_a.py": "import os; os._exit(0)"}).record(command).fault
    )


NESTING = """
import os, subprocess, sys, unittest
from pathlib import Path
import pytest
from foundry.workspace.proof.runners import Recorder

class T(unittest.TestCase):
    def test_it(self):
        for command in ("pytest -x inner/check.py", "python -m unittest -f inner/check.py"):
            done = subprocess.run(command, shell=True, capture_output=True, text=True)
            assert done.returncode == 1 and "test_1" not in done.stdout + done.stderr
        assert pytest.main(["inner/check.py"]) == 1
        assert len(unittest.main("inner.check", argv=["-"], exit=False).result.failures) == 2
        recorder = Recorder(Path("own"), Path("inner"), None)
        subprocess.run(["pytest", "inner/check.py"], env=recorder.prepare(os.environ, None), check=True)
        assert recorder.read().tests == {"check.py::T::test_0": "failed", "check.py::T::test_1": "failed"}
"""


@pytest.mark.parametrize("command", [PYTEST, f"{PYTEST} -p xdist -n 1", UNITTEST])
def test_only_the_outermost_runner_reports(checkout, command):
    checkout.write({"tests/test_a.py": NESTING, "inner/check.py": case("self.fail()", "self.fail()")})
    run = checkout.record(command, ["tests/test_a.py::T::test_it"])
    assert (run.tests, run.fault) == ({"tests/test_a.py::T::test_it": "passed"}, "")


def test_the_users_own_report_and_sitecustomize_still_work(checkout):
    checkout.env["PYTHONPATH"] = str(checkout.path / "site")
    test = case("assert sys.customized and sys.modules['sitecustomize'].mine")
    checkout.write(
        {"site/sitecustomize.py": "import sys; mine = sys.customized = 1", "tests/test_a.py": test}
    )
    run = checkout.record(f"{PYTEST} --junitxml=own.xml")
    assert run.tests == {"tests/test_a.py::T::test_0": "passed"}
    assert "test_0" in (checkout.path / "own.xml").read_text()


@pytest.mark.parametrize(
    ("place", "is_hooked"), [("private/python", True), ("tree/web/.venv", True), ("elsewhere", False)]
)
def test_a_command_may_set_pythonpath(checkout, tmp_path_factory, place, is_hooked):
    roots = {"private": checkout.private, "tree": checkout.path, "elsewhere": tmp_path_factory.mktemp("venv")}
    root, _, below = place.partition("/")
    venv = roots[root] / below
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [site] = venv.glob("lib/*/site-packages")
    (site / "packages.pth").write_text(sysconfig.get_path("purelib"))
    checkout.env["PATH"] = f"{venv / 'bin'}:{checkout.env['PATH']}"
    checkout.write({"src/cart.py": "", "tests/test_a.py": case("import cart")})
    run = checkout.record(f"PYTHONPATH=src {PYTEST} tests")
    assert (run.tests, run.code) == ({"tests/test_a.py::T::test_0": "passed"} if is_hooked else {}, 0)
    assert len(list(site.glob("*.pth"))) == 1 + is_hooked


def test_a_command_with_no_runner_reports_nothing(checkout):
    run = checkout.record("python -c 'import unittest, pytest; exit(3)'")
    assert (run.tests, run.runners, run.fault, run.code, run.output) == ({}, set(), "", 3, "")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("head -n 2", "did not finish"),
        ("sed 3d", "reported 2 results, but its report holds 1"),
        ("sed 3s/passed/fine/", "malformed at line 3"),
        ("sed '3s/.....$//'", "malformed at line 3"),
    ],
)
def test_a_damaged_report_is_a_fault(checkout, damage, cause):
    edit = f'for f in "$FOUNDRY_RESULTS"/reports/*; do {damage} "$f" > new; mv new "$f"; done'
    run = checkout.write({"tests/test_a.py": case("pass", "pass")}).record(f"{UNITTEST}; {edit}")
    assert run.fault.startswith("unittest ")
    assert cause in run.fault
    assert run.tests == {"tests/test_a.py::T::test_0": "passed"}


JUNIT = """\ufeff<?xml version="1.0"?>\r
<testsuites><testsuite name="all"><testsuite name="inner">
  <testcase classname="shop.CartTest" name="adds"><system-out>hello</system-out></testcase>
  <testcase classname="shop.CartTest" name="adds"><skipped/></testcase>
  <testcase file="spec/cart.rb" classname="spec.cart.Cart" name="sums">
    <failure>1 is\nnot 2</failure>
  </testcase>
  <testcase file="spec/cart.rb" name="cuts"><error type="NameError" message="cut"/></testcase>
</testsuite><error message="the hook failed"/></testsuite></testsuites>
"""


def test_junit_is_read_by_glob_and_no_runner_is_hooked(checkout):
    checkout.write({"made": JUNIT, "out/stale.xml": "stale", "tests/test_a.py": case("self.fail()")})
    run = checkout.record(f"mkdir out/a && cp made out/a/new.xml && {UNITTEST}", junit="out/**/*.xml")
    assert run.tests == {
        "shop.CartTest::adds": "passed",
        "shop.CartTest::adds[#2]": "skipped",
        "spec/cart.rb::Cart::sums": "failed",
        "spec/cart.rb::cuts": "absent",
        "all": "failed",
    }
    assert run.messages["spec/cart.rb::Cart::sums"] == "1 is not 2"
    assert (run.runners, run.fault, run.code) == ({"junit"}, "", 1)


@pytest.mark.parametrize(
    ("command", "cause", "kept"),
    [
        ("true", "wrote no JUnit report that matches *.xml", 0),
        (": > r.xml", "r.xml is cut or malformed", 0),
        ("head -n 4 made > r.xml", "r.xml is cut or malformed", 2),
        ("echo '<coverage/>' > r.xml", "begins with <coverage>", 0),
    ],
)
def test_missing_or_malformed_junit_is_a_fault(checkout, command, cause, kept):
    run = checkout.write({"made": JUNIT, "committed.xml": JUNIT}).record(command, junit="*.xml")
    assert cause in run.fault
    assert len(run.tests) == kept


def test_junit_outside_the_checkout_is_neither_read_nor_deleted(checkout):
    (outside := checkout.private / "r.xml").write_text(JUNIT)
    assert "no JUnit report" in checkout.record("true", junit="../*.xml").fault
    assert outside.exists()


@pytest.mark.slow
@pytest.mark.parametrize("junit", [None, "r.xml"])
def test_a_large_suite_is_read_in_little_memory(checkout, junit):
    recorder = Recorder(checkout.private / "results", checkout.path, junit)
    recorder.prepare({}, None)
    text, numbers = "wrong " * 100, range(50_000)
    if junit:
        cases = (f'<testcase file="a.py" name="t{n}"><failure>{text}</failure></testcase>' for n in numbers)
        (checkout.path / junit).write_text(f"<testsuite>{''.join(cases)}</testsuite>")
    else:
        lines = "".join(f'["failed", "a.py", "t{n}", "{text}"]\n' for n in numbers)
        (checkout.private / "results/reports/1").write_text(
            f'["began", "pytest"]\n{lines}["finished", 50000]'
        )
    tracemalloc.start()
    results = recorder.read()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(results.tests), len(results.messages), results.fault) == (50_000, 200, "")
    assert peak < 15_000_000
