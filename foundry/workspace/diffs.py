"""Comparing and reading trees. Only plumbing is used, which ignores the user's diff settings."""

from typing import Literal, NamedTuple

from foundry.events.values import Change, DiffStat
from foundry.text import printable
from foundry.workspace.git import Git

ABSENT = "000000"
SUBMODULE = "160000"

Kind = Literal["added", "modified", "deleted"]

_DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")


class Difference(NamedTuple):
    path: str
    old_mode: str
    new_mode: str
    old_id: str
    new_id: str

    @property
    def kind(self) -> Kind:
        return kind_of(existed=self.old_mode != ABSENT, exists=self.new_mode != ABSENT)


def kind_of(*, existed: bool, exists: bool) -> Kind:
    if not existed:
        return "added"
    return "modified" if exists else "deleted"


def differences(git: Git, old: str, new: str) -> list[Difference]:
    if old == new:
        return []
    fields = git.fields(*_DIFF, "-z", "--no-renames", old, new, "--")
    pairs = zip(fields[::2], fields[1::2], strict=True)
    return [Difference(path, *header[1:].split()[:4]) for header, path in pairs]


def as_changes(found: list[Difference]) -> tuple[Change, ...]:
    return tuple(Change(printable(difference.path), difference.kind) for difference in found)


def stat(git: Git, old: str, new: str) -> DiffStat:
    rows = [
        row.split("\t", 2) for row in git.fields(*_DIFF, "-z", "--no-renames", "--numstat", old, new, "--")
    ]
    text = [row for row in rows if row[0] != "-"]
    return DiffStat(len(rows), sum(int(row[0]) for row in text), sum(int(row[1]) for row in text))


def patch(git: Git, old: str, new: str) -> str:
    return git.run(*_DIFF, "--patch", "--find-renames", old, new, "--").decode(errors="replace")


def read(git: Git, tree: str, path: str) -> bytes | None:
    """A file's content, or None if the tree has no file there."""
    if "\0" in path or {"", ".", ".."} & set(path.split("/")):
        return None
    entry = git.text("ls-tree", "-z", "--full-tree", tree, "--", path).split(maxsplit=3)
    return git.run("cat-file", "blob", entry[2]) if entry[1:2] == ["blob"] else None
