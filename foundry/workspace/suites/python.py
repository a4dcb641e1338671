"""Tests as pytest and unittest collect them by default."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator

from foundry.workspace.suites.found import RUNS, Found, Skip, Skips, UnparsableError

FILES = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_PYTEST_FILES = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_SKIPS = {
    **dict.fromkeys(("skip", "xfail", "expectedFailure", "skipTest", "SkipTest"), Skip.ALWAYS),
    **dict.fromkeys(("skipif", "skipIf", "skipUnless", "importorskip"), Skip.SOMETIMES),
}
_RUNNERS = ("pytest", "unittest", "mark")
_SET_UP = re.compile(r"(async)?set_?up_?(class|module|method|function)?", re.IGNORECASE)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def scan(path: str, source: bytes) -> list[Found]:
    skips = RUNS if _PYTEST_FILES.search(path) else frozenset({Skip.UNMARKED})
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        return list(_Module(path, tree).tests(tree.body, (), skips))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UnparsableError(f"Python 3.{sys.version_info.minor} says: {error}") from error


class _Module:
    def __init__(self, path: str, tree: ast.Module) -> None:
        self._path = path
        self._aliases: dict[str, Skips] = {}
        self._collected: set[ast.ClassDef] = set()
        self._learn_aliases(tree)
        self._learn_classes(tree)

    def tests(self, body: list[ast.stmt], scope: tuple[str, ...], skips: Skips) -> Iterator[Found]:
        statements = list(_statements(body))
        skips = skips.union(*(self._skips_all(*each) for each in statements))
        # A later definition replaces an earlier one of its name.
        defined = {node.name: node for node, _ in statements if isinstance(node, _Function | ast.ClassDef)}
        for name, node in defined.items():
            marked = skips.union(*map(self._marks, node.decorator_list))
            if isinstance(node, ast.ClassDef):
                if node in self._collected:
                    yield from self.tests(node.body, (*scope, name), marked)
            elif name.startswith("test") and "fixture" not in map(_last_name, node.decorator_list):
                code = " ".join(map(ast.dump, node.body[ast.get_docstring(node) is not None :]))
                yield Found(self._path, scope, name, code, marked | self._skips_inside(node))

    def _learn_aliases(self, tree: ast.Module) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(_RUNNERS):
                for each in node.names:
                    if each.name in _SKIPS:
                        self._aliases[each.asname or each.name] = frozenset({_SKIPS[each.name]})
        for node, _ in _statements(tree.body):
            match node:
                case ast.Assign([ast.Name(name)], value) if _last_name(value) != "importorskip":
                    self._aliases[name] = self._marks(value)

    def _learn_classes(self, tree: ast.Module) -> None:
        classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
        # A base from another file may be a TestCase, and a base of a collected class lends it its tests.
        plain, inherited = {"object"}, set[str]()
        for node in classes:
            if plain.issuperset(map(_last_name, node.bases)):
                plain.add(node.name)
        for node in reversed(classes):
            has_init = any(isinstance(each, _Function) and each.name == "__init__" for each in node.body)
            named = node.name.startswith("Test") and not has_init
            if named or node.name not in plain or node.name in inherited or node.name.endswith("Mixin"):
                self._collected.add(node)
                inherited.update(map(_last_name, node.bases))

    def _marks(self, node: ast.expr) -> Skips:
        match node:
            case ast.List(items) | ast.Tuple(items):
                return RUNS.union(*map(self._marks, items))
            case ast.Call(function, [ast.Constant(True), *_]) if _last_name(function).lower() == "skipif":
                return frozenset({Skip.ALWAYS})
            case ast.Call(function):
                return self._marks(function)
            case ast.Name(name):
                return self._aliases.get(name, RUNS)
            # `query.skip(10)` skips no test.
            case ast.Attribute(owner, name) if name in _SKIPS and (
                name != "skip" or _last_name(owner) in _RUNNERS
            ):
                return frozenset({_SKIPS[name]})
        return RUNS

    def _skips_all(self, node: ast.stmt, conditional: bool) -> Skips:
        """What a statement of a module or class does to all the tests in it."""
        match node:
            case ast.Assign([ast.Name("__test__")], ast.Constant(False)):
                return frozenset({Skip.ALWAYS})
            case ast.Assign([ast.Name("pytestmark")], value) | ast.AnnAssign(
                ast.Name("pytestmark"), _, value
            ) if value:
                return self._marks(value)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) if _SET_UP.fullmatch(name):
                return self._skips_inside(node)
        return self._skips_here(node, conditional)

    def _skips_inside(self, function: _Function) -> Skips:
        return RUNS.union(*(self._skips_here(*each) for each in _statements(function.body)))

    def _skips_here(self, node: ast.stmt, conditional: bool) -> Skips:
        match node:
            case ast.Expr(ast.Call() as value) | ast.Raise(ast.expr() as value):
                skips = self._marks(value)
                return frozenset({Skip.SOMETIMES}) if skips and conditional else skips
            case ast.Assign(_, value) if _last_name(value) == "importorskip":
                return frozenset({Skip.SOMETIMES})
        return RUNS


def _statements(body: list[ast.stmt]) -> Iterator[tuple[ast.stmt, bool]]:
    """The statements of one scope, in order, each with whether it is inside an `if`, `try` or the like."""
    pending: list[tuple[ast.AST, bool]] = [(node, False) for node in reversed(body)]
    while pending:
        node, conditional = pending.pop()
        if isinstance(node, ast.stmt):
            yield node, conditional
        if isinstance(node, ast.If) and isinstance(node.test, ast.Constant) and not node.test.value:
            pending += [(child, True) for child in reversed(node.orelse)]
        elif not isinstance(node, _Function | ast.ClassDef | ast.expr):
            pending += [(child, True) for child in reversed(list(ast.iter_child_nodes(node)))]


def _last_name(node: ast.expr) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
