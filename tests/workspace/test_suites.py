"""The `tests_kept` gate, on each language's ways to lose a test and to only seem to."""

import pytest

from foundry.events.values import Change
from foundry.workspace import gates
from foundry.workspace.suites.losses import losses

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
    return " ".join(sorted(each.test.name for each in losses(old | new, reader(old), reader(new))))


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
    found = losses([path, *twin], reader({path: FILES[path]} | twin), reader(twin))
    assert [each.test.path for each in found] == [path, path]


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
