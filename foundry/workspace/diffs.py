"""Comparing and reading trees. Only plumbing is used, which ignores the user's diff settings."""

import json
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from foundry.errors import GitError
from foundry.events.values import Change, DiffStat
from foundry.text import printable
from foundry.workspace import partial_clone
from foundry.workspace.git import Git

ABSENT = "000000"
FOLDER = "040000"
SUBMODULE = "160000"
SYMLINK = "120000"

Kind = Literal["added", "modified", "deleted"]

_DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
# A larger file is not compared line by line, which can take git 50 times its size in memory.
LARGE_BYTES = 8 * 1024 * 1024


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
    fields = git.without_index().fields(*_DIFF, "-z", "--no-renames", old, new, "--")
    pairs = zip(fields[::2], fields[1::2], strict=True)
    return [Difference(path, *header[1:].split()[:4]) for header, path in pairs]


def as_changes(found: list[Difference]) -> tuple[Change, ...]:
    return tuple(Change(printable(difference.path), difference.kind) for difference in found)


def stat(git: Git, old: str, new: str) -> DiffStat:
    (old, new), git = _readable(git, old, new), git.without_index()
    numstat, large = (*_DIFF, "-z", "--find-renames", "--numstat", old, new, "--"), []
    try:
        fields = git.configured(f"core.bigFileThreshold={LARGE_BYTES}").fields(*numstat)
    except GitError:  # The attribute `diff` overrides that setting.
        large = _large_files(git, old, new)
        fields = git.fields(*_without(large, *numstat))
    rows, rest = [], iter(fields)
    for field in rest:
        rows.append(field.split("\t", 2))
        if not rows[-1][2]:  # A rename, whose two names follow.
            next(rest), next(rest)
    text = [row for row in rows if row[0] != "-"]
    return DiffStat(
        len(rows) + len(large), sum(int(row[0]) for row in text), sum(int(row[1]) for row in text)
    )


def patch(git: Git, old: str, new: str) -> str:
    """Large files are only named, at the end."""
    (old, new), git = _readable(git, old, new), git.without_index()
    large = _large_files(git, old, new)
    lines = git.run(*_without(large, *_DIFF, "--patch", "--find-renames", old, new, "--"))
    names = ([_quoted(f"{side}/{printable(path)}") for side in "ab"] for path in large)
    named = "".join(f"diff --git {a} {b}\nLarge files {a} and {b} differ\n" for a, b in names)
    return lines.decode(errors="replace") + named


def _large_files(git: Git, old: str, new: str) -> list[str]:
    blobs = [
        (each.path, blob)
        for each in differences(git, old, new)
        for mode, blob in ((each.old_mode, each.old_id), (each.new_mode, each.new_id))
        if mode.startswith("100") and each.old_id != each.new_id
    ]
    names = "".join(f"{blob}\n" for _, blob in blobs).encode()
    sizes = git.run("cat-file", "--batch-check=%(objectsize)", stdin=names).splitlines() if blobs else []
    found = zip(blobs, sizes, strict=True)
    return sorted({path for (path, _), size in found if size.isdigit() and int(size) > LARGE_BYTES})


def _without(paths: list[str], *command: str) -> tuple[str, ...]:
    return ("--no-literal-pathspecs", *command, *(f":(top,exclude,literal){path}" for path in paths))


def _quoted(name: str) -> str:
    quoted = json.dumps(name, ensure_ascii=False)
    return name if quoted[1:-1] == name else quoted


def read(git: Git, tree: str, path: str) -> bytes | None:
    """A file as the checkout would have it. None if the tree has none there, or a partial clone lacks it."""
    if "\0" in path or {"", ".", ".."} & set(path.split("/")):
        return None
    entry = next(iter(git.tree_entries(tree, "--", path).values()), None)
    if entry is None or entry.mode in (FOLDER, SUBMODULE) or partial_clone.missing(git, [entry.id]):
        return None
    return content(git, path, entry.id, entry.mode)


def content(git: Git, path: str, blob: str, mode: str = "") -> bytes:
    """A blob after the filters and line endings of its path."""
    return git.run("cat-file", *(["blob"] if mode == SYMLINK else ["--filters", f"--path={path}"]), blob)


def edited(git: Git, tree: str, entries: Iterable[tuple[str, str, str]]) -> str:
    """The id of a tree with each (mode, id, path) set. An absent mode removes the path."""
    with tempfile.TemporaryDirectory(prefix="foundry-tree-") as folder:
        git = replace(git, index=Path(folder, "index"), plain_index=True).configured(
            "core.sparseCheckout=false", "core.ignoreCase=false"
        )
        records = [f"{mode} {name}\t{path}" for mode, name, path in entries]
        if partial_clone.is_partial(git):
            # Some versions of read-tree would fetch every blob.
            records = [*git.fields("ls-tree", "-r", "-z", "--full-tree", tree), *records]
        else:
            git.run("read-tree", tree)
        git.feed(records, "update-index", "--add", "--replace", "-z", "--index-info")
        return git.text("write-tree", "--missing-ok")


def searchable(git: Git, tree: str) -> str:
    """The tree without the files that a partial clone lacks."""
    if not partial_clone.is_partial(git):
        return tree
    blobs = {path: entry.id for path, entry in git.tree_entries("-r", tree).items()}
    lacking = partial_clone.missing(git, blobs.values())
    return edited(git, tree, [(ABSENT, blob, path) for path, blob in blobs.items() if blob in lacking])


def _readable(git: Git, old: str, new: str) -> tuple[str, str]:
    """The two trees, with a note in the place of each changed file that a partial clone lacks."""
    if not partial_clone.is_partial(git):
        return old, new
    found = differences(git, old, new)
    before = [(each.old_mode, each.old_id, each.path) for each in found]
    after = [(each.new_mode, each.new_id, each.path) for each in found]
    blobs = (blob for mode, blob, _ in (*before, *after) if mode not in (ABSENT, SUBMODULE))
    if not (lacking := partial_clone.missing(git, blobs)):
        return old, new

    def with_notes(tree: str, entries: list[tuple[str, str, str]], side: str) -> str:
        text = f"(The {side} content is not in this partial clone.)\n"
        note = git.run("hash-object", "-w", "--stdin", stdin=text.encode()).decode().strip()
        return edited(git, tree, [(mode, note, path) for mode, blob, path in entries if blob in lacking])

    return with_notes(old, before, "old"), with_notes(new, after, "new")
