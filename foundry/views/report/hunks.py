"""A git patch as files and numbered lines, cut to a size that a browser opens at once."""

import codecs
import re
from typing import NamedTuple

from foundry.views import text

_MOST_FILES = 300
_LINES_PER_FILE = 600
_LINE_CHARACTERS = 500
_FILE = re.compile(r"^diff --git ", re.MULTILINE)
# The words after a hunk's numbers are dropped: git may cut them inside a secret, which masking then misses.
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)\S* @@")
_KINDS = {"+": "added", "-": "removed", " ": "same"}
_NOTES = {
    "new file": "new",
    "deleted file": "deleted",
    "new mode": "mode changed",
    "Binary files": "binary",
    "Large files": "too large to show",
}


class Line(NamedTuple):
    """`number` is the line's in the new file, or in the old one if it was removed."""

    kind: str
    number: int | None
    text: str


class File(NamedTuple):
    path: str
    notes: list[str]
    added: int
    removed: int
    lines: list[Line]
    lines_left_out: int


class Diff(NamedTuple):
    files: list[File]
    files_left_out: int


def parse(patch: str | None, most_lines: int) -> Diff | None:
    if patch is None:
        return None
    sections = _FILE.split(patch)[1:]
    files = []
    for section in sections[: min(_MOST_FILES, most_lines)]:
        files.append(_file(section, min(most_lines, _LINES_PER_FILE)))
        most_lines -= len(files[-1].lines)
    return Diff(files, len(sections) - len(files))


def _file(section: str, most_lines: int) -> File:
    head, mark, hunks = section.removesuffix("\n").partition("\n@@")
    names, *headers = head.split("\n")
    body = f"@@{hunks}".split("\n") if mark else []
    notes = [note for header in headers for start, note in _NOTES.items() if header.startswith(start)]
    renamed = [_unquoted(header.split(" ", 2)[2]) for header in headers if header.startswith("rename ")]
    if renamed:
        notes.append(f"was {renamed[0]}")
    # Without a rename, the names are "a/PATH b/PATH", and PATH may hold spaces.
    path = renamed[-1] if renamed else _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")
    lines = _numbered(body[:most_lines])
    return File(path, notes, hunks.count("\n+"), hunks.count("\n-"), lines, len(body) - len(lines))


def _unquoted(name: str) -> str:
    """Git quotes an unusual name as C would, with its bytes in octal."""
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")


def _numbered(body: list[str]) -> list[Line]:
    lines = []
    old = new = 0
    for line in body:
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            lines.append(Line("hunk", None, hunk[0]))
        elif kind := _KINDS.get(line[:1]):
            shown = text.clip(text.plain(line.removesuffix("\r")), _LINE_CHARACTERS)
            lines.append(Line(kind, old if kind == "removed" else new, shown))
            old, new = old + (kind != "added"), new + (kind != "removed")
        else:
            lines.append(Line("hunk", None, line))
    return lines
