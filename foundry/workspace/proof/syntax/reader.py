"""The part of reading a file that all languages share."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from tree_sitter import Language, Node, Parser

from foundry.workspace.proof.syntax import nodes
from foundry.workspace.proof.syntax.nodes import child, code, dotted, names, text, walk
from foundry.workspace.proof.syntax.outline import (
    Block,
    Definition,
    ImportList,
    Outline,
    Place,
    Scope,
    Skips,
    Support,
)
from foundry.workspace.proof.syntax.strength import strength_of

_WRITES = {
    *("assignment", "augmented_assignment", "delete_statement", "assignment_statement", "inc_statement"),
    *("assignment_expression", "augmented_assignment_expression"),
}
_BINDS = {
    *("assignment", "for_statement", "as_pattern_target", "parameters", "variable_declarator"),
    *("formal_parameters", "arrow_function", "for_in_statement", "short_var_declaration", "var_spec"),
    *("range_clause", "parameter_list", "let_declaration"),
}
_SPILLS = re.compile(
    r"(set|del)attr|globals|exec|__import__|(importlib\.)?(reload|import_module)|sys\.modules.*|sys\.path\..*"
    r"|os\.(environ\.(update|pop|clear|setdefault)|chdir|Chdir|Setenv)|(.*\.)?set_(var|current_dir)"
    r"|(Object|Reflect)\.(defineProperty|set)|require\.cache.*|process\.(chdir|exit|on)|os\.(_exit|Exit)"
)
_PATCHES = re.compile(
    r"(?i).*(patch|freez).*\.start|p\.start|(jest|vi|sinon)\.(spyOn|stub\w*|replace\w*|useFakeTimers|doMock)"
    r"|mock\.method"
)
_RESTORES = re.compile(r"(?i)stop|restore|unstub|useRealTimers")
_FILLER = re.compile(r"self|t|testing|T|(Error|Fatal)f?|assert\w*|expect|to([A-Z]\w*)?|\w*[eE]qual")


class BaseReader(ABC):
    """A language's reader says which statements are tests, imports and support, and this records them."""

    def __init__(self, path: str, source: bytes, inline: bool) -> None:
        self.path, self.inline = path, inline
        self.root = Parser(Language(self.grammar())).parse(source).root_node
        self.outline = Outline(source=source, unsure=self.root.has_error)
        self._pieces: list[tuple[Node, Node]] = []

    @abstractmethod
    def grammar(self) -> object: ...

    @abstractmethod
    def scan(self) -> None: ...

    def read(self) -> Outline:
        if self.root.has_error and (error := self.error()):
            return Outline(source=self.outline.source, unsure=True, error=error)
        self.scan()
        self.outline.helpers.update(self._helpers)
        for piece, within in self._pieces:
            self.outline.names.update(names(piece))
            self.outline.reaches.update(code(node) for node in walk(piece) if self._reaches(node, within))
        return self.outline

    def error(self) -> str:
        """A grammar may lag behind its language, but no version of one leaves a bracket unpaired."""
        seen = Counter(each.type for node in walk(self.root) for each in node.children if not each.is_missing)
        seen["{"] += seen["${"]
        is_unpaired = any(seen[left] != seen[right] for left, right in ("()", "[]", "{}"))
        return "a bracket is unpaired" if is_unpaired else ""

    def is_for_tests(self, function: Node) -> bool:
        return True

    def add_test(
        self, node: Node, scope: Scope, name: str, head: Sequence[Node], body: Sequence[Node], skips: Skips
    ) -> None:
        """`head` is all but the name and the body's statements: decorators, a table, parameters."""
        inside = list(walk(*head, *body))
        literals = (code(each) for each in inside if each.type in nodes.LITERALS)
        calls = (dotted(each).rpartition(".")[2] for each in inside if each.type in nodes.CALLS)
        words = frozenset(filter(_is_telling, names(*head, *body))).union(literals)
        strength = strength_of(body, [*head, *body], self._helpers)
        steps = code(*body)
        self.outline.tests.append(
            Definition(
                self.path, scope, name, code(*head) + steps, steps, words, words & set(calls), strength, skips
            )
        )
        self._pieces.append((node, node))

    def add_support(
        self, scope: Scope, *parts: Node, reaches: bool = False, only_binds: bool = False
    ) -> None:
        named = names(child(child(parts[-1], "definition") or parts[-1], "name") or parts[-1])
        self.outline.support.append(Support(scope, "".join(named[:1]), code(*parts), only_binds))
        self.outline.reaches.update([code(*parts)] * reaches)
        self._pieces += ((part, part.parent or part) for part in parts)

    def add_import_list(self, statement: Node, entries: Sequence[Node], nothing: bytes) -> None:
        if entries:
            named = tuple((names(each)[-1], Place(*each.byte_range)) for each in entries)
            self.outline.import_lists.append(ImportList(Place(*statement.byte_range, nothing), named))

    def add_block(
        self, key: Scope, owner: Scope, parts: Sequence[Node], since: int, *, removable: bool
    ) -> None:
        """The block holds the tests from number `since` on."""
        tests = tuple(self.outline.tests[since:])
        said = code(*parts) if not tests or not tests[0].is_doctest else tests[0].code
        self.outline.blocks[key] = Block(
            owner, parts[0].start_byte, parts[-1].end_byte, said, tests, removable
        )

    @cached_property
    def _helpers(self) -> dict[str, Node]:
        functions = (
            node for node in walk(self.root) if node.type in nodes.FUNCTIONS and self.is_for_tests(node)
        )
        return {
            name: node
            for node in functions
            if (name := text(child(node, "name") or child(node.parent, "name")))
        }

    @cached_property
    def _locals(self) -> set[str]:
        bound = {"_", "self", "this"}
        for node in walk(self.root):
            if node.type in _BINDS and node.parent and node.parent.parent != self.root:
                target = child(node, "left", "name", "pattern", "parameter", "parameters") or node
                if not child(target, "object", "value"):
                    bound.update(names(target))
        return bound - {name for name, _ in self.outline.imports}

    def _reaches(self, node: Node, within: Node) -> bool:
        if node.type in _WRITES:
            left = child(node, "left") or node.named_children[0]
            targets = left.named_children if left.type in ("expression_list", "pattern_list") else [left]
            # In Python, to assign to a plain name is to make a variable.
            is_new = node.type == "assignment" and left.type in ("identifier", "pattern_list")
            return not is_new and any(
                path[0] not in self._locals for path in map(nodes.chain, targets) if path
            )
        if node.type in nodes.CALLS or node.type == "attribute":
            said = dotted(node)
            return bool(
                _SPILLS.fullmatch(said) or (_PATCHES.fullmatch(said) and not _RESTORES.search(text(within)))
            )
        return node.type == "global_statement"


def _is_telling(name: str) -> bool:
    """Whether the name says what is tested, and is not one that any test may have."""
    return not _FILLER.fullmatch(name)
