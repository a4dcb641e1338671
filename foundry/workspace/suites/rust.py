"""Tests as `cargo test` collects them, in any source file."""

import re
from collections.abc import Iterator

from foundry.workspace.suites.found import RUNS, Found, Skip, Skips
from foundry.workspace.suites.tokens import Tokens, decode

FILES = re.compile(r"\.rs$")
_TOKEN = re.compile(
    r"""//[^\n]*|/\*|[bc]?r(\#*+)".*?(?:"\1|\Z)|"(?:\\.|[^"\\])*+"?|'(?:\\.[^'\n]{0,8}|[^'\\])'|\w+|\S""",
    re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_TEST = re.compile(r"(\w+ : : )*(test|rstest|test_case|\w+_test)( |$)")


def scan(path: str, source: bytes) -> Iterator[Found]:
    tokens = Tokens(_lex(decode(source)))
    pending = [(0, len(tokens), tuple[str, ...](), RUNS)]
    while pending:
        start, stop, scope, skips = pending.pop()
        attributes, kind, name = list[str](), "", ""
        for at in tokens.level(start, stop):
            token = tokens[at]
            if token == "[" and tokens[at - 1] == "#":
                attributes.append(tokens.body(at + 1, tokens.end(at)))
            elif token == "[" and (tokens[at - 2], tokens[at - 1]) == ("#", "!"):
                skips |= _skips(tokens.body(at + 1, tokens.end(at)))
            elif token in ("fn", "mod") and not kind:
                kind, name = token, tokens[at + 1]
            elif token in ("{", ";"):
                marked = skips.union(*map(_skips, attributes))
                if kind != "fn":
                    # Any block but a function's is entered, since macros such as proptest! hold tests too.
                    pending.append((at + 1, tokens.end(at), (*scope, name) if kind else scope, marked))
                elif any(map(_TEST.match, attributes)):
                    yield Found(path, scope, name, tokens.body(at + 1, tokens.end(at)), marked)
                attributes, kind = [], ""


def _skips(attribute: str) -> Skips:
    match attribute.split():
        case ["ignore", *_] | ["cfg", "any" | "false" | "FALSE"] | ["cfg", "not", "test" | "all"]:
            return frozenset({Skip.ALWAYS})
        case ["cfg_attr", *words] if "ignore" in words:
            return frozenset({Skip.SOMETIMES})
        case ["cfg", *words] if words != ["test"]:
            return frozenset({Skip.CONSTRAINED})
    return RUNS


def _lex(text: str) -> Iterator[str]:
    at = depth = 0
    while match := (_COMMENT_MARK if depth else _TOKEN).search(text, at):
        at = match.end()
        if match[0] == "/*":
            depth += 1
        elif depth:
            depth -= 1
        elif not match[0].startswith("//"):
            yield match[0]
