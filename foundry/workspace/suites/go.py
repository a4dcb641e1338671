"""Tests as `go test` collects them, and the methods of testify suites."""

import re
from collections.abc import Iterator

from foundry.workspace.suites.found import RUNS, Found, Skip, Skips
from foundry.workspace.suites.tokens import Tokens, decode

FILES = re.compile(r"^((?![_.]|testdata/)[^/]+/)*(?![_.])[^/]*_test\.go$")
_PLATFORM = re.compile(
    r"_(aix|android|darwin|dragonfly|freebsd|illumos|ios|js|linux|netbsd|openbsd|plan9|solaris|wasip1|windows"
    r"|386|amd64|arm|arm64|loong64|mips|mips64|ppc64|ppc64le|riscv64|s390x|wasm)_test\.go$"
)
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|`[^`]*`?|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?|\w+|\S""", re.DOTALL
)
_NAME = re.compile(r"(?!TestMain$)(Test|Fuzz|Example)(?![a-z])\w*")


def scan(path: str, source: bytes) -> Iterator[Found]:
    words = _TOKEN.findall(decode(source))
    tokens = Tokens(word for word in words if not word.startswith(("//", "/*")))
    skips = _constraints(path, words[: words.index("package")] if "package" in words else [])
    scope: tuple[str, ...] = ()
    name, parameters = "", 0
    for at in tokens.level(0, len(tokens)):
        if tokens[at] == "func":
            is_method = tokens[at + 1] == "("
            named = tokens.end(at + 1) + 1 if is_method else at + 1
            scope = (tokens[named - 2],) if is_method else ()
            name, parameters = tokens[named], named + 1
        elif tokens[at] == "{" and at == tokens.end(parameters) + 1 and _NAME.fullmatch(name):
            inside = _skips_inside(tokens, at, tokens[parameters + 1])
            yield Found(path, scope, name, tokens.body(at + 1, tokens.end(at)), skips | inside)


def _constraints(path: str, header: list[str]) -> Skips:
    tags = [line.split()[-1] for line in header if re.match(r"//(go:build| ?\+build)\s", line)]
    if "ignore" in tags:
        return frozenset({Skip.ALWAYS})
    return frozenset({Skip.CONSTRAINED}) if tags or _PLATFORM.search(path) else RUNS


def _skips_inside(tokens: Tokens, brace: int, parameter: str) -> Skips:
    outermost = set(tokens.level(brace + 1, tokens.end(brace)))
    return frozenset(
        Skip.ALWAYS if at in outermost else Skip.SOMETIMES
        for at in range(brace, tokens.end(brace))
        if tokens[at] in ("Skip", "Skipf", "SkipNow")
        and tokens[at - 1] == "."
        and (tokens[at - 2] in ("t", parameter) or tokens.all[at - 4 : at - 1] == ["T", "(", ")"])
    )
