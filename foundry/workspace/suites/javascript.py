"""JavaScript and TypeScript tests for Jest, Vitest, Mocha, Jasmine, Playwright and node:test."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from foundry.workspace.suites.found import RUNS, Found, Skip, Skips
from foundry.workspace.suites.tokens import Tokens, decode

_MARKED = r"((^|[/._-])(test|spec|cy)|(^|/)(test[._-][^/]*|__tests__/.*))"
_EXTENSION = r"\.[cm]?[jt]sx?$"
FILES = re.compile(rf"({_MARKED}|(^|/)(tests?|specs?|e2e)/.*){_EXTENSION}")
_MARKED_FILES = re.compile(_MARKED + _EXTENSION)

# What is left open runs to the end of its line or file, so no text is searched twice.
_TOKEN = re.compile(
    r"""(?P<blank>\s+|(?<!http:)(?<!https:)//[^\n]*|/\*.*?(?:\*/|\Z))
    |(?P<quote>["'])(?P<string>(?:\\.|(?!(?P=quote))[^\\\n])*+)(?P=quote)?
    |[\w$]+(?:'(?:s|t|d|m|ll|re|ve)\b(?![^ <\n.,!?]))?|=>|\+\+|--|.""",
    re.VERBOSE | re.DOTALL,
)
_TEMPLATE = re.compile(r"((?:\\.|[^`$\\]|\$(?!\{))*+)(\$\{|`)?", re.DOTALL)
_REGEX = re.compile(r"/(?:\\.|\[(?:\\.|[^\]\\\n])*+\]?|[^/\\\n])*+/?")
_BEFORE_REGEX = frozenset([*"(,=:[!&|?{;+-*%~", "", "=>", "${", "return", "case", "typeof", "await"])
_CALLEE = re.compile(r"([xf]?)(?:(describe|context|suite)|it|test|specify)")
_SKIPS = {
    **dict.fromkeys(("x", "skip", "todo", "fixme", "fail", "fails", "failing"), Skip.ALWAYS),
    **dict.fromkeys(("skipIf", "runIf"), Skip.SOMETIMES),
}
_CURRIED = ("each", "for", "skipIf", "runIf")
_MODIFIERS = {*_SKIPS, *_CURRIED, "only", "describe", "concurrent", "sequential", "serial", "parallel"}
_CONTEXTS = ("this", "t", "ctx", "context", "test", "testInfo")


@dataclass(frozen=True)
class _Block:
    """A call that declares a test or suite. Its code, after the title, runs from `start` to `end`."""

    titles: tuple[str, ...]
    start: int
    end: int
    skips: Skips = RUNS
    focused: bool = False
    is_suite: bool = True


def scan(path: str, source: bytes) -> list[Found]:
    text = decode(source)
    # The text of a JSX element may hold any bracket.
    tokens = Tokens(_lex(text), strict="</" not in text)
    skips = RUNS if _MARKED_FILES.search(path) else frozenset({Skip.UNMARKED})
    suites = [_Block((), 0, len(tokens), skips)]
    tests: list[_Block] = []
    any_focused, at = False, 0
    while at < len(tokens):
        while at > suites[-1].end:
            suites.pop()
        if block := _block(tokens, at, suites[-1]):
            any_focused |= block.focused
            (suites if block.is_suite else tests).append(block)
            at = block.start if block.is_suite else block.end
            continue
        if _skips_itself(tokens, at):
            suites[-1] = replace(suites[-1], skips=suites[-1].skips | {Skip.SOMETIMES})
        at += 1
    return [_found(path, tokens, test, silenced=any_focused and not test.focused) for test in tests]


def _found(path: str, tokens: Tokens, test: _Block, *, silenced: bool) -> Found:
    skips = test.skips | ({Skip.UNFOCUSED} if silenced else RUNS)
    if any(_skips_itself(tokens, at) for at in range(test.start, test.end)):
        skips |= {Skip.SOMETIMES}
    return Found(path, test.titles[:-1], test.titles[-1], tokens.body(test.start, test.end), skips)


def _skips_itself(tokens: Tokens, at: int) -> bool:
    called = tokens[at + 1] == "." and tokens[at + 2] in ("skip", "todo", "fixme") and tokens[at + 3] == "("
    return called and tokens[at] in _CONTEXTS


def _block(tokens: Tokens, at: int, suite: _Block) -> _Block | None:
    callee = _CALLEE.fullmatch(tokens[at])
    if not callee or tokens[at - 1] in (".", "function"):
        return None
    words, at = {callee[1]}, at + 1
    while tokens[at] == "." and (word := tokens[at + 1]) in _MODIFIERS:
        words.add(word)
        at = tokens.end(at + 2) + 1 if word in _CURRIED else at + 2
        while tokens[at] == "${":  # The rest of a table that is written as a template.
            at = tokens.end(at) + 2
    if tokens[at] != "(":
        return None
    end = tokens.end(at)
    commas = [each for each in tokens.level(at + 1, end - 1) if tokens[each] == ","]
    start = commas[0] if commas else end
    is_suite = bool(callee[2]) or "describe" in words
    # Playwright's `test.skip(condition, "why")` declares nothing.
    if not tokens[at + 1].startswith('"') and (not commas or tokens[start + 1].startswith('"')):
        return None
    words.update(word for comma in commas if tokens[comma + 1] == "{" for word in _options(tokens, comma + 1))
    if not commas:
        words.add("todo")
    parts = tokens.all[at + 1 : start]
    title = "".join(part.removeprefix('"') for part in parts if part not in ("+", "(", ")", ","))
    skips = suite.skips | {_SKIPS[word] for word in words if word in _SKIPS}
    focused = suite.focused or bool(words & {"f", "only"})
    return _Block((*suite.titles, title), start, max(end, at + 1), skips, focused, is_suite)


def _options(tokens: Tokens, brace: int) -> Iterator[str]:
    """The modifiers that an object such as `{skip: true}` amounts to."""
    for at in tokens.level(brace + 1, tokens.end(brace)):
        key, value = tokens[at].removeprefix('"'), tokens[at + 2] if tokens[at + 1] == ":" else ""
        if key in ("skip", "todo", "fails", "only") and tokens[at - 1] in ("{", ",") and value != "false":
            yield key if key == "only" or value == "true" or value.startswith('"') else "skipIf"


def _lex(text: str) -> Iterator[str]:
    at, previous, braces = 0, "", list[str]()
    while match := _TOKEN.match(text, at):
        token, at = match[0], match.end()
        if match["blank"]:
            continue
        if token == "{":
            braces.append(token)
        ends_placeholder = token == "}" and braces and braces.pop() == "${"
        if match["quote"]:
            token = _string(match["string"])
        elif token == "/" and previous in _BEFORE_REGEX and (regex := _REGEX.match(text, match.start())):
            token, at = regex[0], regex.end()
        elif (token == "`" or ends_placeholder) and (template := _TEMPLATE.match(text, at)):
            if ends_placeholder:
                yield token
            token, at = _string(template[1]), template.end()
            if template[2] == "${":
                yield token
                braces.append(token := "${")
        yield (previous := token)


def _string(content: str) -> str:
    """A token that is the same whichever quotes were used."""
    return '"' + re.sub(r"""\\(["'`])""", r"\1", content)
