"""Tests as pytest and unittest collect them by default, and doctests."""

import ast
import re
import warnings
from collections.abc import Iterator

import tree_sitter_python
from tree_sitter import Node

from foundry.workspace.proof.syntax.nodes import (
    ancestors,
    arguments,
    chain,
    child,
    content,
    names,
    parts,
    text,
    walk,
)
from foundry.workspace.proof.syntax.outline import (
    ALWAYS,
    RUNS,
    SOMETIMES,
    Definition,
    Place,
    Scope,
    Skip,
    Skips,
    Strength,
)
from foundry.workspace.proof.syntax.reader import BaseReader

_MARKED = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_SKIPS = {
    **dict.fromkeys(("skip", "xfail", "expectedFailure", "skipTest", "SkipTest"), ALWAYS),
    **dict.fromkeys(("skipif", "skipIf", "skipUnless", "importorskip"), SOMETIMES),
}
_RUNNERS = ("pytest", "unittest", "mark")
_SET_UP = re.compile(r"(?i)(async)?set_?up_?(class|module|method|function)?")
_HOOK = re.compile(r"(?i)(set_?up|tear_?down)_?(module|function)?|load_tests|pytest(mark|_\w+)")
_DEFINITIONS = ("function_definition", "class_definition", "decorated_definition")
_EXAMPLE = re.compile(r"(?m)^[ \t]*>>>.*(?:\n[ \t]*\S.*)*")


class Reader(BaseReader):
    def grammar(self) -> object:
        return tree_sitter_python.language()

    def error(self) -> str:
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(self.outline.source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return str(error)
        return ""

    def scan(self) -> None:
        if self.inline:
            return self._doctests(self.root, ())
        self._aliases: dict[str, Skips] = {}
        self._collected = _collected(self.root)
        return self._body(self.root, (), RUNS if _MARKED.search(self.path) else frozenset({Skip.UNMARKED}))

    def _body(self, body: Node, scope: Scope, skips: Skips) -> None:
        for node in walk(body, stop=_DEFINITIONS) if scope else walk(body):
            self._learn(node)
        skips |= self._skips_in(body)
        defined = {_name(node): node for node in _definitions(body)}  # A later one replaces its namesake.
        for node in defined.values():
            if _SET_UP.fullmatch(_name(node)):
                skips |= self._skips_in(child(_inner(node), "body"))
        tests = [node for node in defined.values() if self._definition(node, scope, skips)]
        for node in parts(body):
            is_import = node.type.startswith("import") and parts(node)[-1].type != "wildcard_import"
            if is_import and node.type == "import_from_statement":
                self.add_import_list(node, node.children_by_field_name("name"), b"pass")
            if not (node in tests or is_import or _is_docstring(node)):
                reaches = _is_hook(node, scope)
                self.add_support(
                    scope, node, reaches=reaches, only_binds=not reaches and _binds_one_name(node)
                )

    def _definition(self, node: Node, scope: Scope, skips: Skips) -> bool:
        """Whether it is a test, or a class of tests."""
        inner, name = _inner(node), _name(node)
        decorators = [parts(each)[0] for each in parts(node) if each.type == "decorator"]
        skips = skips.union(*map(self._marks, decorators))
        head = [*decorators, *filter(None, [child(inner, "parameters", "superclasses")])]
        body, count = child(inner, "body"), len(self.outline.tests)
        is_fixture = any(chain(each)[-1:] == ["fixture"] for each in decorators)
        if body and inner in self._collected:
            self.add_support((*scope, name), *head, *inner.children[:1])
            self._body(body, (*scope, name), skips)
        elif inner.type == "function_definition" and name.startswith("test") and not is_fixture:
            steps = [each for each in parts(body) if not _is_docstring(each)]
            self.add_test(node, scope, name, [*head, inner.children[0]], steps, skips | self._skips_in(body))
        return len(self.outline.tests) > count

    def _learn(self, node: Node) -> None:
        """Notes the names that an import binds, and other names for a skip."""
        if node.type in ("import_statement", "import_from_statement"):
            module = text(child(node, "module_name"))
            for each in node.children_by_field_name("name"):
                origin = text(child(each, "name") or each)
                name = text(child(each, "alias")) or origin.partition(".")[0]
                self.outline.imports.add((name, f"{module}.{origin}".replace(".", "/")))
                if module.startswith(_RUNNERS) and origin in _SKIPS:
                    self._aliases[name] = _SKIPS[origin]
        elif node.type == "assignment" and "importorskip" not in chain(value := child(node, "right")):
            self._aliases[text(child(node, "left"))] = self._marks(value)

    def _marks(self, node: Node | None) -> Skips:
        if node and node.type in ("list", "tuple"):
            return RUNS.union(*map(self._marks, parts(node)))
        match chain(node):
            case [*_, "skipif" | "skipIf"] if node and [*map(text, arguments(node)[:1])] == ["True"]:
                return ALWAYS
            case [name]:
                return self._aliases.get(name, RUNS)
            case [*_, owner, name] if name != "skip" or owner in _RUNNERS:  # `query.skip(10)` skips no test.
                return _SKIPS.get(name, RUNS)
        return RUNS

    def _skips_in(self, body: Node | None) -> Skips:
        """What the statements of a module, class or function do to the tests in it."""
        skips = RUNS
        for node in walk(*parts(body), stop=_DEFINITIONS):
            if node.type not in ("expression_statement", "raise_statement") or not parts(node):
                continue
            first = parts(node)[0]
            name, value = text(child(first, "left")), child(first, "right")
            if name == "__test__" and text(value) == "False":
                skips |= ALWAYS
            elif name == "pytestmark" or "importorskip" in chain(value):
                skips |= self._marks(value)
            elif (first.type == "call" or node.type == "raise_statement") and (marks := self._marks(first)):
                skips |= marks if node.parent == body else SOMETIMES
        return skips

    def _doctests(self, body: Node | None, scope: Scope) -> None:
        if not body or not (statements := parts(body)):
            return
        first = statements[0]
        indent = self.outline.source[: first.start_byte].rpartition(b"\n")[2].removeprefix(b"\xef\xbb\xbf")
        place = Place(first.start_byte, first.start_byte, after=b"; " if indent.strip() else b"\n" + indent)
        self.outline.places.setdefault(scope, Place(*first.byte_range) if _is_docstring(first) else place)
        if _is_docstring(first) and (examples := _EXAMPLE.findall(content(parts(first)[0]))):
            lines = [line.strip() for example in examples for line in example.splitlines()]
            said = "\n".join(lines)
            strength = Strength(
                sum("assert" in each or not each.startswith((">>>", "...")) for each in lines)
            )
            name = ".".join(
                (self.path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2], *scope)
            )
            words = frozenset(re.findall(r"\w+", said))
            self.outline.tests.append(
                Definition(self.path, (), name, said, said, words, frozenset(), strength, RUNS, True)
            )
            self.add_block(scope, scope, [first], len(self.outline.tests) - 1, removable=False)
        for node in _definitions(body):
            self._doctests(child(_inner(node), "body"), (*scope, _name(node)))


def _inner(node: Node) -> Node:
    return child(node, "definition") or node


def _name(node: Node) -> str:
    return text(child(_inner(node), "name"))


def _is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and [each.type for each in parts(node)] == ["string"]


def _definitions(body: Node) -> Iterator[Node]:
    """Those of one scope, also inside an `if` or a `try`, but for `if False`."""
    for node in walk(*parts(body), stop=(*_DEFINITIONS, "expression_statement")):
        conditions = (text(child(each, "condition")) for each in ancestors(node, body))
        if node.type in _DEFINITIONS and not {"False", "0"}.intersection(conditions):
            yield node


def _binds_one_name(node: Node) -> bool:
    target = child(parts(node)[0], "left") if node.type == "expression_statement" else None
    return node.type in (*_DEFINITIONS, "future_import_statement") or bool(
        target and target.type == "identifier"
    )


def _is_hook(node: Node, scope: Scope) -> bool:
    """Whether a statement runs by itself, or the runner runs it for tests that do not ask for it."""
    if node.type in _DEFINITIONS:
        is_autouse = any("autouse" in names(each) for each in parts(node) if each.type == "decorator")
        return is_autouse or bool(not scope and _HOOK.fullmatch(_name(node)))
    if text(node).startswith("if __name__"):
        return False
    statements = (
        parts(each)[0] for each in walk(node, stop=_DEFINITIONS) if each.type == "expression_statement"
    )
    return any(each.type == "call" or _HOOK.fullmatch(text(child(each, "left"))) for each in statements)


def _collected(root: Node) -> set[Node]:
    """A base from another file may be a TestCase, and a base of a collected class lends it its tests."""
    bases = {
        node: {name for each in parts(child(node, "superclasses")) for name in chain(each)[-1:]}
        for node in walk(root, stop=("function_definition",))
        if node.type == "class_definition"
    }
    plain, inherited, collected = {"object"}, set[str](), set[Node]()
    for node in bases:
        if bases[node] <= plain:
            plain.add(_name(node))
    for node in reversed(bases):
        name = _name(node)
        is_named = name.startswith("Test") and "__init__" not in map(_name, parts(child(node, "body")))
        if is_named or name not in plain or name in inherited or name.endswith("Mixin"):
            collected.add(node)
            inherited |= bases[node]
    return collected
