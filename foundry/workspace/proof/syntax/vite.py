"""Vitest's settings are the `test` key of a config that also builds the product."""

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from foundry.workspace.proof.syntax.nodes import child, code, names, text, walk


def with_test_key(own: str, other: str) -> str:
    """`own` with the key of `other`, or `other` whole if the key cannot be lifted out."""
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
