"""Lines of code as HTML: their syntax, the words that changed, and characters that would not be seen."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache
from html import escape
from itertools import accumulate, pairwise

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename, get_all_lexers
from pygments.token import (
    Comment,
    Generic,
    Keyword,
    Literal,
    Name,
    Operator,
    String,
    _TokenType,
    is_token_subtype,
)

# A line in pieces, each with its class in report.css, or none.
Tokens = list[tuple[str, str]]
Ranges = list[tuple[int, int]]

# Controls, bidi marks, odd spaces and whatever has no width. An emoji's own selector is left alone.
_UNSEEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\xa0\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2000-\u200f"
    r"\u2028-\u202f\u205f-\u206f\u2800\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
    r"(?<![\u2190-\u2bff\U0001f000-\U0001faff]\ufe0f)"
)
# The first that fits counts.
_LOOKS = (
    (Comment.Preproc, "k"),
    (Comment, "c"),
    (String, "s"),
    (Literal.Scalar, ""),
    *((kind, "n") for kind in (Literal, Keyword.Constant, Name.Constant, Name.Attribute)),
    *((kind, "t") for kind in (Keyword.Type, Name.Class, Name.Builtin, Name.Exception)),
    *((kind, "k") for kind in (Keyword, Operator.Word)),
    *((kind, "f") for kind in (Name.Function, Name.Decorator, Name.Tag, Generic.Heading, Generic.Subheading)),
)
# Lexers and the comparison of words both take quadratic time on a long line.
_LONGEST_LEXED = 2000
_MOST_WORDS = 300
_LINES_AHEAD = 8
_ALIKE = 0.4
_WORD = re.compile(r"\w+|\s+|.")
_TRIPLE_QUOTE = re.compile(r"\"\"\"|'''")
_BLOCK_COMMENT = re.compile(r"(?<![^\s({])/\*|(?<![^\s*])\*/")


def visible(text: str) -> str:
    """Escaped, with each character that would not be seen spelled out."""
    return _UNSEEN.sub(_spelled_out, escape(text, quote=False))


def _spelled_out(found: re.Match[str]) -> str:
    return f'<span class="unseen">U+{ord(found[0]):04X}</span>'


def html(tokens: Tokens, marked: Ranges) -> str:
    if not marked:
        return "".join(
            f'<span class="{look}">{visible(text)}</span>' if look else visible(text) for look, text in tokens
        )
    starts = [0, *accumulate(len(text) for _, text in tokens)]
    pieces = []
    for number, (start, end) in enumerate(pairwise([0, *(at for pair in marked for at in pair), starts[-1]])):
        within = [
            (look, text[max(start - at, 0) : end - at])
            for at, (look, text) in zip(starts, tokens, strict=False)
            if max(at, start) < min(at + len(text), end)
        ]
        pieces.append(f"<mark>{html(within, [])}</mark>" if number % 2 else html(within, []))
    return "".join(pieces)


def lexed(path: str, lines: Sequence[str], *, is_start: bool) -> list[Tokens]:
    """Consecutive lines of a file. Unless `is_start`, they may begin inside a string or comment."""
    found: list[Tokens] = [[]]
    if lexer := _lexer(_pattern_of(posixpath.basename(path))):
        source = "".join(f"{line}\n" if len(line) <= _LONGEST_LEXED else "\n" for line in lines)
        before, after = _surroundings(lexer, source, is_start)
        for _, kind, value in lexer.get_tokens_unprocessed(before + source + after):
            look = _look(kind)
            for number, text in enumerate(value.split("\n")):
                if number:
                    found.append([])
                if text and found[-1] and found[-1][-1][0] == look:
                    found[-1][-1] = (look, found[-1][-1][1] + text)
                elif text:
                    found[-1].append((look, text))
        del found[: before.count("\n")]
    found += [[]] * (len(lines) - len(found))
    # Some lexers drop or rewrite text, and what is shown must be what was written.
    return [
        tokens if "".join(text for _, text in tokens) == line else [("", line)]
        for line, tokens in zip(lines, found, strict=False)
    ]


def _surroundings(lexer: Lexer, source: str, is_start: bool) -> tuple[str, str]:
    """What opens a string or comment that the lines only close, and what closes one that they leave open."""
    before = after = ""
    if _knows(lexer, "/* a\nb */", Comment):
        marks = _BLOCK_COMMENT.findall(source)
        is_inside = (
            marks[0] == "*/" if marks else all(re.match(r"\s+\*( |$)", each) for each in source.splitlines())
        )
        before = "/*\n" if is_inside and not is_start else ""
        after = "*/\n" if marks[-1:] == ["/*"] or (before and not marks) else ""
    if not is_start and (quote := _TRIPLE_QUOTE.search(source)) and _knows(lexer, 'a = """b\nc"""', String):
        ahead, behind = source[: quote.start()].rstrip(), source[quote.end() :].partition("\n")[0]
        opens = re.search(r"([:=(\[{,+]|\breturn|[\s=(][rbfuRBFU]{1,2})\Z", ahead[-20:])
        if not opens and re.match(r"\s*($|[),\]]|\.\w+\()", behind):
            before = f"{quote[0]}\n"
    if "PHP" in lexer.name and not is_start and "<?" not in source:
        before = f"<?php\n{before}"
    return before, after


@cache
def _knows(lexer: Lexer, sample: str, kind: _TokenType) -> bool:
    """Whether the language reads the second line of `sample` as this kind."""
    opening = "<?php " if "PHP" in lexer.name else ""
    return any(
        "\n" in value and is_token_subtype(each, kind)
        for _, each, value in lexer.get_tokens_unprocessed(opening + sample)
    )


@cache
def _look(kind: _TokenType) -> str:
    return next((look for parent, look in _LOOKS if is_token_subtype(kind, parent)), "")


def _pattern_of(name: str) -> str:
    """Finding a lexer is slow, so files that only their extension tells apart share one search."""
    return name if _whole_names().match(name) else f"a{posixpath.splitext(name)[1]}"


@cache
def _whole_names() -> re.Pattern[str]:
    patterns = {pattern for _, _, some, _ in get_all_lexers(plugins=False) for pattern in some}
    return re.compile(
        "|".join(fnmatch.translate(each) for each in patterns if not re.fullmatch(r"\*\.[^.]+", each))
    )


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    kind = find_lexer_class_for_filename(name)
    return kind() if kind else None


def changed_words(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, Ranges, Ranges]]:
    """The place of each old line and of the new one that it became, and the parts of each that differ."""
    before, after = ([_WORD.findall(line) for line in side] for side in (old, new))
    bags, first = [_bag(words) for words in after], 0
    for was, words in enumerate(before):
        bag = _bag(words)
        near = {*range(first, first + _LINES_AHEAD), max(was, first)}
        alike = {
            now: len(bag & bags[now]) / len(bag | bags[now])
            for now in sorted(near)
            if bag and now < len(bags)
        }
        now = max(alike, key=alike.__getitem__, default=None)
        if now is not None and alike[now] >= _ALIKE:
            first = now + 1
            yield was, now, *_differing(words, after[now])


def _bag(words: list[str]) -> set[str]:
    return {word for word in words if not word.isspace()}


def _differing(old: list[str], new: list[str]) -> tuple[Ranges, Ranges]:
    same = len(posixpath.commonprefix([old, new]))
    tail = len(posixpath.commonprefix([old[same:][::-1], new[same:][::-1]]))
    was, now = old[same : len(old) - tail], new[same : len(new) - tail]
    edits = [(0, len(was), 0, len(now))]
    if 1 < max(len(was), len(now)) <= _MOST_WORDS:
        matcher = SequenceMatcher(None, was, now, autojunk=False)
        edits = [(a, b, c, d) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"]
    return _ranges(old, same, [edit[:2] for edit in edits]), _ranges(new, same, [edit[2:] for edit in edits])


def _ranges(words: list[str], skipped: int, edits: Ranges) -> Ranges:
    """In characters. Edits that only a space or a sign parts read better as one."""
    starts = [0, *accumulate(map(len, words))]
    ranges: Ranges = []
    for first, last in edits:
        start, end = starts[skipped + first], starts[skipped + last]
        if start < end:
            ranges.append((ranges.pop()[0] if ranges and start - ranges[-1][1] <= 1 else start, end))
    return ranges
