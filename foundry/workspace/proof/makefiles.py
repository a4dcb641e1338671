"""A Makefile's lists of source files belong to the code, and all the rest to the tests."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher
from pathlib import PurePosixPath

_RULE = re.compile(r"(?m)^([^\s#:=][^#:=\n]*)::?(?!=)(.*(?:\n(?:[\t#].*|\r?$))*)")


def with_rules_of(own: str, other: str, sources: Collection[str]) -> str:
    """The other side's text, but for edits that only name `sources`: files that one side lacks."""
    files = [PurePosixPath(path) for path in sources if not path.endswith((".sh", ".mk"))]
    names = {each.name for each in files} | {each.stem + ".o" for each in files}
    ours, theirs = own.splitlines(keepends=True), other.splitlines(keepends=True)
    merged: list[str] = []
    for _, start, end, other_start, other_end in SequenceMatcher(
        None, ours, theirs, autojunk=False
    ).get_opcodes():
        left, right = ours[start:end], theirs[other_start:other_end]
        if len(left) == len(right):
            edits = list(zip(left, right, strict=True))
        elif left and right:
            edits = [("".join(left), "".join(right))]
        else:
            edits = [(line, "") for line in left] + [("", line) for line in right]
        merged += (old if _words(old, names) == _words(new, names) else new for old, new in edits)
    return "".join(
        line if line.endswith("\n") or not line else line + "\n" for line in merged[:-1]
    ) + "".join(merged[-1:])


def recipes_for_tests(makefile: str, command: str) -> str:
    """The rules for the command's targets and for `test`, and those that they lead to."""
    rules = [(set(targets.split()), rest) for targets, rest in _RULE.findall(makefile)]
    wanted, found = {"test", "check", *command.split()}, list[str]()
    while more := [rest for targets, rest in rules if targets & wanted and rest not in found]:
        found += more
        wanted.update(" ".join(more).split())
    return re.sub(r"\$[({](PYTHON\w*|SHELL|NODE)[)}]", "sh", "\n".join(found))


def _words(lines: str, names: Collection[str]) -> list[str]:
    words: list[str] = []
    for line in lines.splitlines():
        found = [] if line.startswith("#") else re.findall(r"[:+?]?=|[^\s\\:=+?]+|[:+?]", line)
        kept = [word for word in found if word.rpartition("/")[2] not in names]
        is_bare = kept != found and (kept[1:] == ["+="] or kept == [":"])
        words += [] if is_bare else kept
    return words
