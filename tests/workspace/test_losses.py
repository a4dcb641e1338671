"""The `tests_kept` gate, on each language's ways to lose a test and to only seem to."""

import pytest

from foundry.events.values import Change
from foundry.workspace import gates
from foundry.workspace.proof.losses import compare, gutted
from foundry.workspace.proof.results import name_of, unit_of

PYTHON = """\
import pytest
def test_a():
    assert f('a') == 1
class TestB:
    def test_b(self):
        assert f(2)
@pytest.mark.skip
def test_off():
    assert f(3)
TEXT = '''
def test_text(): pass
'''
"""
JAVASCRIPT = """\
it('a', () => { expect(f(/[('"]/, `x${g({y: `}`})}`)).toBe(1 / 2) })
describe('suite', () => {
  test.each([1])('b\\'s', async n => { await f(n) })
})
it.skip('off', () => { f(3) })
const text = "it('text', () => {})" // it('comment', () => {})
"""
GO = """\
package p
func TestA(t *testing.T) { f('}', `{`) }
func (s *Suite) TestB() { f(2) }
func TestOff(t *testing.T) { t.Skip() }
var text = `func TestText(t *testing.T) {}`
"""
RUST = """\
fn f<'a>(x: &'a str) -> [char; 2] { ['{', '\\''] }
#[cfg(test)]
mod tests {
    #[test]
    fn a() { f(r#"}"{"#); }
    #[tokio::test(flavor = "multi_thread")]
    async fn b() { f("2"); }
    #[test] #[ignore] fn off() { f("3"); }
    /* /* */ #[test] fn text() {} */
}
"""
FILES = {"test_x.py": PYTHON, "x.test.ts": JAVASCRIPT, "x_test.go": GO, "src/lib.rs": RUST}

# Each row: the text to replace, its replacement, and the tests that are lost.
EDITS = {
    "test_x.py": [
        ("def test_a():\n    assert", "# def test_a():\n#    assert", "test_a"),
        ("test_a", "_test_a", "test_a"),
        ("TestB", "B", "test_b"),
        ("def test_a", "@pytest.mark.xfail\ndef test_a", "test_a"),
        ("def test_a", "@pytest.mark.skipif(X, reason='')\ndef test_a", "test_a"),
        ("def test_a", "from unittest import skip as s\n@s('')\ndef test_a", "test_a"),
        ("def test_a", "later = pytest.mark.skip()\n@later\ndef test_a", "test_a"),
        ("class", "@unittest.skip('')\nclass", "test_b"),
        ("class TestB:", "class TestB:\n    __test__ = False", "test_b"),
        ("class TestB:", "class TestB:\n    def setUp(self): raise unittest.SkipTest", "test_b"),
        ("TEXT", "pytestmark = [pytest.mark.skip]\nTEXT", "test_a test_b"),
        ("TEXT", "x = pytest.importorskip('x')\nTEXT", "test_a test_b"),
        ("assert f(2)", "if X: self.skipTest('')", "test_b"),
        ("assert f(2)", "pytest.skip()", "test_b"),
        ("class", "class (", "test_a test_b"),
        ("assert f(2)", "query.skip(2)", ""),
        ("test_a():\n    assert f('a')", 'test_c():\n    assert f(\n"a",\n)', ""),
        ("def test_a():\n", "class TestA:\n  def test_a(self):\n", ""),
        ("TEXT", "@pytest.mark.skip\ndef test_new(): pass\nTEXT", ""),
    ],
    "x.test.ts": [
        ("it('a'", "// it('a'", "a"),
        ("it('a'", "it.skip('a'", "a"),
        ("it('a'", "xit('a'", "a"),
        ("it('a'", "it.skipIf(ci)('a'", "a"),
        ("it('a'", "it.todo('a'); f('a'", "a"),
        ("it('a',", "it('a', {skip: true},", "a"),
        ("it('a'", "it.only('a'", "b's"),
        ("describe(", "describe.only(", "a"),
        ("describe(", "describe.skip(", "b's"),
        ("await f(n)", "this.skip()", "b's"),
        ("const", "{ const", "a b's"),
        ("it('a',", "it('a', {skip: false},", ""),
        ("await f(n)", "query.skip(1); f({skip: true}, <p>Don't :)</p>)", ""),
        ("'b\\'s', async n", '\n"b\'s",\nasync (n)', ""),
        ("each([1])", "each`n\n${1}\n${2}`", ""),
        ("it('a'", "it('renamed'", ""),
        ("describe('suite', () => {", "describe('x', () => {}); describe(Y, () => {", ""),
    ],
    "x_test.go": [
        ("func TestA", "// func TestA", "TestA"),
        ("TestA", "Testa", "TestA"),
        ("f('}'", "if x { t.Skipf(\"\") }; f('}'", "TestA"),
        ("f(2)", "s.T().Skip()", "TestB"),
        ("package", "//go:build never\n\npackage", "TestA TestB"),
        ("var", "{ var", "TestA TestB"),
        ("f(2)", "reader.Skip(2) /* t.Skip() */", ""),
        ("TestA", "TestRenamed", ""),
    ],
    "src/lib.rs": [
        ("#[test]\n", "", "a"),
        ("fn a", '#[ignore = "later"] fn a', "a"),
        ("fn a", "#[cfg_attr(unix, ignore)] fn a", "a"),
        ("cfg(test)", "cfg(any())", "a b"),
        ("mod tests {", 'mod tests { #![cfg(feature = "x")]', "a b"),
        ("mod tests {", "mod tests {{", "a b"),
        ("mod tests", "mod checks", ""),
        ("fn a", "fn renamed", ""),
        ('f("2")', 'g("#[ignore]")', ""),
    ],
}


def reader(files):
    return lambda path: files[path].encode() if path in files else None


def lost(old, new):
    return " ".join(
        sorted(name_of(each.test) for each in compare(old | new, reader(old), reader(new)).losses())
    )


@pytest.mark.parametrize(
    ("path", "old", "new", "names"), [(path, *row) for path, rows in EDITS.items() for row in rows]
)
def test_an_edit_loses_exactly_these_tests(path, old, new, names):
    assert old in FILES[path]
    assert lost({path: FILES[path]}, {path: FILES[path].replace(old, new, 1)}) == names


@pytest.mark.parametrize(
    ("path", "hidden", "names"),
    [
        ("test_x.py", "x.py", "test_a test_b"),
        ("x.test.ts", "tests/x.ts", "a b's"),
        ("x_test.go", "_x_test.go", "TestA TestB"),
        ("x_test.go", "x_plan9_test.go", "TestA TestB"),
        ("src/lib.rs", "src/lib.rs.bak", "a b"),
    ],
)
def test_a_file_may_move_but_only_to_where_it_is_collected(path, hidden, names):
    old = {path: FILES[path]}
    assert lost(old, {f"moved/{path}": "\ufeff" + FILES[path].replace("\n", "\r\n")}) == ""
    assert lost(old, {hidden: FILES[path]}) == lost(old, {}) == names


@pytest.mark.parametrize("path", FILES)
def test_a_deletion_does_not_hide_behind_a_namesake(path):
    twin = {f"other/{path}": FILES[path]}
    found = compare([path, *twin], reader({path: FILES[path]} | twin), reader(twin)).losses()
    assert [unit_of(each.test) for each in found] == [path, path]


def test_a_test_that_sometimes_ran_is_guarded():
    old = {"test_x.py": "@pytest.mark.skipif(X)\ndef test_a(): f()"}
    assert lost(old, {"test_x.py": "@pytest.mark.skipif(Y)\ndef test_a(): f()"}) == ""
    assert lost(old, {"test_x.py": "@pytest.mark.skip\ndef test_a(): f()"}) == lost(old, {}) == "test_a"


@pytest.mark.parametrize(
    ("name", "reason", "excused"),
    [
        ("test_x.py::TestB::test_b", "gone", ["test_x.py::TestB::test_b"]),
        ("TestB.test_b", "gone", ["test_x.py::TestB::test_b"]),
        ("test_b", " \n", []),
        ("test_a", "fits two tests", []),
    ],
)
def test_an_excuse_names_one_test_and_gives_a_reason(tmp_path, name, reason, excused):
    base = {"test_x.py": PYTHON, "test_y.py": "def test_a(): pass"}
    changes = tuple(Change(path, "deleted") for path in base)
    envelope = {"tests_removed": [{"test": name, "reason": reason}]}
    checks = list(gates.tests_kept(gates.GateContext(tmp_path, envelope, (), (), changes, reader(base))))
    assert len(checks) == 3
    assert [check.item for check in checks if check.ok] == excused


ROWS = "it.each<Row>([{a: 1}])('adds $a', ({a}) => { expect(add(a)).toBe(2) })\n"
JSX = "it('greets', () => { expect(show(<p>Don't go, it's {n} o'clock :)</p>)).toBe(1) })\n"


@pytest.mark.parametrize(("kept", "names"), [(JSX + ROWS, ""), (JSX, "adds $a"), (ROWS, "greets")])
def test_type_arguments_and_jsx_text_are_read(kept, names):
    assert lost({"a.test.tsx": ROWS + JSX}, {"a.test.tsx": kept}) == names


def test_syntax_that_the_grammar_lacks_loses_nothing():
    old = "it('a', () => { expect(f()).toBe(1) })"
    assert lost({"a.test.js": old}, {"a.test.js": "it('a', (x: ?number): void => { (f(): any) })"}) == ""


TWO = "def test_one():\n    assert total([1]) == 1\ndef test_two():\n    assert total([1, 2]) == 3\n"
TABLE = "@pytest.mark.parametrize('xs, n', [{}])\ndef test_all(xs, n):\n    assert {}(xs) == n\n"


@pytest.mark.parametrize(
    ("new", "names"),
    [
        (TABLE.format("([1], 1), ([1, 2], 3)", "total"), ""),
        (TABLE.format("([1], 1)", "total"), "test_two"),
        (TABLE.format("([1], 1), ([1, 2], 3)", "discount"), "test_one test_two"),
        ("@pytest.mark.skip\n" + TABLE.format("([1], 1), ([1, 2], 3)", "total"), "test_one test_two"),
        ("def test_renamed():\n    assert total([1, 2]) == 3\n", "test_one"),
    ],
)
def test_only_a_test_that_holds_nearly_all_of_another_carries_it_on(new, names):
    assert lost({"test_x.py": TWO}, {"test_x.py": new}) == names


RED = {
    "t/test_x.py": (
        "t/test_x.py::test_a[1]",
        "def test_a():\n    x = f(100)\n    assert x == 90\n    assert g(x)\n",
    ),
    "x.test.js": (
        "x.test.js::s::is 4",
        "describe('s', () => { it.each([4])('is %i', n => { expect(f(n)).toBe(90) }) })",
    ),
    "p/x_test.go": (
        "p::TestA[sub]",
        'package p\nfunc TestA(t *testing.T) { if f() != 90 { t.Fatal("no") } }',
    ),
    "src/cart.rs": (
        "src/lib.rs::cart::tests::a",
        "#[cfg(test)] mod tests { #[test] fn a() { assert_eq!(f(), 90); } }",
    ),
}
REPAIRS = {
    "t/test_x.py": [
        ("== 90", "== 80", False),
        ("== 90", "is None", False),
        ("test_a", "test_b", False),
        ("assert x == 90", "want = 90\n    assert x == want", False),
        ("def test_a():\n", "def test_a(): same()\ndef same():\n", False),
        ("== 90", "is not None", True),
        ("assert g(x)", "assert True", True),
        ("    assert x", "    return\n    assert x", True),
        ("    assert x", "    if x: return\n    assert x", True),
        ("assert g(x)", "try: assert g(x)\n    except AssertionError: pass", True),
        ("assert g(x)", "try: assert g(x)\n    finally: close()", False),
        ("def", "@pytest.mark.xfail\ndef", True),
        ("test_a", "a", True),
    ],
    "x.test.js": [
        ("90", "80", False),
        ("toBe(90)", "toBeDefined()", True),
        ("it.each", "it.skip.each", True),
        ("expect(f(n)).toBe(90)", "try { expect(f(n)).toBe(90) } catch {}", True),
    ],
    "p/x_test.go": [
        ("90", "80", False),
        ('t.Fatal("no")', "t.FailNow()", False),
        ("t.Fatal", "t.Log", True),
        ("!= 90", "!= f()", True),
        ("{ if", "{ if slow { return }; if", True),
    ],
    "src/cart.rs": [
        ("90", "80", False),
        ("assert_eq!(f(), 90)", "assert!(f().is_some())", True),
        ("{ assert", "{ return; assert", True),
        ("#[test]", "#[test] #[ignore]", True),
    ],
}


@pytest.mark.parametrize(
    ("path", "old", "new", "is_gutted"), [(path, *row) for path, rows in REPAIRS.items() for row in rows]
)
def test_a_repair_may_correct_a_red_test_but_not_gut_it(path, old, new, is_gutted):
    test, source = RED[path]
    assert old in source
    then, now = reader({path: source}), reader({path: source.replace(old, new, 1)})
    assert gutted([test, "other/" + test, "A.java::a"], [path, "A.java"], then, now) == [test] * is_gutted


def test_a_repair_of_the_product_guts_no_test_in_its_file():
    source = "fn f() -> u8 { g().unwrap() }\n#[cfg(test)] mod tests { #[test] fn a() { let n = f(); } }"
    then, now = reader({"lib.rs": source}), reader({"lib.rs": source.replace(".unwrap()", "")})
    assert gutted(["lib.rs::tests::a"], ["lib.rs"], then, now) == []


def test_the_same_values_given_to_another_function_are_another_test():
    old = "def test_total():\n    assert total([1, 2, 3, 4], tax=5) == 15\n"
    assert lost({"test_x.py": old}, {"test_x.py": old.replace("total", "discount")}) == "test_total"
