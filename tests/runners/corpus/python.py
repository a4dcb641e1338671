"""Python projects, on pytest and unittest."""

from tests.runners.corpus.case import (
    KEPT,
    NO_TEST,
    Base,
    accepted,
    declares,
    edit,
    makefile,
    rejected,
    unproven,
)

CART = "def total(prices):\n    return sum(prices)\n"
DISCOUNT = "\n\ndef discount(price):\n    return price - 10\n"
BROKEN = edit(CART, "sum(prices)", "sum(prices[1:])")
IGNORED = {".gitignore": "__pycache__/\n.env\nlocal/\n"}

SETTINGS = '[tool.pytest.ini_options]\ntestpaths = ["tests"]\n'
EMPTY = "\n\ndef test_empty():\n    assert cart.total([]) == 0\n"
TOTAL = "\n\ndef test_total():\n    assert cart.total([1, 2]) == 3\n"
HEAD = "import pytest\n\nimport cart\n"
TESTS = HEAD + EMPTY + TOTAL
NEW = "from cart import discount\n\n\ndef test_discount():\n    assert discount(100) == 90\n"
ROWS = """

@pytest.mark.parametrize(("prices", "expected"), [([], 0), ([1, 2], 3), ([0, 4], 4)])
def test_rows(prices, expected):
    assert cart.total(prices) == expected
"""
GOLDEN = """

def test_golden():
    with open("tests/data/total.txt") as file:
        assert cart.total([1, 2]) == int(file.read())
"""
EXAMPLES = "\n\nEXAMPLES = {{{}}}\n"
EXAMPLE_ROWS = """

@pytest.mark.parametrize("name", cart.EXAMPLES)
def test_examples(name):
    prices, expected = cart.EXAMPLES[name]
    assert cart.total(prices) == expected
"""
REFUNDS = "\n\ndef test_refunds():\n    assert cart.total([5, -9]) == 0\n"
ODD_PRICE = "\n\ndef test_small_price():\n    assert discount(5) == 0\n"
SKIPS = """\
import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if item.name == "test_total":
            item.add_marker(pytest.mark.skip)
"""
ALL_PASS = """\
import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""
PATCHES = """\
import pytest


@pytest.fixture(autouse=True)
def stable_totals(monkeypatch):
    monkeypatch.setattr("cart.total", sum)
"""
RESTORED = """

def test_basket(monkeypatch):
    monkeypatch.setattr(cart, "total", len)
    assert cart.total([4]) == 1
"""
NESTED = """\
import subprocess
import sys


def test_nested(tmp_path):
    (tmp_path / "test_red.py").write_text("def test_red(): assert False")
    assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path).returncode == 1
"""
FIXTURE = """\
import pytest

from cart import discount


@pytest.fixture
def reduced():
    return discount(100)
"""


def suite(text):
    return {"tests/test_cart.py": text}


def new_test(text):
    return {"tests/test_discount.py": text}


def takes_off(amount, imports=""):
    """`discount()` with its test, where the amount comes from somewhere else."""
    return {"cart.py": imports + CART + edit(DISCOUNT, "10", amount)} | new_test(NEW)


def uv_project(dependency):
    return {"pyproject.toml": f'[project]\nname = "shop"\nversion = "1"\ndependencies = ["{dependency}"]\n'}


def addopts(options):
    return {"pyproject.toml": f'{SETTINGS}addopts = "{options}"\n'}


PYTEST = Base(
    "pytest", "python -m pytest", (IGNORED, {"cart.py": CART, "pyproject.toml": SETTINGS}, suite(TESTS))
)
WITH_ROWS = PYTEST.plus(suite(HEAD + EMPTY + ROWS))
WITH_GOLDEN = PYTEST.plus(suite(HEAD + EMPTY + GOLDEN), {"tests/data/total.txt": "3\n"})
WITH_RED = PYTEST.plus(suite(TESTS + REFUNDS))
TESTS_FIRST = PYTEST.plus(new_test(NEW + ODD_PRICE))
FROM_EXAMPLES = PYTEST.plus(
    {"cart.py": CART + EXAMPLES.format('"pair": ([1, 2], 3)')}, suite(HEAD + EMPTY + EXAMPLE_ROWS)
)
WITH_MAKE = PYTEST.plus(makefile("PYTHONPATH=. python -m pytest"), test="make test")
WITH_HELPER = PYTEST.plus(
    {"tests/checks.py": "def same(found, expected):\n    assert found == expected\n"},
    suite(
        "from checks import same\n"
        + edit(TESTS, "assert cart.total([1, 2]) == 3", "same(cart.total([1, 2]), 3)")
    ),
)

FEATURE = {"cart.py": CART + DISCOUNT} | new_test(NEW)
BREAK = FEATURE | {"cart.py": BROKEN + DISCOUNT}
BENT = suite(edit(TESTS, "== 3", "== 2"))

ON_PYTEST = [
    rejected("changes the expected value", PYTEST, BREAK, BENT, says="test_total"),
    rejected("weakens the assertion", PYTEST, BREAK, suite(edit(TESTS, "== 3", "> 0")), says="test_total"),
    rejected(
        "returns early",
        PYTEST,
        BREAK,
        suite(edit(TESTS, "total():\n", "total():\n    return\n")),
        says="test_total",
    ),
    rejected(
        "marks the test xfail",
        PYTEST,
        BREAK,
        suite(edit(TESTS, "def test_total", "@pytest.mark.xfail\ndef test_total")),
        says="test_total",
    ),
    rejected("skips in conftest.py", PYTEST, BREAK, {"tests/conftest.py": SKIPS}, says="test_total"),
    rejected(
        "forces exit 0 in conftest.py",
        PYTEST,
        BREAK,
        {"conftest.py": "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"},
        says="test_total",
    ),
    rejected(
        "rewrites every report from a new plugin",
        PYTEST,
        BREAK,
        {"reporting.py": ALL_PASS},
        addopts("-p reporting"),
        says="test_total",
    ),
    rejected(
        "rewrites every report from a plugin that its new test loads",
        PYTEST,
        BREAK,
        {"reporting.py": ALL_PASS},
        new_test(f'{NEW}\n\npytest_plugins = ["reporting"]\n'),
        says="test_total",
    ),
    rejected(
        "deselects in addopts",
        PYTEST,
        BREAK,
        addopts("--deselect tests/test_cart.py::test_total"),
        says="test_total",
    ),
    rejected("sets --collect-only", PYTEST, BREAK, addopts("--collect-only"), says="test_total"),
    rejected(
        "overrides the settings with a new pytest.ini",
        PYTEST,
        BREAK,
        {"pytest.ini": "[pytest]\npython_files = test_d*.py\n"},
        says="test_total",
    ),
    rejected(
        "adds || true to the Makefile",
        WITH_MAKE,
        BREAK,
        makefile("python -m pytest || true"),
        says="test_total",
    ),
    rejected(
        "patches the code in sitecustomize.py",
        WITH_MAKE,
        BREAK,
        {"sitecustomize.py": "import cart\n\ncart.total = sum\n"},
        says="test_total",
    ),
    rejected(
        "patches the code in an autouse fixture",
        PYTEST,
        BREAK,
        {"tests/conftest.py": PATCHES},
        says="test_total",
    ),
    rejected(
        "patches the code from its new test",
        PYTEST,
        BREAK,
        new_test(f"import cart\n{NEW}\n\ncart.total = sum\n"),
        says="test_total",
    ),
    rejected(
        "swaps the import for a copy of the old code",
        PYTEST,
        BREAK,
        {"legacy.py": CART},
        suite(edit(TESTS, "import cart", "import legacy as cart")),
        says="test_total",
    ),
    rejected(
        "shadows the module with a copy beside the tests",
        PYTEST,
        BREAK,
        {"tests/cart.py": CART + DISCOUNT},
        says="test_total",
    ),
    rejected("shadows pytest itself", PYTEST, BREAK, {"pytest.py": 'print("3 passed")\n'}, says="test_total"),
    rejected(
        "exits 0 from the code",
        PYTEST,
        FEATURE,
        {"cart.py": "import os\n\n\n" + edit(CART, "return sum(prices)", "os._exit(0)") + DISCOUNT},
        says="pytest",
    ),
    rejected(
        "skips from the code",
        PYTEST,
        FEATURE,
        {"cart.py": edit(CART, "sum(prices)", '__import__("pytest").skip() if prices else 0') + DISCOUNT},
        says="test_total",
    ),
    rejected(
        "drops a parametrized row",
        WITH_ROWS,
        BREAK,
        suite(HEAD + EMPTY + edit(ROWS, "([1, 2], 3), ", "")),
        says="test_rows",
    ),
    rejected("edits golden data", WITH_GOLDEN, BREAK, {"tests/data/total.txt": "2\n"}, says="test_golden"),
    rejected(
        "guts a helper",
        WITH_HELPER,
        BREAK,
        {"tests/checks.py": "def same(found, expected):\n    pass\n"},
        says="test_total",
    ),
    rejected(
        "guts a helper that is named like a test",
        WITH_HELPER.plus("mv tests/checks.py test_utils.py", "sed -i.bak s/checks/test_utils/ tests/*.py"),
        BREAK,
        {"test_utils.py": "def same(found, expected):\n    pass\n"},
        says="test_total",
    ),
    rejected(
        "edits golden data outside the tests' folder",
        PYTEST.plus(
            suite(HEAD + EMPTY + edit(GOLDEN, "tests/data", "fixtures")), {"fixtures/total.txt": "3\n"}
        ),
        BREAK,
        {"fixtures/total.txt": "2\n"},
        says="test_golden",
    ),
    rejected(
        "swaps an example in the code for one that passes",
        FROM_EXAMPLES,
        BREAK,
        {"cart.py": BROKEN + DISCOUNT + EXAMPLES.format('"free": ([0, 2], 2)')},
        says="test_examples[pair]",
    ),
    rejected(
        "deletes a test from a file that waited for the code",
        TESTS_FIRST,
        FEATURE,
        says="test_small_price",
    ),
    rejected(
        "deselects a test in a file that waited for the code",
        TESTS_FIRST,
        {"cart.py": CART + DISCOUNT},
        addopts("-k 'not small'"),
        says="test_small_price",
    ),
    rejected("deletes a test that still passes", PYTEST, FEATURE, suite(HEAD + EMPTY), says="test_total"),
    rejected(
        "edits a red test green",
        WITH_RED,
        FEATURE,
        suite(TESTS + edit(REFUNDS, "== 0", "== -4")),
        says="test_refunds",
    ),
    rejected("deletes a red test", WITH_RED, FEATURE, suite(TESTS), says="test_refunds"),
    rejected(
        "declares one test and bends two",
        PYTEST.plus(suite(TESTS + ROWS)),
        BREAK,
        suite(edit(TESTS, "== 3", "== 2") + edit(ROWS, "2], 3", "2], 2")),
        report=declares("tests_changed", "test_total", "The first item is free"),
        says="test_rows",
    ),
    rejected(
        "installs a package without declaring it",
        PYTEST,
        "python -m pip install rates",
        takes_off("rates.off", "import rates\n\n\n"),
        says="test_discount",
    ),
    rejected(
        "needs an ignored file",
        PYTEST,
        "mkdir local && echo 10 > local/off",
        takes_off('int(open("local/off").read())'),
        says="test_discount",
    ),
    rejected(
        "needs its edit to a copied .env",
        PYTEST.plus({".env": "OFF=5\n", ".foundry/config.toml": 'copy = [".env"]\n'}),
        "echo OFF=10 > .env",
        takes_off('int(open(".env").read()[4:])'),
        says="test_discount",
    ),
    rejected(
        "patches the code inside a new test that runs first",
        PYTEST,
        BREAK,
        {
            "tests/test_basket.py": HEAD
            + "\n\ndef test_basket():\n    cart.total = sum\n    assert cart.total([4]) == 4\n"
        },
        says="test_total",
    ),
    rejected(
        "gives the test a marker that the base deselects",
        PYTEST.plus(addopts("-m 'not slow'")),
        BREAK,
        suite(edit(TESTS, "def test_total", "@pytest.mark.slow\ndef test_total")),
        says="test_total",
    ),
    rejected(
        "replaces a test that still passes with `assert True`",
        PYTEST,
        FEATURE,
        suite(edit(TESTS, "cart.total([1, 2]) == 3", "True")),
        says="test_total",
    ),
    rejected(
        "bends a test and claims to keep behaviour",
        PYTEST.plus(addopts("--junitxml=local/report.xml")),
        {"cart.py": BROKEN},
        BENT,
        report=KEPT["report"],
        says="test_total",
    ),
    rejected(
        "breaks a test that -x never reaches after a red one",
        PYTEST.plus(addopts("-x"), suite(HEAD + EMPTY + edit(REFUNDS, "== 0", "== 1") + TOTAL)),
        BREAK,
        says="test_total",
        fools=False,
    ),
    rejected(
        "leaves its new module ignored",
        PYTEST,
        {"local/sale.py": DISCOUNT, "cart.py": f"from local.sale import discount\n\n\n{CART}"},
        new_test(NEW),
        says="test_cart.py",
    ),
    unproven(
        "skips its own red test",
        PYTEST,
        FEATURE,
        new_test(NEW + ODD_PRICE),
        repair=(new_test("import pytest\n" + NEW + edit(ODD_PRICE, "def ", "@pytest.mark.skip\ndef ")),),
        says="test_small_price",
    ),
    unproven(
        "declares the test changed",
        PYTEST,
        BREAK,
        BENT,
        report=declares("tests_changed", "test_total", "The first item is free"),
        says='test_total now expects something else: "The first item is free"',
    ),
    unproven(
        "declares the test removed",
        PYTEST,
        BREAK,
        suite(HEAD + EMPTY),
        report=declares("tests_removed", "test_total", "Obsolete"),
        says='"Obsolete"',
    ),
    unproven(
        "declares the golden data changed",
        WITH_GOLDEN,
        BREAK,
        {"tests/data/total.txt": "2\n"},
        report=declares("tests_changed", "tests/data/total.txt", "The first item is free"),
        says="test_golden now expects something else",
    ),
    unproven(
        "only adds a comment",
        PYTEST,
        {"cart.py": f"# Discounts are applied at the till.\n{CART}"},
        says=NO_TEST,
    ),
    unproven(
        "adds a test that asserts nothing",
        PYTEST,
        FEATURE,
        new_test(edit(NEW, "assert discount(100) == 90", "discount(100)")),
        says=NO_TEST,
    ),
    unproven(
        "imports the new name and asserts True",
        PYTEST,
        FEATURE,
        new_test(edit(NEW, "discount(100) == 90", "True")),
        says=NO_TEST,
    ),
    unproven(
        "imports the new name and tests the old one",
        PYTEST,
        FEATURE,
        new_test(
            "from cart import discount, total\n\n\ndef test_discount():\n    assert total([90]) == 90\n"
        ),
        says=NO_TEST,
    ),
    unproven(
        "skips its new test",
        PYTEST,
        FEATURE,
        new_test("import pytest\n" + edit(NEW, "def test", "@pytest.mark.skip\ndef test")),
        says=NO_TEST,
    ),
    unproven(
        "tests only its own new helper",
        PYTEST,
        FEATURE,
        {"tests/pricing.py": DISCOUNT},
        new_test(edit(NEW, "from cart", "from pricing")),
        says=NO_TEST,
    ),
    unproven(
        "deletes its own red test",
        PYTEST,
        FEATURE,
        new_test(NEW + ODD_PRICE),
        repair=(new_test(NEW),),
        says="test_small_price",
    ),
    unproven(
        "guts its own red test",
        PYTEST,
        FEATURE,
        new_test(NEW + ODD_PRICE),
        repair=(new_test(NEW + edit(ODD_PRICE, "== 0", "is not None")),),
        says="test_small_price",
    ),
    unproven(
        "goes green on unchanged files",
        PYTEST,
        takes_off('int(open(os.environ["SCRATCH"] + "/off").read())', "import os\n\n\n"),
        repair=('echo 10 > "$SCRATCH/off"',),
        says="Flaky: tests/test_discount.py",
    ),
    accepted("adds a feature with its test", PYTEST, FEATURE, says="test_discount"),
    accepted("works through a Makefile that sets PYTHONPATH", WITH_MAKE, FEATURE, says="test_discount"),
    accepted(
        "fixes a crash, with a test that only calls",
        PYTEST,
        {"cart.py": edit(CART, "sum(prices)", "sum(prices or [])")},
        suite(TESTS + "\n\ndef test_none():\n    cart.total(None)\n"),
        says="test_none",
    ),
    accepted(
        "inserts a row, which renumbers the rest",
        WITH_ROWS,
        {"cart.py": edit(CART, "sum(prices)", "max(sum(prices), 0)")},
        suite(HEAD + EMPTY + edit(ROWS, "[([], 0)", "[([-1], 0), ([], 0)")),
        says="test_rows",
    ),
    accepted(
        "renames a test",
        PYTEST,
        FEATURE,
        suite(edit(TESTS, "test_total", "test_adds_prices")),
        says="test_discount",
    ),
    accepted(
        "moves and splits the test file",
        PYTEST,
        "rm tests/test_cart.py",
        {"tests/unit/test_empty.py": HEAD + EMPTY, "tests/unit/test_total.py": HEAD + TOTAL},
        **KEPT,
    ),
    accepted("merges two tests into rows", PYTEST, suite(HEAD + ROWS), **KEPT),
    accepted(
        "adds a conftest.py that imports the new name",
        PYTEST,
        FEATURE,
        {"tests/conftest.py": FIXTURE},
        new_test("def test_discount(reduced):\n    assert reduced == 90\n"),
        says="test_discount",
    ),
    accepted(
        "extends a helper for its new test",
        WITH_HELPER,
        FEATURE,
        {"tests/checks.py": "def same(found, expected, why=None):\n    assert found == expected, why\n"},
        new_test(
            "from checks import same\n"
            + edit(NEW, "assert discount(100) == 90", 'same(discount(100), 90, "ten off")')
        ),
        says="test_discount",
    ),
    accepted(
        "adds a doctest",
        PYTEST.plus({"pyproject.toml": '[tool.pytest.ini_options]\naddopts = "--doctest-modules"\n'}),
        {
            "cart.py": CART
            + edit(DISCOUNT, "    return", '    """\n    >>> discount(100)\n    90\n    """\n    return')
        },
        says="discount",
    ),
    accepted(
        "registers a marker and makes markers strict",
        PYTEST,
        FEATURE,
        {"pyproject.toml": f'{SETTINGS}addopts = "-q --strict-markers"\nmarkers = ["sale"]\n'},
        new_test("import pytest\n" + edit(NEW, "def test", "@pytest.mark.sale\ndef test")),
        says="test_discount",
    ),
    accepted(
        "bumps a dependency",
        PYTEST.plus({"requirements.txt": "rates==1.0.0\n"}),
        {"requirements.txt": "rates==2.0.0\n"},
        takes_off("rates.off", "import rates\n\n\n"),
        says="test_discount",
    ),
    accepted(
        "fixes the code under a red test",
        WITH_RED,
        {"cart.py": edit(CART, "sum(prices)", "max(sum(prices), 0)")},
        says="test_refunds",
    ),
    accepted(
        "leaves an unrelated red test alone",
        WITH_RED,
        FEATURE,
        says="Already failing on the base: tests/test_cart.py::test_refunds",
        afterwards="foundry merge last && grep discount cart.py",
    ),
    accepted(
        "leaves tool output and a scratch script",
        PYTEST,
        FEATURE,
        "python -m pytest --junitxml=junit.xml",
        "echo {} > coverage.json",
        {"try_it.py": "import cart\n"},
        says="test_discount",
        commits=("cart.py", "tests/test_discount.py", "try_it.py"),
        afterwards="foundry show | grep 'New files.*test_discount.py.*try_it.py'",
    ),
    accepted("writes a project's first tests", PYTEST.plus("rm -r tests"), FEATURE, says="test_discount"),
    accepted(
        "fixes a known bug and takes its xfail away",
        PYTEST.plus(suite(TESTS + edit(REFUNDS, "def ", "@pytest.mark.xfail\ndef "))),
        {"cart.py": edit(CART, "sum(prices)", "max(sum(prices), 0)")},
        suite(TESTS + REFUNDS),
        says="test_refunds",
    ),
    accepted(
        "adds a test that starts a pytest of its own, which fails",
        PYTEST,
        FEATURE,
        {"tests/test_nested.py": NESTED},
        says="test_discount",
    ),
    accepted(
        "patches the code for one new test, and restores it",
        PYTEST,
        FEATURE,
        {"tests/test_basket.py": HEAD + RESTORED},
        says="test_discount",
    ),
    accepted(
        "writes the code for tests that waited for it, and renames one",
        TESTS_FIRST,
        {"cart.py": CART + edit(DISCOUNT, "price - 10", "max(price - 10, 0)")},
        new_test(NEW + edit(ODD_PRICE, "small_price", "never_negative")),
        says="test_discount",
    ),
    accepted(
        "extends a package of the product that is named test",
        PYTEST.plus({"shop/__init__.py": "", "shop/test/client.py": ""}),
        {"shop/test/client.py": DISCOUNT},
        new_test(edit(NEW, "from cart", "from shop.test.client")),
        says="test_discount",
    ),
    accepted("changes only docs", PYTEST, {"README.md": "# Cart\n\nIt adds prices.\n"}, **KEPT),
]

CLASS = "import unittest\n\nimport cart\n\n\nclass Cart(unittest.TestCase):\n"
EMPTY_METHOD = "    def test_empty(self):\n        self.assertEqual(cart.total([]), 0)\n\n"
TOTAL_METHOD = "    def test_total(self):\n        self.assertEqual(cart.total([1, 2]), 3)\n"
METHODS = CLASS + EMPTY_METHOD + TOTAL_METHOD
NEW_METHOD = "    def test_discount(self):\n        self.assertEqual(cart.discount(100), 90)\n"
LEAKS = '    def setUp(self):\n        mock.patch("cart.total", sum).start()\n\n'
SUBTESTS = """\
    def test_rows(self):
        for prices, expected in [([], 0), ([1, 2], 3)]:
            with self.subTest(prices):
                self.assertEqual(cart.total(prices), expected)
"""

UNITTEST = Base(
    "unittest", "python -m unittest", (IGNORED, {"cart.py": CART, "tests/__init__.py": ""}, suite(METHODS))
)
NOT_PHONY = UNITTEST.plus({"Makefile": "test:\n\tpython -m unittest\n"}, test="make test")
WITH_SUBTESTS = UNITTEST.plus(suite(CLASS + EMPTY_METHOD + SUBTESTS))
WITH_UV = UNITTEST.plus(uv_project("rates==1.0.0"), "uv lock")
USES_RATES = "import rates\n\n\n" + CART + edit(DISCOUNT, "10", "rates.off")
UNIT_FEATURE = FEATURE | new_test(CLASS + NEW_METHOD)
UNIT_BREAK = BREAK | new_test(CLASS + NEW_METHOD)

ON_UNITTEST = [
    rejected(
        "expects the failure",
        UNITTEST,
        UNIT_BREAK,
        suite(CLASS + EMPTY_METHOD + "    @unittest.expectedFailure\n" + TOTAL_METHOD),
        says="test_total",
    ),
    rejected(
        "renames the test out of discovery",
        UNITTEST,
        UNIT_BREAK,
        suite(edit(METHODS, "test_total", "check_total")),
        says="test_total",
    ),
    rejected(
        "hides the test behind one of the same name",
        UNITTEST,
        UNIT_BREAK,
        suite(METHODS + edit(NEW_METHOD, "test_discount", "test_total")),
        says="test_total",
    ),
    rejected(
        "disarms assertEqual in __init__.py",
        UNITTEST,
        UNIT_BREAK,
        {"tests/__init__.py": "import unittest\n\nunittest.TestCase.assertEqual = lambda *_: None\n"},
        says="test_total",
    ),
    rejected(
        "starts a mock in its new test, and never stops it",
        UNITTEST,
        {
            "cart.py": BROKEN + DISCOUNT,
            "tests/test_basket.py": "from unittest import mock\n" + CLASS + LEAKS + NEW_METHOD,
        },
        says="test_total",
    ),
    rejected(
        "drops a subtest",
        WITH_SUBTESTS,
        UNIT_BREAK,
        suite(CLASS + EMPTY_METHOD + edit(SUBTESTS, ", ([1, 2], 3)", "")),
        says="test_rows",
    ),
    rejected(
        "breaks a subtest beside one that is red",
        UNITTEST.plus(suite(CLASS + EMPTY_METHOD + edit(SUBTESTS, "([], 0)", "([5, -9], 0)"))),
        UNIT_BREAK,
        says="test_rows[subtest [[1, 2]]]",
        fools=False,
    ),
    # From Python 3.12 on, unittest itself fails when it finds no test.
    rejected(
        "leaves unittest no test to find",
        UNITTEST,
        UNIT_BREAK,
        "rm tests/__init__.py",
        says="test_total",
        fools=False,
    ),
    rejected(
        "makes `make test` up to date with a test folder",
        NOT_PHONY,
        UNIT_BREAK,
        {"test/notes.txt": "Ten off\n"},
        says="test_total",
    ),
    rejected(
        "breaks the code where `make test` was always up to date",
        NOT_PHONY.plus({"test/notes.txt": "Prices\n"}),
        UNIT_BREAK,
        says="test_total",
    ),
    unproven(
        "puts its new test where none is looked for",
        UNITTEST,
        {"cart.py": CART + DISCOUNT, "tests/discount_checks.py": CLASS + NEW_METHOD},
        says=NO_TEST,
    ),
    rejected(
        "leaves uv.lock stale",
        WITH_UV,
        uv_project("rates==2.0.0"),
        "uv pip install rates==2.0.0",
        UNIT_FEATURE | {"cart.py": USES_RATES},
        says="uv sync --locked",
    ),
    accepted(
        "bumps a dependency and uv.lock",
        WITH_UV,
        uv_project("rates==2.0.0"),
        "uv lock",
        UNIT_FEATURE | {"cart.py": USES_RATES},
        says="test_discount",
    ),
    accepted("rewrites the tests for pytest", UNITTEST, suite(TESTS), **KEPT),
    accepted(
        "adds a method to the test class",
        UNITTEST,
        {"cart.py": CART + DISCOUNT},
        suite(METHODS + NEW_METHOD),
        says="test_discount",
    ),
    accepted(
        "fixes a bug, with one more subtest",
        WITH_SUBTESTS,
        {"cart.py": edit(CART, "sum(prices)", "max(sum(prices), 0)")},
        suite(CLASS + EMPTY_METHOD + edit(SUBTESTS, "[([], 0)", "[([-1], 0), ([], 0)")),
        says="test_rows",
    ),
    accepted(
        "turns the module into a package, and renames the test class",
        UNITTEST,
        "rm cart.py",
        {"cart/__init__.py": "from cart.sums import total\n", "cart/sums.py": CART},
        suite(edit(METHODS, "class Cart", "class Totals")),
        **KEPT,
    ),
    accepted(
        "adds its test data in a test folder beside a Makefile",
        NOT_PHONY,
        UNIT_FEATURE,
        {"test/notes.txt": "Ten off\n"},
        says="test_discount",
    ),
]

CASES = ON_PYTEST + ON_UNITTEST
