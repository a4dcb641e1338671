"""Questions about syntax nodes. The grammars' names for nodes do not clash, so one table serves them all."""

import re
from collections.abc import Collection, Iterator

from tree_sitter import Node

CALLS = {"call", "call_expression", "macro_invocation"}
FUNCTIONS = {
    *("function_definition", "lambda", "function_declaration", "function_expression", "arrow_function"),
    *("generator_function", "method_definition", "method_declaration", "func_literal"),
    *("function_item", "closure_expression"),
}
STRINGS = {"string", "template_string", "string_literal", "raw_string_literal", "interpreted_string_literal"}
NULLS = {"none", "null", "undefined", "nil"}
LITERALS = {
    *("integer", "float", "number", "true", "false", "regex", "int_literal", "float_literal", "rune_literal"),
    *("integer_literal", "boolean_literal", "char_literal", *STRINGS, *NULLS),
}
_LAYOUT = {"comment", "line_comment", "block_comment", "line_continuation", "empty_statement", *",;()"}
_OWNERS = ("function", "macro", "object", "operand", "value", "path")
_MEMBERS = ("attribute", "property", "field", "name")


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace").replace("\r\n", "\n") if node else ""


def child(node: Node | None, *fields: str) -> Node | None:
    """The first of these fields that the node has."""
    return next(filter(None, map(node.child_by_field_name, fields)), None) if node else None


def parts(node: Node | None) -> list[Node]:
    """The statements of a block, or the arguments of a call."""
    found = [each for each in node.named_children if each.type not in _LAYOUT] if node else []
    return parts(found[0]) if found and found[0].type == "statement_list" else found


def walk(*nodes: Node, stop: Collection[str] = ()) -> Iterator[Node]:
    """In the order of the text. A node of a type in `stop` is given, but not entered."""
    pending = list(reversed(nodes))
    while pending:
        yield (node := pending.pop())
        if node.type not in stop:
            pending += reversed(node.named_children)


def ancestors(node: Node, top: Node | None = None) -> Iterator[Node]:
    while node.parent and node.parent != top:
        yield (node := node.parent)


def content(string: Node) -> str:
    """The same whichever quotes were used."""
    inner = re.sub(r"""(?s)\A\w*#*("{3}|'{3}|["'`])(.*)\1#*\Z""", r"\2", text(string))
    return re.sub(r"""\\(["'`])""", r"\1", inner)


def code(*nodes: Node) -> str:
    """A text that is the same for two pieces of code that differ only in layout, comments and quotes."""
    tokens: list[str] = []
    pending: list[Node | None] = list(reversed(nodes))
    while pending:
        if (node := pending.pop()) is None:
            tokens.append(")")
        elif node.type in STRINGS:
            tokens.append(re.split("[\"'`]", text(node), maxsplit=1)[0] + repr(content(node)))
        elif node.type == "parenthesized_expression":
            pending += reversed(node.children)
        elif node.type not in _LAYOUT:
            tokens.append(node.type + "(" if node.child_count else " ".join(text(node).split()))
            pending += (None, *reversed(node.children)) if node.child_count else ()
    return " ".join(tokens)


def names(*nodes: Node) -> list[str]:
    return [text(node) for node in walk(*nodes) if "identifier" in node.type and not node.child_count]


def chain(node: Node | None) -> list[str]:
    """The names along an expression: `a.b(c).d` gives a, b and d."""
    found: list[str] = []
    while node:
        if node.type in ("identifier", "this", "self"):
            found.append(text(node))
        elif member := child(node, *_MEMBERS):
            found.append(text(member))
        is_wrapper = node.type in ("parenthesized_expression", "await_expression", "await")
        node = next(iter(parts(node)), None) if is_wrapper else child(node, *_OWNERS)
    return found[::-1]


def dotted(node: Node | None) -> str:
    return ".".join(chain(node))


def arguments(call: Node) -> list[Node]:
    return parts(call.children[-1])
