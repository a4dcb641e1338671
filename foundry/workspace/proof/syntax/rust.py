"""Tests as `cargo test` collects them, in any source file, and in doc comments."""

import re
from collections import Counter
from dataclasses import replace

import tree_sitter_rust
from tree_sitter import Node

from foundry.workspace.proof.syntax.nodes import ancestors, child, names, parts, text, walk
from foundry.workspace.proof.syntax.outline import ALWAYS, RUNS, SOMETIMES, Place, Scope, Skip, Skips
from foundry.workspace.proof.syntax.reader import BaseReader

_TEST = re.compile(r"#\[\s*(\w+::)*(test|rstest|test_case|\w+_test)\b(?!::)")
_FOR_TESTS = re.compile(r"#\[cfg\((test|all\((.*, *)?test\b.*)\)\]")
_FENCED = re.compile(r"(?ms)^\s*(```+|~~~+)(.*?)$(.*?)(?:^\s*\1|\Z)")
_RUN_AS_RUST = re.compile(r"(rust|should_panic|no_run|compile_fail|edition\d+|E\d+|[\s,])*")


class Reader(BaseReader):
    def grammar(self) -> object:
        return tree_sitter_rust.language()

    def scan(self) -> None:
        self._items(self.root, (), RUNS, in_tests=not self.inline)

    def is_for_tests(self, function: Node) -> bool:
        """An `unwrap` in the product's code is none of a test's assertions."""
        modules = (_name(each) for each in ancestors(function) if each.type == "mod_item")
        return any("test" in name for name in (self.path, *modules))

    def _items(self, body: Node, scope: Scope, skips: Skips, *, in_tests: bool) -> None:
        inner = [node for node in parts(body) if node.type == "inner_attribute_item"]
        skips = skips.union(*map(_skips, inner))
        if not in_tests:
            end = body.end_byte - (body != self.root)
            self.outline.places[*scope, "end"] = Place(end, end, b"\n", b"\n")
            docs = [node for node in body.children if child(node, "inner")]
            self._docs(docs, (*scope, "//!"), body.start_byte + (body != self.root))
        above: list[Node] = []
        seen = Counter[str]()
        for node in body.named_children:
            if node.type == "attribute_item" or child(node, "outer"):
                above.append(node)
            elif node not in inner and "comment" not in node.type:
                attributes = [each for each in above if each.type == "attribute_item"]
                if in_tests:
                    self._test_item(node, attributes, scope, skips)
                else:
                    self._product_item(node, above, scope, skips, seen)
                above = []

    def _product_item(
        self, node: Node, above: list[Node], scope: Scope, skips: Skips, seen: Counter[str]
    ) -> None:
        attributes = [each for each in above if each.type == "attribute_item"]
        is_test = any(_TEST.match(text(each)) or _FOR_TESTS.match(text(each)) for each in attributes)
        name = _name(node)
        # Items without a name of their own, and the variants of one under `cfg`, go by their order.
        label = f"{node.type} {name}" if name else f"{node.type} {is_test}"
        key = (*scope, f"{label} {seen[label]}")
        seen[label] += 1
        if is_test:
            since = len(self.outline.tests)
            self._test_item(node, attributes, scope, skips)
            # Product code may need the others, such as a clock that stands still.
            removable = len(self.outline.tests) > since or bool(
                re.fullmatch(r"mod (\w+_)?tests;", text(node))
            )
            self.add_block(key, (*scope, "end"), [*above, node], since, removable=removable)
            return
        self._docs([each for each in above if child(each, "outer")], key, [*above, node][0].start_byte)
        if (body := child(node, "body")) and body.type == "declaration_list":
            self._items(body, (*scope, name), skips.union(*map(_skips, attributes)), in_tests=False)

    def _test_item(self, node: Node, attributes: list[Node], scope: Scope, skips: Skips) -> None:
        name, body = _name(node), child(node, "body")
        skips = skips.union(*map(_skips, attributes))
        if node.type == "function_item" and any(_TEST.match(text(each)) for each in attributes):
            self.add_test(
                node, scope, name, [*attributes, *parts(child(node, "parameters"))], parts(body), skips
            )
            if "should_panic" in names(*attributes):
                test = self.outline.tests.pop()
                strength = test.strength._replace(assertions=test.strength.assertions + 1)
                self.outline.tests.append(replace(test, strength=strength))
        elif node.type == "mod_item" and body:
            inner = (each for each in parts(body) if each.type == "inner_attribute_item")
            self.add_support((*scope, name), *attributes, *inner, node.children[0])
            self._items(body, (*scope, name), skips, in_tests=True)
        elif node.type == "use_declaration" and "*" not in text(node):
            self._use(parts(node)[-1], "::".join(("crate", *scope)))
        else:
            self.add_support(scope, *attributes, node, reaches="ctor" in names(*attributes))

    def _use(self, node: Node, origin: str) -> None:
        if node.type in ("scoped_use_list", "use_list"):
            for each in parts(child(node, "list") or node):
                self._use(each, "::".join(filter(None, (origin, text(child(node, "path"))))))
        else:
            self.outline.imports.add((re.split(r"[\s:]", text(node))[-1], f"{origin}::{text(node)}"))

    def _docs(self, docs: list[Node], key: Scope, start: int) -> None:
        place = Place(docs[0].start_byte, docs[-1].end_byte) if docs else Place(start, start)
        self.outline.places[key] = place._replace(after=b"\n")
        prose = re.sub(r"(?m)^\s*\* ", "", "".join(text(child(each, "doc")) for each in docs))
        examples = [
            (info, lines) for _, info, lines in _FENCED.findall(prose) if _RUN_AS_RUST.fullmatch(info)
        ]
        if not examples:
            return
        flags, lines = map(" ".join, zip(*examples, strict=True))
        fails = "#[should_panic]" * bool(re.search("should_panic|compile_fail", flags))
        shown = re.sub(r"(?m)^\s*#( |$)", "", lines)
        function = f"#[test] {fails} fn example() {{{shown}\n}}"
        name = [*key[:-1], *key[-1].split()[1:-1]] or [self.path]
        for test in Reader(self.path, function.encode(), inline=False).read().tests[:1]:
            said = " ".join(flags.split()) + test.code
            self.outline.tests.append(
                replace(test, scope=tuple(name[:-1]), name=name[-1], code=said, is_doctest=True)
            )
            self.add_block(key, key, docs, len(self.outline.tests) - 1, removable=False)


def _name(node: Node) -> str:
    if node.type == "impl_item":
        return " as ".join(
            text(each).partition("<")[0] for each in (child(node, "type"), child(node, "trait")) if each
        )
    return text(child(node, "name"))


def _skips(attribute: Node) -> Skips:
    match re.findall(r"\w+", " ".join(text(each) for each in walk(attribute) if not each.named_child_count)):
        case ["ignore", *_] | ["cfg", "any" | "false" | "FALSE"] | ["cfg", "not", "test" | "all"]:
            return ALWAYS
        case ["cfg_attr", *words] if "ignore" in words:
            return SOMETIMES
        case ["cfg", *words] if words != ["test"]:
            return frozenset({Skip.CONSTRAINED})
    return RUNS
