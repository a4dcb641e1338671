"""Tests as `go test` collects them, and the methods of testify suites."""

import re
from dataclasses import replace

import tree_sitter_go
from tree_sitter import Node

from foundry.workspace.proof.syntax.nodes import ancestors, chain, child, content, names, parts, text, walk
from foundry.workspace.proof.syntax.outline import ALWAYS, RUNS, SOMETIMES, Skip, Skips
from foundry.workspace.proof.syntax.reader import BaseReader

_PLATFORM = re.compile(
    r"_(aix|android|darwin|dragonfly|freebsd|illumos|ios|js|linux|netbsd|openbsd|plan9|solaris|wasip1|windows"
    r"|386|amd64|arm|arm64|loong64|mips|mips64|ppc64|ppc64le|riscv64|s390x|wasm)_test\.go$"
)
_NAME = re.compile(r"(?!TestMain$)(Test|Fuzz|Example)(?![a-z])\w*")
_OUTPUT = re.compile(r"(?is)//\s*(unordered )?output:.*")


class Reader(BaseReader):
    def grammar(self) -> object:
        return tree_sitter_go.language()

    def scan(self) -> None:
        comments = (text(node) for node in self.root.children if node.type == "comment")
        tags = [line.split()[-1] for line in comments if re.match(r"//(go:build| ?\+build)\s", line)]
        constrained = frozenset({Skip.CONSTRAINED}) if tags or _PLATFORM.search(self.path) else RUNS
        self.outline.imports.update(("go:build", tag) for tag in tags)
        self.outline.names.add("go:build")
        for node in parts(self.root):
            name = text(child(node, "name"))
            if node.type == "import_declaration":
                self._imports(node)
            elif _NAME.fullmatch(name) and (body := child(node, "body")):
                self._test(node, name, body, ALWAYS if "ignore" in tags else constrained)
            elif node.type == "package_clause":
                self.outline.imports.add(("package", text(parts(node)[0])))
            else:
                self.add_support((), node, reaches=name in ("TestMain", "init"))

    def _imports(self, declaration: Node) -> None:
        for node in walk(declaration):
            if path := child(node, "path"):
                name = text(child(node, "name")) or content(path).rpartition("/")[2]
                self.outline.imports.add((name, content(path)))
                if name in ("_", "."):
                    self.add_support((), node, reaches=name == "_")

    def _test(self, node: Node, name: str, body: Node, skips: Skips) -> None:
        receiver, head = parts(child(node, "receiver")), parts(child(node, "parameters"))
        for call in (each for each in walk(body) if each.type == "call_expression"):
            match chain(call):
                case [*_, owner, "Skip" | "Skipf" | "SkipNow"] if owner in ("t", "T", *names(*head)[:1]):
                    is_nested = any(each.type == "block" for each in ancestors(call, body))
                    skips |= SOMETIMES if is_nested else ALWAYS
        self.add_test(node, tuple(names(*receiver)[-1:]), name, head, parts(body), skips)
        if name.startswith("Example") and (output := _OUTPUT.search(text(body))):  # A comment that asserts.
            test, words = self.outline.tests.pop(), output[0].split()
            strength = test.strength._replace(assertions=1)
            self.outline.tests.append(replace(test, code=test.code + " ".join(words), strength=strength))
