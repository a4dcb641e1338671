"""JavaScript and TypeScript tests for Jest, Vitest, Mocha, Jasmine, Playwright and node:test."""

import posixpath
import re
from dataclasses import replace

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from foundry.workspace.proof.syntax.nodes import (
    FUNCTIONS,
    STRINGS,
    arguments,
    chain,
    child,
    code,
    content,
    dotted,
    names,
    parts,
    text,
    walk,
)
from foundry.workspace.proof.syntax.outline import ALWAYS, RUNS, SOMETIMES, Place, Scope, Skip, Skips
from foundry.workspace.proof.syntax.reader import BaseReader

_MARKED = re.compile(r"((^|[/._-])(test|spec|cy)|(^|/)(test[._-][^/]*|__tests__/.*))\.\w+$")
_CALLEE = re.compile(r"([xf]?)(?:(describe|context|suite)|it|test|specify)")
_SKIPS = {
    **dict.fromkeys(("x", "skip", "todo", "fixme", "fail", "fails", "failing"), ALWAYS),
    **dict.fromkeys(("skipIf", "runIf"), SOMETIMES),
}
_CURRIED = ("each", "for", "skipIf", "runIf")
_MODIFIERS = {*_SKIPS, *_CURRIED, "only", "describe", "concurrent", "sequential", "serial", "parallel"}
_SKIPS_ITSELF = re.compile(r"(this|t|ctx|context|test|testInfo)\.(skip|todo|fixme)")
_HOOK = re.compile(r"(test\.)?((before|after)(Each|All)?|setup|teardown)|this\..*")


class Reader(BaseReader):
    def grammar(self) -> object:
        if self.path.endswith("ts"):
            return tree_sitter_typescript.language_typescript()
        return (
            tree_sitter_typescript.language_tsx()
            if self.path.endswith("tsx")
            else tree_sitter_javascript.language()
        )

    def error(self) -> str:
        # The text of a JSX element may hold any bracket.
        return "" if b"</" in self.outline.source else super().error()

    def scan(self) -> None:
        self._focused: set[int] = set()
        if self.inline:
            self.outline.places[()] = Place(self.root.end_byte, self.root.end_byte, b"\n", b"\n")
            for node in parts(self.root):
                if "import.meta.vitest" in text(child(node, "condition")):
                    since = len(self.outline.tests)
                    self._body(parts(child(node, "consequence")), (), RUNS, focused=False)
                    self.add_block(
                        ("vitest", str(len(self.outline.blocks))), (), [node], since, removable=True
                    )
        else:
            skips = RUNS if _MARKED.search(self.path) else frozenset({Skip.UNMARKED})
            self._body(parts(self.root), (), skips, focused=False)
        for at, test in enumerate(self.outline.tests):
            if self._focused and at not in self._focused:
                self.outline.tests[at] = replace(test, skips=test.skips | {Skip.UNFOCUSED})

    def _body(self, statements: list[Node], scope: Scope, skips: Skips, *, focused: bool) -> None:
        for node in statements:
            call = _unwrapped(node)
            if self._declaration(call, scope, skips, focused=focused) or self._import(node):
                continue
            count, inside = len(self.outline.tests), 0
            for each in walk(node):  # A loop or a wrapper may hold tests.
                if each.start_byte >= inside and self._declaration(each, scope, skips, focused=focused):
                    inside = each.end_byte
            is_bare = len(self.outline.tests) == count
            skips |= _skips_inside(node) if is_bare else RUNS
            runs = call.type in ("call_expression", "import_statement") and is_bare
            self.add_support(scope, node, reaches=runs and not (scope and _HOOK.fullmatch(dotted(call))))

    def _declaration(self, call: Node, scope: Scope, skips: Skips, *, focused: bool) -> bool:
        """Whether it declares a test or a suite."""
        first, *modifiers = (chain(call) if call.type == "call_expression" else []) or [""]
        if (
            not (callee := _CALLEE.fullmatch(first))
            or not _MODIFIERS.issuperset(modifiers)
            or not arguments(call)
        ):
            return False
        title, *rest = arguments(call)
        function = child(call, "function") or call
        # Neither a table nor Playwright's `test.skip(condition, "why")` declares anything.
        is_table = function.type == "member_expression" and modifiers[-1] in _CURRIED
        if is_table or (title.type not in STRINGS and (not rest or rest[0].type in STRINGS)):
            return False
        words = {callee[1], *modifiers, *(word for each in rest for word in _options(each))}
        skips = skips.union(*(_SKIPS.get(word, RUNS) for word in words), RUNS if rest else ALWAYS)
        if words & {"f", "only"}:
            focused = True
            self.outline.reaches[f"only {text(title)}"] += 1
        callback = next((each for each in rest if each.type in FUNCTIONS), None)
        body = child(callback, "body")
        steps = parts(body) if body and body.type == "statement_block" else [body] if body else rest
        head = [
            *filter(None, [function, child(callback, "parameters")]),
            *(each for each in rest if each != callback),
        ]
        if callee[2] or "describe" in words:
            self.add_support((*scope, _title(title)), *head)
            self._body(steps, (*scope, _title(title)), skips, focused=focused)
        else:
            self._focused.update([len(self.outline.tests)] * focused)
            self.add_test(call, scope, _title(title), head, steps, skips | _skips_inside(*steps))
            if body is None:  # The function is elsewhere, and may well assert.
                test = self.outline.tests[-1]
                self.outline.tests[-1] = replace(test, strength=test.strength._replace(assertions=len(rest)))
        return True

    def _import(self, node: Node) -> bool:
        """Whether it only binds names to what a module exports."""
        if node.type == "import_statement" and (source := child(node, "source")) and len(parts(node)) > 1:
            bound, taken = parts(node)[0], ""
        elif (
            len(parts(node)) == 1
            and chain(value := child(parts(node)[0], "value"))[:1] == ["require"]
            and value
        ):
            source = next((each for each in walk(value) if each.type in STRINGS), value)
            bound, taken = parts(parts(node)[0])[0], dotted(value)
        else:
            return False
        module = content(source)
        if module.startswith("."):
            module = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), module))
            if [each.type for each in parts(bound)] == ["named_imports"]:
                self.add_import_list(node, parts(parts(bound)[0]), b";")
        for each in walk(bound, stop=("import_specifier", "pair_pattern")):
            if each.type in ("import_specifier", "pair_pattern") or "identifier" in each.type:
                self.outline.imports.add((names(each)[-1], f"{module} {taken} {each.type} {names(each)[0]}"))
        return True


def _unwrapped(node: Node) -> Node:
    while node.type in ("expression_statement", "await_expression") and parts(node):
        node = parts(node)[0]
    return node


def _title(node: Node) -> str:
    if node.type == "binary_expression":
        return "".join(
            _title(each) if each.type in (*STRINGS, node.type) else f"${{{text(each)}}}"
            for each in parts(node)
        )
    return content(node) if node.type in STRINGS else text(node)


def _skips_inside(*roots: Node) -> Skips:
    calls = (node for node in walk(*roots) if node.type == "call_expression")
    return SOMETIMES if any(_SKIPS_ITSELF.fullmatch(dotted(call)) for call in calls) else RUNS


def _options(node: Node) -> list[str]:
    """The modifiers that an object such as `{skip: true}` amounts to."""
    pairs = [(_title(child(each, "key") or each), child(each, "value") or each) for each in parts(node)]
    return [
        key if key == "only" or value.type in ("true", *STRINGS) else "skipIf"
        for key, value in pairs
        if node.type == "object" and key in ("skip", "todo", "fails", "only") and value.type != "false"
    ]


def with_test_key(own: str, other: str) -> str:
    """A Vite config with the `test` key (Vitest's settings) of `other`. `other` whole if that cannot be."""
    parser = Parser(Language(tree_sitter_typescript.language_typescript()))
    root, other_root = (parser.parse(each.encode()).root_node for each in (own, other))
    ours, theirs = _test_key(root), _test_key(other_root)
    values = [child(key, "value") or key for key in (*ours, *theirs)]
    if root.has_error or other_root.has_error or any(value.type != "object" for value in values):
        return other
    if code(*ours) == code(*theirs):
        return own
    needed = {text(node) for node in walk(*theirs) if node.type == "identifier"}
    exported = walk(*(node for node in root.children if node.type == "export_statement"))
    config = next((node for node in exported if node.type == "object"), None)
    if not (config and needed <= set(names(root))):
        return other
    start, end = ours[0].byte_range if ours else (config.start_byte + 1,) * 2
    key = (text(theirs[0]) if theirs else "test: {}") + ("" if ours else ",")
    return own.encode()[:start].decode() + key + own.encode()[end:].decode()


def _test_key(root: Node) -> list[Node]:
    keys = (node for node in walk(root) if node.type in ("pair", "shorthand_property_identifier"))
    found = (node for node in keys if text(child(node, "key") or node).strip("\"'") == "test")
    # A plugin's `test` is a pattern for files.
    return [node for node in found if not text(child(node, "value")).startswith("/")][:1]
