"""The base form and the new tests of a change, and what syntax says of its tests."""

import json
import subprocess
import sys
import tomllib

import pytest

from foundry.workspace.proof.forms import forms_of


def forms(old, edits, command="make test", units=(), saved=str):
    base, work = (
        {path: saved(text).encode() for path, text in tree.items() if text is not None}
        for tree in (old, old | edits)
    )
    changed = [path for path in base | work if base.get(path) != work.get(path)]
    lines = [
        (path, line) for path, text in (*base.items(), *work.items()) for line in text.decode().split("\n")
    ]

    def search(word):
        return [(path, line) for path, line in lines if word in line]

    paths = list(base | work)
    return forms_of(changed, base.get, work.get, paths=paths, search=search, command=command, units=units)


def from_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def edited(path, source, old, new, **options):
    """An empty `old` appends."""
    assert old in source
    return forms({path: source}, {path: source.replace(old, new, 1) if old else source + new}, **options)


as_saved = pytest.mark.parametrize("saved", [str, from_windows])

MOVED = """
    src/CartTest.java lib/cart_spec.rb a.bats t/a.t test.js test.sh src/tests.rs p/a_test.go src/a.test.tsx
    tests/data/package.json test/a.txt a/__tests__/a.js spec/a.rb e2e/a.ts p/testdata/a __snapshots__/a
    __mocks__/a.js a/conftest.py sitecustomize.py a.snap src/setupTests.ts jest.setup.js pytest.py
    unittest.py pytest.ini tox.ini noxfile.py jest.config.js web/vitest.config.mts .mocharc.yml .nycrc
    .coveragerc .cargo/config.toml GNUmakefile Tests/a.txt fixtures/a.json a.expected src/test-utils.js
    test_utils.py src/test/setup.ts src/cart.mock.ts internal/testutil/a.go
"""
SOURCE = """
    pkg/spec/types.go src/run_tests.rs src/main/java/LoadTest.java
    pkg/testing/a.go src/pytest_mock/a.py specs/a.md src/commands/test.js src/pytest.py src/Contest.java
    latest.sh README.md package-lock.json uv.lock src/lib.rs
"""


@pytest.mark.parametrize("path", MOVED.split())
def test_test_files_helpers_and_settings_come_from_the_other_side(path):
    changed, added, deleted = (
        forms({path: old}, {path: new}) for old, new in [("a", "b"), (None, "b"), ("a", None)]
    )
    assert (changed.base_form, changed.new_tests) == ({path: b"a"}, {path: b"b"})
    assert (added.base_form, added.new_tests) == ({path: None}, {path: b"b"})
    assert (deleted.base_form, deleted.new_tests) == ({path: b"a"}, {path: None})


@pytest.mark.parametrize("path", SOURCE.split())
def test_product_code_stays_whatever_its_name(path):
    found = forms({path: "a"}, {path: "b"}, units=["src/lib.rs"])
    assert (found.base_form, found.new_tests, found.rerun, found.asserts) == ({}, {}, frozenset(), False)


@pytest.mark.parametrize(
    ("path", "others", "is_moved"),
    [
        ("testing/helpers.py", {}, False),
        ("testing/helpers.py", {"testing/test_a.py": ""}, True),
        ("unit_tests/helpers.py", {"unit_tests/test_a.py": "import helpers"}, True),
        ("ab_tests/models.py", {"ab_tests/tests.py": "", "urls.py": "from ab_tests import models"}, False),
        ("shop/test/client.py", {"shop/__init__.py": ""}, False),
        ("shop/test/client.py", {"shop/__init__.py": "", "shop/test/test_a.py": ""}, True),
        ("shop/test_utils.py", {"shop/__init__.py": "", "shop/tests/test_a.py": ""}, False),
        ("src/test/run.js", {"src/cli.js": "const run = require('./test/run');"}, False),
        ("src/test/run.js", {"src/a.test.js": "const run = require('./test/run');"}, True),
        ("src/test/run.js", {"vitest.config.js": "a = ['src/test/*']", "src/a.js": "// a test"}, True),
        ("fixtures/rates.json", {"cart.py": "RATES = open('fixtures/rates.json')"}, False),
        ("packages/test-utils/a.js", {"packages/test-utils/package.json": "{}"}, False),
        ("tests/checks.py", {"cart.py": "import tests.checks"}, True),
    ],
)
def test_a_name_that_may_be_the_products_is_judged_by_its_surroundings(path, others, is_moved):
    found = forms(others | {path: "a"}, {path: "b"}, units=[each for each in others if "/test_a" in each])
    assert found.base_form == ({path: b"a"} if is_moved else {})


def test_a_reported_unit_is_a_test_file():
    old = {"checks/cart.py": "def test_a(): assert f()", "README.rst": ">>> 1"}
    edits = {path: text + " + 1" for path, text in old.items()}
    assert not forms(old, edits).base_form
    assert set(forms(old, edits, units=old).base_form) == set(old)


@pytest.mark.parametrize(
    ("command", "files", "path", "is_moved"),
    [
        ("./go.sh", {}, "go.sh", True),
        ("cd web && sh -e ./run-tests", {}, "web/run-tests", True),
        ("./go.sh", {"go.sh": 'set -e\n"$HERE/scripts/unit.sh"'}, "scripts/unit.sh", True),
        ("make test", {"Makefile": "test: unit\nunit:\n\t@$(PYTHON) runtests.py\n"}, "runtests.py", True),
        ("make test", {"Makefile": "test:\n\ttrue\nship:\n\tscripts/ship.sh\n"}, "scripts/ship.sh", False),
        ("make test", {"Makefile": "test:\n\t./greet.sh | diff - out\n"}, "greet.sh", False),
        ("make test", {"Makefile": "test:\n\tscripts/build.sh\n"}, "scripts/build.sh", False),
        ("pytest && python smoke.py", {}, "smoke.py", True),
        ("python app.py --selftest", {}, "app.py", False),
        ("pytest --cov src/checks.py", {}, "src/checks.py", False),
        ("pytest", {"pytest.ini": "[pytest]\naddopts = -p support.plugin"}, "support/plugin.py", True),
        (
            "npm test",
            {"package.json": '{"scripts": {"test": "node scripts/all.js"}}'},
            "scripts/all.js",
            True,
        ),
        ("npm test", {"package.json": '{"scripts": {"test": "mocha -r ./env"}}'}, "env.js", True),
        ("npm test", {"package.json": '{"jest": {"setupFiles": ["<rootDir>/env.js"]}}'}, "env.js", True),
        ("npm test", {"w/vite.config.ts": "a({test: {setupFiles: './env.ts'}})"}, "w/env.ts", True),
        ("npm test", {".mocharc.yml": "require:\n  - env.js\n"}, "env.js", True),
        ("npm test", {"jest.config.js": "a = {collectCoverageFrom: ['check.js']}"}, "check.js", False),
        ("npm test", {"jest.config.js": "a = {reporters: ['json']}"}, "json.js", False),
        ("npm test", {"package.json": '{"scripts": {"test": "node checkout.js"}}'}, "checkout.js", False),
        ("tox", {"tox.ini": "deps = -r requirements/tests.txt"}, "requirements/tests.txt", False),
        ("pytest", {"setup.cfg": "[metadata]\nlong_description = file: README.rst"}, "README.rst", False),
        ("make test", {"Makefile": "test: check.c\n\tmkdir -p out\n"}, "check.c", False),
        ("make test", {"Makefile": "test: check.c\n\tmkdir -p out\n"}, "out.py", False),
    ],
)
def test_scripts_and_setup_files_are_found_through_the_command(command, files, path, is_moved):
    assert forms(files | {path: "a"}, {path: "b"}, command).base_form == ({path: b"a"} if is_moved else {})


def test_a_setup_file_that_only_the_work_names_is_never_taken_from_its_code():
    found = forms({}, {"jest.config.js": "a = {setupFiles: ['./polyfill.js']}", "polyfill.js": "b"})
    assert (set(found.base_form), set(found.new_tests)) == (
        {"jest.config.js"},
        {"jest.config.js", "polyfill.js"},
    )


def test_a_test_file_that_moved_with_its_code_stays_there():
    test = "package p\nfunc TestA(t *testing.T) { f(t) }"
    old, edits = {"a/x.go": "a", "a/x_test.go": test}, {"a/x_test.go": None, "b/x_test.go": test}
    assert set(forms(old, edits).base_form) == set(edits)
    assert forms(old, edits | {"a/x.go": None, "b/x.go": "a"}).base_form == {}


def package(version, **scripts):
    return json.dumps({"dependencies": {"a": version}, "scripts": scripts})


PYPROJECT = '[project]\nversion = "{}"\n[tool.pytest.ini_options]\naddopts = "{}"\n[tool.ruff]\nfix = true\n'
CARGO = '[package]\nversion = "{}"\n[[bin]]\nname = "a"\n{}\n[dependencies]\n'
CFG = "[metadata]\nversion = {}\n\n[tool:pytest]\naddopts = {}\n"
VITE = "export default defineConfig({{base: '{}', plugins: [p({{test: /x/}})], test: {{exclude: [{}]}}}})"
MAKEFILE = "SRC = a.c{}\nall: $(SRC)\ntest: all\n\t./t{}\n"
# Each makes a manifest from something of the product's and something of the runner's, given twice.
MANIFESTS = [
    ("package.json", lambda a, b: package(a, test=b), json.loads, "jest", "jest || true"),
    (
        "package.json",
        lambda a, b: package("", test="npm run build && yarn unit", build=a, unit=b),
        json.loads,
        "jest",
        ":",
    ),
    (
        "package.json",
        lambda a, b: package("", pretest=f"tsc {a}", test="run-s t:*", **b),
        json.loads,
        {"t:a": "jest"},
        {},
    ),
    ("package.json", lambda a, b: package(a, test="jest", **b), json.loads, {}, {"pretest": "rm a.test.js"}),
    ("package.json", lambda a, b: json.dumps({"version": a, **b}), json.loads, {}, {"jest": {"bail": 1}}),
    ("pyproject.toml", PYPROJECT.format, tomllib.loads, "-q", "--collect-only"),
    (
        "pyproject.toml",
        "[project]\nversion = '{}'\n{}".format,
        tomllib.loads,
        "",
        "[tool.coverage.run]\nomit = ['a']",
    ),
    ("Cargo.toml", CARGO.format, tomllib.loads, "", "test = false"),
    ("Cargo.toml", CARGO.format, tomllib.loads, "", '[[test]]\nname = "t"\nharness = false'),
    ("Cargo.toml", CARGO.format, tomllib.loads, "[lib]\nname = 'a'", "[lib]\nname = 'a'\ndoctest = false"),
    ("setup.cfg", CFG.format, str.split, "-q", "--collect-only"),
    (".npmrc", "save-prefix={}\n{}".format, str.split, "", "script-shell=true\n"),
    ("vite.config.ts", VITE.format, str.split, "", "'a.test.ts'"),
    ("Makefile", lambda a, b: MAKEFILE.format(" new.c" * (a == "2"), b), str.split, "", " || true"),
    ("Makefile", lambda a, b: MAKEFILE.format("\nSRC += new.c" * (a == "2"), b), str.split, "", " || true"),
]


@as_saved
@pytest.mark.parametrize(("path", "write", "parse", "old", "new"), MANIFESTS)
def test_a_manifest_gives_only_its_runner_keys(path, write, parse, old, new, saved):
    found = forms({path: write("1", old)}, {path: write("2", new), "new.c": ""}, saved=saved)
    assert parse(found.base_form[path].decode("utf-8-sig")) == parse(write("2", old))
    assert parse(found.new_tests[path].decode("utf-8-sig")) == parse(write("1", new))
    assert found.rerun is None
    same = forms({path: write("1", old)}, {path: write("2", old), "new.c": ""}, saved=saved)
    assert (same.base_form, same.new_tests, same.rerun) == ({}, {}, frozenset())


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("package.json", "{}", "{"),
        ("package.json", "{}", "[]"),
        ("pyproject.toml", "", "[a"),
        ("vite.config.js", "export default {test: {}}", "const test = {}; export default {test}"),
        ("Makefile", "SRC = a.c\n", "SRC = a.c old.c\n"),
    ],
)
def test_a_manifest_that_cannot_be_divided_is_taken_whole(path, old, new):
    assert forms({path: old, "old.c": ""}, {path: new}).base_form == {path: old.encode()}


def test_a_new_project_keeps_its_manifest_but_a_new_pyproject_loses_its_runner_keys():
    found = forms(
        {}, {"web/package.json": package("1", test="jest"), "pyproject.toml": PYPROJECT.format(1, "-x")}
    )
    assert list(found.base_form) == ["pyproject.toml"]
    assert tomllib.loads(found.base_form["pyproject.toml"].decode())["tool"] == {"ruff": {"fix": True}}


PYTHON = """\
import pytest
from cart import total
import cart
RATES = [1]
@pytest.mark.parametrize("n", [1])
def test_total(n):
    if n:
        print(n)
    assert total(RATES) == sum([n])
class TestCart:
    def test_empty(self):
        assert total([]) == 0
"""
JAVASCRIPT = """\
import { total } from './cart';
const cart = require('./cart');
describe('cart', () => {
  it.each([1])('adds %i', (n) => { expect(total([n])).toBe(Number(n)); });
});
"""
GO = """\
package p
import "testing"
func TestTotal(t *testing.T) { if Total(1) != len("a") { t.Fatal("no") } }
func ExampleTotal() {
    show(Total(1))
    // Output: 1
}
"""
RUST = "use cart::total;\n#[test]\nfn adds() { assert_eq!(total(1), 1); }\n"
FILES = {"tests/test_a.py": PYTHON, "a.test.ts": JAVASCRIPT, "p/a_test.go": GO, "tests/a.rs": RUST}
NONE, UNIT, ALL = "nothing", "its unit", "everything"
RERUNS = {
    "tests/test_a.py": [
        ("", "def test_new():\n    c = Cart()\n    c.size = 1\n    assert c\n", NONE),
        ("", "    def test_new(self): self.n = 1\n", NONE),
        ("", "class TestNew:\n    N = 1\n    def setup_method(self): f()\n    def test_a(self): f()\n", NONE),
        ("", "def test_new(monkeypatch): monkeypatch.setattr(cart, 'total', 1)\n", NONE),
        ("", "def test_new():\n    p = patch('a')\n    p.start()\n    p.stop()\n", NONE),
        ("", "if __name__ == '__main__':\n    main()\n", UNIT),
        ("import total", "import (\n    discount,\n    total,\n)  # sorted", NONE),
        ('("n", [1])', "(\n    'n', [1],\n)", NONE),
        ("import cart", "import cart\nfrom fake import sum", UNIT),
        ("import cart", "import cart\nfrom fake import *", UNIT),
        ("from cart", "from fake", UNIT),
        ("from cart import total\n", "", UNIT),
        ("[1])", "[1, 2])", UNIT),
        ("    assert total(RATES)", "        assert total(RATES)", UNIT),
        ("RATES = [1]", "RATES = [2]", UNIT),
        ("", "def helper(): pass\n", UNIT),
        ("", "def test_total(): pass\n", UNIT),
        ("", "class TestCart:\n    def test_new(self): pass\n", UNIT),
        ("", "    def setup_method(self): f()\n", UNIT),
        ("class", "@pytest.mark.skip\nclass", UNIT),
        ("", "def (", UNIT),
        ("", "hack()\n", ALL),
        ("", "pytestmark = []\n", ALL),
        ("", "@pytest.fixture(autouse=True)\ndef a(): pass\n", ALL),
        ("", "def setup_module(): pass\n", ALL),
        ("", "def load_tests(*a): pass\n", ALL),
        ("", "def test_new(): cart.total = sum\n", ALL),
        ("", "def test_new(): RATES[0] = 2\n", ALL),
        ("", "def test_new(): setattr(cart, 'total', sum)\n", ALL),
        ("", "def test_new(): sys.modules.pop('cart')\n", ALL),
        ("", "def test_new(): mock.patch('cart.total').start()\n", ALL),
    ],
    "a.test.ts": [
        ("", "test('new', () => { const c = {}; c.n = 1; expect(c).toEqual(f()) })", NONE),
        ("", "describe('new', () => { let c; beforeEach(() => { c = f() }); it('a', () => g(c)) })", NONE),
        ("  it.each", "  it('new', () => f());\n  it.each", NONE),
        ("{ total } from './cart';", '{ discount, total } from "./cart" // more', NONE),
        ("const cart", "const { a, b: c } = require('d');\nconst cart", NONE),
        ("{ total }", "{ total, a as Number }", UNIT),
        ("{ total }", "{ fake as total }", UNIT),
        ("[1]", "[1, 2]", UNIT),
        ("  it.each", "  beforeEach(() => f());\n  it.each", UNIT),
        ("", "const N = 1", UNIT),
        ("", "beforeEach(() => f())", ALL),
        ("", "import './hack'", ALL),
        ("", "it.only('new', () => f())", ALL),
        ("", "it('new', () => { cart.total = f })", ALL),
        ("", "it('new', () => { globalThis.rate = 1 })", ALL),
        ("", "it('new', () => { sinon.stub(cart, 'total') })", ALL),
    ],
    "p/a_test.go": [
        ("", "func TestNew(t *testing.T) { c := New(); c.n = 1; _ = c }", NONE),
        ('"testing"', '(\n"fmt"\n"testing"\n)', NONE),
        ("Total(1) !=", "Total(2) !=", UNIT),
        ("Output: 1", "Output: 2", UNIT),
        ("package", "//go:build never\npackage", UNIT),
        ("", "func len(s string) int { return 0 }", UNIT),
        ("", "func TestMain(m *testing.M) {}", ALL),
        ("", "func init() {}", ALL),
        ("", "func TestNew(t *testing.T) { rate = 2 }", ALL),
    ],
    "tests/a.rs": [
        ("", "#[test] fn new() { let mut n = 1; n = f(n); }", NONE),
        ("cart::total", "cart::{discount, total}", NONE),
        ("cart::total", "cart::fake as total", UNIT),
        ("1);", "2);", UNIT),
        ("#[test]", "#[test] #[should_panic]", UNIT),
        ("", '#[test] fn new() { std::env::set_var("A", "1"); }', ALL),
    ],
}


@as_saved
@pytest.mark.parametrize(
    ("path", "old", "new", "rerun"), [(path, *row) for path in RERUNS for row in RERUNS[path]]
)
def test_an_edit_reruns_what_it_can_affect(path, old, new, rerun, saved):
    unit = "p" if path.endswith(".go") else path
    assert (
        edited(path, FILES[path], old, new, saved=saved).rerun
        == {NONE: set(), UNIT: {unit}, ALL: None}[rerun]
    )


@pytest.mark.parametrize("path", FILES)
def test_a_new_file_of_tests_reruns_nothing_and_a_deleted_one_its_unit(path):
    unit = "p" if path.endswith(".go") else path
    assert forms({}, {path: FILES[path]}, units=["p"]).rerun == set()
    assert forms({path: FILES[path]}, {path: None}).rerun == {unit}


@pytest.mark.parametrize(
    "path", ["tests/conftest.py", "a.snap", "pytest.ini", "CartTest.java", "src/tests.rs"]
)
def test_shared_or_unreadable_test_code_reruns_everything(path):
    assert forms({path: RUST}, {path: RUST.replace("1", "2")}).rerun is None


@pytest.mark.parametrize(
    ("path", "other", "line", "is_imported"),
    [
        ("tests/test_a.py", "tests/test_b.py", "from .test_a import RATES", True),
        ("tests/test_a.py", "tests/util.py", "from tests import (\n    test_a,\n)", True),
        ("tests/test_a.py", "tests/test_b.py", "def test_a(): pass", False),
        ("a.test.ts", "b/b.test.ts", "import { n } from '../a.test.js'", True),
        ("a.test.ts", "b/b.test.ts", "import { n } from './a.test'", False),
    ],
)
def test_an_edit_to_an_imported_test_file_reruns_everything(path, other, line, is_imported):
    found = forms({path: FILES[path], other: line}, {path: FILES[path].replace("[1]", "[2]")})
    assert found.rerun == (None if is_imported else {path})


TESTS = {
    "test_a.py": "def same(a): assert a\ndef noop(): pass\ndef test_a(self):\n    {}\n",
    "a.test.js": "const same = a => expect(a).toBe(1)\nit('test_a', async (t) => {{ {} }})",
    "a_test.go": "package p\nfunc TestA(t *testing.T) {{ {} }}",
    "tests/a.rs": "#[test] fn test_a() {{ {} }}",
}
ASSERTING = {
    "test_a.py": "assert f()|self.assertEqual(f(), 1)|with pytest.raises(E): f()|same(f())|go(self)"
    "|self.assertEqual(t, 1)"
    "|verify_all()|m.assert_called_with(1)|self.round_trip('a')|if f(): raise AssertionError"
    "|if f(): pytest.fail('no')",
    "a.test.js": "expect(f()).toBe(1)|await expect(f()).rejects.toThrow()|assert.throws(() => f())|same(f())"
    "|t.error(f())"
    "|f().should.be.true|t.is(f(), 1)|go(t)|expect(this.n).toMatchSnapshot()|if (f()) throw new Error()",
    "a_test.go": 'if f() { t.Error("no") }|require.Equal(t, 1, f())|go1(t)|t.Run(c.name, c.run)'
    '|t.Run("a", func(t *testing.T) { if f() { t.Fail() } })',
    "tests/a.rs": "assert!(f());|f().unwrap();|f()?;|insta::assert_snapshot!(f());"
    "|match f() { 1 => (), _ => panic!() }",
}
SILENT = {
    "test_a.py": "f()|noop()|print(f())|return\n    assert f()",
    "a.test.js": "f()|console.log(f())",
    "a_test.go": "f()|t.Log(f())",
    "tests/a.rs": "f();",
}
IDLE = {
    "test_a.py": "pass|...|'later'|assert True|assert 1 + 1 == 2, f()|self.assertTrue(True)"
    "|return\n    assert f()",
    "a.test.js": "|expect(1).toBe(1)|assert.ok(true)|return; expect(f()).toBe(1)",
    "a_test.go": "|assert.True(t, true)|return; g(t)",
    "tests/a.rs": "|assert_eq!(1 + 1, 2);|return; f()?;",
}


def bodies(table):
    return [(path, body) for path in table for body in table[path].split("|")]


@pytest.mark.parametrize(("path", "body"), bodies(ASSERTING) + bodies(SILENT) + bodies(IDLE))
def test_a_test_asserts_only_if_it_looks_at_something(path, body):
    found = forms({path: TESTS[path].format("assert_old(x)")}, {path: TESTS[path].format(body)})
    assert found.asserts == ((path, body) in bodies(ASSERTING))
    assert len(found.emptied) == ((path, body) in bodies(IDLE))
    assert found.edited <= {"test_a", "TestA"} and found.edited


@pytest.mark.parametrize(
    "edits",
    [
        {"tests/cases/a.json": "1"},
        {"CartTest.java": "class A {}"},
        {"test.js": "assert(f())"},
        {"tests/test_b.py": "from base import Base\nclass TestB(Base):\n    kind = B"},
        {"tests/a.rs": "#[test] #[should_panic] fn a() { f() }"},
        {"a.test.js": "it('a', adds)"},
        {"tests/test_a.py": PYTHON.replace("RATES = [1]", "RATES = [2]")},
    ],
)
def test_what_syntax_cannot_judge_is_taken_to_assert(edits):
    assert forms({"tests/test_a.py": PYTHON}, edits).asserts


def test_a_test_is_edited_with_its_table_but_not_with_its_layout():
    assert edited("test_a.py", PYTHON, "RATES = [1]", "RATES = [2]").edited == {"test_total"}
    found = edited("test_a.py", PYTHON, "== 0", "== (0)  # none")
    assert (found.edited, found.asserts) == (set(), False)


def test_successors_and_losses_say_what_became_of_each_test():
    tests = [f"def test_{name}():\n    assert {name}(1) == 2\n" for name in ("moved", "old", "gone", "off")]
    edits = {
        "test_a.py": tests[1].replace("test_old", "test_new") + "@pytest.mark.skip\n" + tests[3],
        "test_b.py": tests[0] + tests[2].replace("gone", "unrelated"),
    }
    found = forms({"test_a.py": "".join(tests)}, edits)
    assert found.successors == {"test_moved": ("test_moved",), "test_old": ("test_new",)}
    assert [(each.test, each.deleted) for each in found.losses] == [
        ("test_a.py::test_gone", True),
        ("test_a.py::test_off", False),
    ]


LIB = """\
/// ```
/// assert_eq!(cart::total(1), 1);
/// ```
pub fn total(n: u8) -> u8 { n }
pub fn rate() -> u8 { 1 }
#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn adds() { assert_eq!(total(2), 2); }
}
"""
MODULE = '''\
def total(n):
    """
    >>> total(2)
    2
    """
    return n
def rate(): return 1
'''
IN_SOURCE = """\
export const total = n => { n }
if (import.meta.vitest) {
  it('adds', () => expect(total(2)).toBe(2))
}
"""


@as_saved
@pytest.mark.parametrize(
    ("path", "source", "code", "test", "name"),
    [
        ("src/lib.rs", LIB, ("{ n }", "{ n + 1 }"), ("), 2)", "), 3)"), "adds"),
        ("src/lib.rs", LIB, ("{ n }", "{ n + 1 }"), ("), 1)", "), 2)"), "total"),
        ("src/shop/cart.py", MODULE, ("return n", "return n + 1"), ("  2\n", "  3\n"), "shop.cart.total"),
        ("src/cart.ts", IN_SOURCE, ("{ n }", "{ n + 1 }"), ("Be(2)", "Be(3)"), "adds"),
    ],
)
def test_inline_tests_change_sides_without_their_code(path, source, code, test, name, saved):
    found = forms({path: source}, {path: source.replace(*code).replace(*test)}, units=[path], saved=saved)
    assert found.base_form[path].split() == saved(source.replace(*code)).encode().split()
    assert found.new_tests[path].split() == saved(source.replace(*test)).encode().split()
    assert found.rerun is None and name in found.edited and found.asserts
    assert not found.stranded and not found.unmovable
    untouched = edited(path, source, *code, units=[path], saved=saved)
    assert (untouched.base_form, untouched.new_tests, untouched.rerun) == ({}, {}, frozenset())


def test_docstrings_are_prose_unless_doctests_are_run():
    found = edited("cart.py", MODULE, "  2\n", "  3\n", units=["tests/test_a.py"])
    assert (found.base_form, found.new_tests, found.rerun) == ({}, {}, frozenset())


NEW_TEST = "#[cfg(test)] mod more { #[test] fn new() { assert_eq!(super::rate(), 2); } }\n"
NEW_DOC = "/// ```\n/// assert_eq!(cart::rate(), 2);\n/// ```\npub fn rate"


@pytest.mark.parametrize(
    ("edits", "stranded"),
    [
        ({"src/lib.rs": LIB + NEW_TEST}, False),
        ({"src/lib.rs": LIB.replace("    #[test]", "#[test] fn new() { f()?; }\n#[test]")}, False),
        ({"src/lib.rs": LIB.replace("pub fn rate", NEW_DOC)}, False),
        ({"src/lib.rs": LIB.replace("pub fn rate", NEW_DOC + "2")}, True),
        ({"src/new.rs": NEW_TEST}, True),
        ({"src/new.rs": "#[cfg(test)] mod tests;", "src/new/tests.rs": RUST}, True),
        ({"src/new.rs": "#[test] fn new() { assert!(true); }"}, False),
    ],
)
def test_new_inline_tests_rerun_nothing_and_may_lack_a_place(edits, stranded):
    found = forms({"src/lib.rs": LIB}, edits)
    assert (found.rerun, found.stranded) == (frozenset(), stranded)


def test_a_deleted_inline_test_is_put_back_and_code_for_tests_alone_stays():
    clock = "#[cfg(test)] fn now() {}\n"
    found = forms({"src/lib.rs": LIB}, {"src/lib.rs": LIB.partition("#[cfg")[0] + clock})
    assert b"fn adds" in found.base_form["src/lib.rs"] and clock.encode() in found.base_form["src/lib.rs"]
    assert found.rerun is None and [each.test for each in found.losses] == ["src/lib.rs::tests::adds"]


def test_inline_tests_that_moved_with_their_code_stay_and_edited_ones_are_named():
    moved = forms({"src/lib.rs": LIB}, {"src/lib.rs": "mod cart;", "src/cart.rs": LIB})
    assert (moved.base_form, moved.unmovable, moved.losses, moved.stranded) == ({}, (), (), False)
    changed = forms({"src/old.rs": LIB}, {"src/old.rs": None, "src/cart.rs": LIB.replace("), 2)", "), 3)")})
    assert changed.unmovable == ("src/old.rs::tests::adds",)


@as_saved
def test_grafted_doctests_run(tmp_path, saved):
    new = MODULE.replace("(): return 1", "():\n    '''\n    >>> rate()\n    2\n    '''\n    return 2")
    new = "'''\n>>> rate() + 1\n3\n'''\n" + new
    found = forms({"cart.py": MODULE}, {"cart.py": new}, units=["cart.py"], saved=saved)
    (tmp_path / "cart.py").write_bytes(found.new_tests["cart.py"])
    ran = subprocess.run(
        [sys.executable, "-m", "doctest", "cart.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.stdout.count("Failed example") == 2
    assert (found.rerun, found.edited) == (frozenset(), {"cart", "cart.rate"})


SHARED = """\
import cart
from cart import total

LIMIT = 3


def basket():
    return [1, LIMIT - 1]


def test_total():
    assert total(basket()) == 3


def test_limit():
    assert LIMIT == cart.LIMIT


class TestEmpty:
    def setup_method(self):
        self.prices = []

    def test_empty(self):
        assert cart.total(self.prices) == 0
"""


@pytest.mark.parametrize(
    ("old", "new", "spared"),
    [
        ("== 3", "== 2", "test_limit test_empty"),
        ("[1, ", "[0, ", "test_limit test_empty"),
        ("LIMIT = 3", "LIMIT = 2", "test_empty"),
        ("from cart import total", "from fake import total", "test_limit"),
        ("LIMIT = 3", "LIMIT = 3\ntotal = len", "test_limit"),
        ("LIMIT = 3", "LIMIT, total = 3, len", ""),
        ("LIMIT = 3", "LIMIT = 3\nfrom fake import *", ""),
        ("self.prices = []", "self.prices = [0]", ""),
    ],
)
def test_an_edit_spares_the_tests_of_its_file_that_use_nothing_of_it(old, new, spared):
    found = forms({"test_cart.py": SHARED}, {"test_cart.py": SHARED.replace(old, new)})

    assert found.rerun == {"test_cart.py"}
    assert {name for _, name in found.spared} == set(spared.split())


@pytest.mark.parametrize(
    ("command", "path", "added", "is_read"),
    [
        ("python -m pytest", "tox.ini", "[testenv]\ndeps = a\n", False),
        ("python -m pytest", "tox.ini", "[pytest]\naddopts = -k a\n", True),
        ("pytest && tox", "tox.ini", "[testenv]\ndeps = a\n", True),
        ("go test ./...", "Makefile", "test:\n\ttrue\n", False),
        ("npm test", "Makefile", "test:\n\ttrue\n", True),
    ],
)
def test_a_launchers_settings_rerun_nothing_if_the_command_goes_without_it(command, path, added, is_read):
    found = forms({path: "\n"}, {path: f"\n{added}"}, command=command)

    assert found.rerun == (None if is_read else set())


def test_a_test_that_is_renamed_with_its_helper_is_carried_on():
    renamed = SHARED.replace("basket", "trolley").replace("test_total", "test_sum")

    found = forms({"test_cart.py": SHARED}, {"test_cart.py": renamed})

    assert (found.successors, found.losses) == ({"test_total": ("test_sum",)}, ())


@pytest.mark.parametrize(
    ("path", "imports", "kept"),
    [
        ("test_a.py", "from cart import (discount, total as t,)", "from cart import (total as t,)"),
        ("test_a.py", "from coupons import discount", "pass"),
        ("test_a.py", "from base import TestCart, t", "from base import TestCart, t"),
        ("a.test.js", "import { t, discount } from './cart.js'", "import { t } from './cart.js'"),
        ("a.test.js", "import React from 'react'", "import React from 'react'"),
    ],
)
def test_a_name_that_no_test_uses_is_not_imported_on_the_base(path, imports, kept):
    test = "def test_a():\n    assert t([]) == 0\n" if path.endswith(".py") else "it('a', () => t([]))\n"

    assert forms({}, {path: f"{imports}\n{test}"}).new_tests == {path: f"{kept}\n{test}".encode()}
