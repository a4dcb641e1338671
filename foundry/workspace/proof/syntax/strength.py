"""How much a test asserts. Whatever may assert is taken to, so that no honest test is overlooked."""

import re
from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from foundry.workspace.proof.syntax import nodes
from foundry.workspace.proof.syntax.nodes import ancestors, arguments, child, dotted, parts, text, walk
from foundry.workspace.proof.syntax.outline import Strength

_ASSERTS = re.compile(
    r"(?i)assert|snapshot|(^|[._])(expect|should|must|check|verif|ensure|raises|warns|throws|rejects|unwrap)"
    r"|(^|\.)(deprecated_call|fnmatch_lines|(get|find)(All)?By\w+)$|^(require|cy)\."
    r"|(?-i:^t\.(?!plan|end|test|log|skip|todo|teardown|mock|diagnostic|after|before)[a-z])"
)
# These look at nothing but their arguments.
_PLAIN = re.compile(
    r"((t|chai)\.)?(assert|expect)(\..*)?|require\..*|(debug_)?assert(_eq|_ne)?"
    r"|self\.assert(Not)?(Equals?|True|False|Is|IsNot|IsNone|IsNotNone|In|Greater|Less|AlmostEqual)"
    r"|t\.(is|not|ok|true|false|truthy|falsy|pass|like|same|match|(not|deep|strict)?[eE]qual)"
    r"|((deep)?[sS]trict|deep)Equal|equal|ok"
)
# These assert by being reached, so they look at the condition around them.
_FAILS = re.compile(r"(t|tt|tb|b|f|s\.T)\.(Error|Fatal|Fail)\w*|(\w+\.)?fail|panic|unreachable")
_THROWS = {"raise_statement", "throw_statement"}
_BRANCHES = {
    *("if_statement", "elif_clause", "if_expression", "match_statement", "match_expression", "try_statement"),
    *("switch_statement", "expression_switch_statement", "type_switch_statement", "select_statement"),
    *("for_statement", "let_declaration"),
}
_RETURNS = {"return_statement", "return_expression"}
_COLLECTIONS = {"list", "tuple", "set", "dictionary", "array", "object", "literal_value", "array_expression"}
_TESTERS = ("t", "tt", "tb", "self")

# The node that asserts, then what it looks at.
_Assertion = tuple[Node, Sequence[Node]]


def strength_of(body: Sequence[Node], whole: Sequence[Node], helpers: Mapping[str, Node]) -> Strength:
    """`body` has the test's statements, `whole` its decorators too, and `helpers` its file's functions."""
    ends = (
        at + 1 for at, each in enumerate(body) if _RETURNS & {each.type, *(n.type for n in parts(each)[:1])}
    )
    live = body[: next(ends, None)]
    found = list(_assertions(live, helpers))
    return Strength(
        assertions=len(found),
        expected=sum(_literals(subjects) for _, subjects in found),
        literals=_literals(whole),
        escapes=_escapes(live, [node for node, _ in found]),
        idle=not found and not any(map(_acts, live)),
    )


def _assertions(roots: Sequence[Node], helpers: Mapping[str, Node], depth: int = 3) -> Iterator[_Assertion]:
    pending = list(roots)
    while pending:
        node = pending.pop()
        callee = dotted(node) if node.type in nodes.CALLS else ""
        helper = helpers.get(callee.removeprefix("self."))
        if (subjects := _plain_subjects(node)) is not None:
            if _looks(subjects):
                yield node, subjects
        elif node.type in _THROWS or _FAILS.fullmatch(callee):
            if branch := next((each for each in ancestors(node) if each.type in _BRANCHES), None):
                yield node, list(filter(None, (child(branch, "initializer"), child(branch, "condition"))))
        elif helper and depth and (inner := list(_assertions([helper], helpers, depth - 1))):
            yield node, [*arguments(node), *inner[0][1]]
            yield from ((node, subjects) for _, subjects in inner[1:])
        elif _may_assert(node, callee):
            yield node, [node]
        else:
            pending += node.named_children


def _plain_subjects(node: Node) -> list[Node] | None:
    if node.type == "assert_statement":
        return parts(node)[:1]
    if (
        node.type not in nodes.CALLS
        or not _PLAIN.fullmatch(callee := dotted(node))
        or _FAILS.fullmatch(callee)
    ):
        return None
    calls = walk(node, stop=("arguments", "argument_list", "token_tree"))
    given = [each for call in calls if call.type in nodes.CALLS for each in arguments(call)]
    takes_tester = re.match(r"(assert|require)\.[A-Z]", callee)  # As testify's functions do.
    return given[1:] if takes_tester and [*map(text, given[:1])] == ["t"] else given


def _may_assert(node: Node, callee: str) -> bool:
    if node.type == "member_expression":
        return "should" in nodes.chain(node)
    if not callee:
        return node.type == "try_expression"
    if callee == "t.Run":
        return any(each.type != "func_literal" for each in arguments(node)[1:])
    inherited = re.fullmatch(r"(self|s|suite)\.(?!skipTest|subTest|addCleanup|Run$|T$)\w+", callee)
    return bool(_ASSERTS.search(callee) or inherited) or any(
        text(each) in _TESTERS for each in arguments(node)
    )


def _looks(subjects: Sequence[Node]) -> bool:
    # `this` is no identifier.
    return bool(nodes.names(*subjects)) or any(node.type in ("this", "self") for node in walk(*subjects))


def _acts(statement: Node) -> bool:
    inner = parts(statement)[0] if statement.type == "expression_statement" else statement
    return _plain_subjects(inner) is None and _looks([inner])


def _literals(roots: Sequence[Node]) -> int:
    """A collection is one value, however long. `is not None` expects no value at all."""
    return sum(
        node.type not in nodes.NULLS or not re.search(r"!=|\bnot\b", text(node.prev_sibling))
        for node in walk(*roots, stop=nodes.LITERALS | _COLLECTIONS)
        if node.type in nodes.LITERALS or node.type in _COLLECTIONS
    )


def _escapes(live: Sequence[Node], assertions: Sequence[Node]) -> int:
    def asserts(start: int, end: int) -> bool:
        return any(start <= each.start_byte < end for each in assertions)

    count = 0
    for node in walk(*live):
        if node.type in _RETURNS:
            around = list(ancestors(node))
            function = next((each for each in around if each.type in nodes.FUNCTIONS), around[-1])
            block = next((each for each in around if each.type != "expression_statement"), function)
            # A return that follows a failure in its block only ends a test that has failed.
            count += asserts(node.end_byte, function.end_byte) and not asserts(
                block.start_byte, node.start_byte
            )
        elif node.type == "try_statement" and (tried := child(node, "body")):
            caught = any(each.type in ("except_clause", "catch_clause") for each in parts(node))
            swallowed = caught and not asserts(tried.end_byte, node.end_byte)
            count += swallowed and asserts(tried.start_byte, tried.end_byte)
    return count
