"""A git patch as files and numbered lines, in the order in which to review them, and those lines as HTML."""

import codecs
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from markupsafe import Markup

from foundry.text import counted
from foundry.views.report import code

Kind = Literal["added", "removed", "same", "hunk"]
# A "test" is one that was there before. The order is that of the page.
Role = Literal["test", "other", "generated"]
_ROLES: tuple[Role, ...] = ("test", "other", "generated")


class _Bound(NamedTuple):
    lines: int
    columns: int


_GENERATED_FILE = _Bound(2000, 2000)
# No person or agent writes this much by hand, and a browser would stall on more.
_WRITTEN_FILE = _Bound(100_000, 100_000)
_ALL_LINES = 250_000
_ALL_CHARACTERS = 30_000_000

# The words after a hunk's numbers are dropped: git may cut them inside a secret, which masking then misses.
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)\S* @@")
_MODE = re.compile(r"^(?:new mode|new file mode|deleted file mode|index \S+) (\d+)$", re.MULTILINE)
_SPECIAL_MODES = {"120000": "symbolic link", "160000": "submodule"}
_NOTES = {
    "new file": "new",
    "new file mode 100755": "executable",
    "deleted file": "deleted",
    "new mode 100755": "made executable",
    "new mode 100644": "no longer executable",
    "Binary files": "binary",
    "Large files": "too large to show",
}
_GENERATED = re.compile(
    r"(^|/)([^/]*\.(lock|lockb|lockfile)|[^/]*[.-]lock\.(json|ya?ml|hcl)|npm-shrinkwrap\.json|go(\.work)?\.sum"
    r"|pylock(\.[^/]*)?\.toml|Package\.resolved)$|[.-]min\.([cm]?js|css)$|\.([cm]?js|css)\.map$"
    r"|\.pb\.(go|cc|h)$|_pb2(_grpc)?\.pyi?$"
)
_SNAPSHOT = re.compile(r"(^|/)__snapshots__/|\.(snap|snapshot|ambr)$")
_BATCH = 50
_LAID_OUT_AT_ONCE = 300


class Line(NamedTuple):
    """`text` is as the file has it, without its `ending`. A hunk's heading has neither number."""

    kind: Kind
    old: int | None
    new: int | None
    text: str
    ending: str = "\n"


class File(NamedTuple):
    """`old_path` is set for a rename. One that is `folded` has nothing that needs reading."""

    path: str
    old_path: str | None
    role: Role
    notes: list[str]
    added: int
    removed: int
    lines: list[Line]
    lines_left_out: int
    folded: bool


class Diff(NamedTuple):
    """`key` tells it from another diff on the same page."""

    files: list[File]
    key: str


class _Section(NamedTuple):
    path: str
    old_path: str | None
    head: str
    body: str


def parse(
    patch: str,
    is_test: Callable[[str], bool] = lambda path: False,
    marked: Callable[[list[str]], Mapping[str, bool]] = lambda paths: {},
) -> Diff:
    """`marked` tells which of some paths the project calls generated, and which it calls not so."""
    sections = list(map(_section, f"\n{patch}".removesuffix("\n").split("\ndiff --git ")[1:]))
    marks = marked([each.path for each in sections]) if sections else {}
    roles = [(_role(each, is_test, marks), each) for each in sections]
    files, lines, characters = [], _ALL_LINES, _ALL_CHARACTERS
    for role, section in sorted(roles, key=lambda pair: _ROLES.index(pair[0])):
        bound = _GENERATED_FILE if role == "generated" else _WRITTEN_FILE
        files.append(_file(section, role, _Bound(min(bound.lines, lines * (characters > 0)), bound.columns)))
        lines -= len(files[-1].lines)
        characters -= sum(len(line.text) for line in files[-1].lines)
    return Diff(files, f"{zlib.crc32(patch.encode(errors='replace')):08x}")


def _section(text: str) -> _Section:
    head, mark, hunks = text.partition("\n@@")
    names, *headers = head.split("\n")
    renamed = [_unquoted(header.split(" ", 2)[2]) for header in headers if header.startswith("rename ")]
    # Without a rename, the names are "a/PATH b/PATH", and PATH may hold spaces.
    path = renamed[-1] if renamed else _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")
    return _Section(path, renamed[0] if renamed else None, head, f"@@{hunks}" if mark else "")


def _unquoted(name: str) -> str:
    """Git quotes an unusual name as C would, with its bytes in octal."""
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")


def _role(section: _Section, is_test: Callable[[str], bool], marks: Mapping[str, bool]) -> Role:
    path, is_new = section.path, "\nnew file" in section.head
    if not is_new and is_test(section.old_path or path):
        return "test"
    by_name = _GENERATED.search(path) or (is_new and _SNAPSHOT.search(path))
    return "generated" if marks.get(path, by_name) else "other"


def _file(section: _Section, role: Role, bound: _Bound) -> File:
    path, old_path, head, body = section
    notes = ["renamed"] * bool(old_path) + [note for start, note in _NOTES.items() if f"\n{start}" in head]
    notes += [_SPECIAL_MODES[mode] for mode in _MODE.findall(head) if mode in _SPECIAL_MODES]
    if "symbolic link" in notes:
        body = body.replace("\n\\ No newline at end of file", "")
    if not body and notes in (["new"], ["deleted"]):
        notes.append("empty")
    rows = body.split("\n") if body else []
    lines = _numbered(rows, bound)
    left_out = len(rows) - body.count("\n\\") - len(lines)
    endings = None if left_out or max(map(len, rows), default=0) > bound.columns else _new_endings(lines)
    if endings:
        notes.append(f"only line endings changed, to {endings}")
    if any(not line.ending for line in lines[-2:] if line.new):
        notes.append("no final newline")
    elif any(not line.ending for line in lines) and "deleted" not in notes:
        notes.append("final newline added")
    folded = role == "generated" or bool(endings)
    return File(path, old_path, role, notes, body.count("\n+"), body.count("\n-"), lines, left_out, folded)


def _numbered(rows: list[str], bound: _Bound) -> list[Line]:
    lines: list[Line] = []
    old = new = 0
    for row in rows:
        sign, text, ending = row[:1], row[1:], "\n"
        if sign == "\\" and lines:
            last = lines[-1]
            lines[-1] = last._replace(text=last.text + last.ending[:-1], ending="")
            continue
        if len(lines) >= bound.lines:
            break
        if text[-1:] == "\r":
            text, ending = text[:-1], "\r\n"
        if len(text) > bound.columns:
            more = counted(len(text) - bound.columns, "more character")
            text = f"{text[: bound.columns]} [{more} left out]"
        if sign == "+":
            lines.append(Line("added", None, new, text, ending))
            new += 1
        elif sign == "-":
            lines.append(Line("removed", old, None, text, ending))
            old += 1
        elif hunk := _HUNK.match(row):
            old, new = int(hunk[1]), int(hunk[2])
            lines.append(Line("hunk", None, None, hunk[0]))
        else:
            lines.append(Line("same", old, new, text, ending))
            old, new = old + 1, new + 1
    return lines


def _new_endings(lines: list[Line]) -> str | None:
    """What the line endings became, if nothing else changed."""
    if not any(line.ending == "\r\n" for line in lines):
        return None
    old, new = [line for line in lines if line.old], [line for line in lines if line.new]
    if [line.text for line in old] != [line.text for line in new]:
        return None
    changed = {now.ending for was, now in zip(old, new, strict=True) if was.ending != now.ending}
    return "" if "" in changed else " and ".join(sorted("LF" if each == "\n" else "CRLF" for each in changed))


def highlighted(file: File) -> list[Markup]:
    """The HTML of each line's code, with its syntax coloured and its changed words marked."""
    if file.role == "generated":
        return list(map(Markup, _plain(file)))
    lines, tokens = file.lines, _tokens(file)
    marks: dict[int, code.Ranges] = {}
    for removed, added in _replacements(lines):
        old, new = ([lines[at].text for at in side] for side in (removed, added))
        for was, now, gone, come in code.changed_words(old, new):
            marks[removed[was]], marks[added[now]] = gone, come
    html = [code.html(tokens.get(at, [("", line.text)]), marks.get(at, [])) for at, line in enumerate(lines)]
    return list(map(Markup, _with_endings(html, lines)))


def _tokens(file: File) -> dict[int, code.Tokens]:
    """Each side of each hunk is lexed as one text, so that a string or comment can span lines."""
    lines, tokens = file.lines, dict[int, code.Tokens]()
    for is_heading, group in groupby(range(len(lines)), lambda at: lines[at].kind == "hunk"):
        hunk = [] if is_heading else list(group)
        old = [at for at in hunk if lines[at].old] if any(not lines[at].new for at in hunk) else []
        for path, side in (
            (file.old_path or file.path, old),
            (file.path, [at for at in hunk if lines[at].new]),
        ):
            if side:
                first = lines[side[0]].old if side is old else lines[side[0]].new
                lexed = code.lexed(path, [lines[at].text for at in side], is_start=first == 1)
                tokens.update(zip(side, lexed, strict=True))
    return tokens


def _replacements(lines: Sequence[Line]) -> Iterator[tuple[list[int], list[int]]]:
    """The places of some removed lines, and of the added ones that follow them."""
    removed: list[int] = []
    for kind, group in groupby(range(len(lines)), lambda at: lines[at].kind):
        places = list(group)
        if kind == "added" and removed:
            yield removed, places
        removed = places if kind == "removed" else []


def _plain(file: File) -> list[str]:
    html = code.visible("\n".join(line.text for line in file.lines)).split("\n") if file.lines else []
    return _with_endings(html, file.lines)


def _with_endings(html: list[str], lines: Sequence[Line]) -> list[str]:
    """A carriage return is shown only where other lines have none."""
    marks = {"": '<span class="ending" data-says="no newline"></span>'}
    if {"\n", "\r\n"} <= {line.ending for line in lines if line.kind != "hunk"}:
        marks["\r\n"] = '<span class="ending" data-says="CRLF"></span>'
    return [each + marks.get(line.ending, "") for each, line in zip(html, lines, strict=True)]


def drawn(file: File, coloured: bool, lines_above: int) -> Markup:
    """The file's lines, in batches that a browser can lay out as they come into view.

    A template would take several times as long.
    """
    html: Sequence[str] = highlighted(file) if coloured else _plain(file)
    rows = []
    for (kind, old, new, _, _), inner in zip(file.lines, html, strict=True):
        numbers = (f' data-old="{old}"' if old else "") + (f' data-new="{new}"' if new else "")
        rows.append(f'<div class="line {kind}"{numbers}><code>{inner}</code></div>')
    batches = []
    for first in range(0, len(rows), _BATCH):
        batch = rows[first : first + _BATCH]
        later = f' data-tens="{-(-len(batch) // 10)}"' if lines_above + first >= _LAID_OUT_AT_ONCE else ""
        batches.append(f'<div class="batch"{later}>{"".join(batch)}</div>')
    return Markup("\n".join(batches))
