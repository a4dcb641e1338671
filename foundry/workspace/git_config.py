"""Git's settings: reading and writing them, and those that a run must take over from the user's checkout.

A linked worktree shares most settings. It misses what is included on a condition, such as the branch or the
folder, and what is named by a relative path.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from foundry.workspace.git import NO_DAEMONS, Git, git_dir_of

Setting = tuple[str, str | None]

_FILTER = re.compile(r"filter\.(.*)\.(smudge|clean|process)")
# These look at the file that they are given, and find their own way from a linked worktree.
_KNOW_WORKTREES = ("filter.lfs.", "filter.annex.")
_IDENTITY = ("user.", "author.", "committer.", "gpg.", "commit.gpgsign")
_NAMES_A_FILE = re.compile(r"core\.(attributes|excludes)file|user\.signingkey|gpg\.(\w+\.)?program")
# These say how one checkout is stored. Git may refuse a remote in a file that is included on a condition.
_NOT_INHERITED = re.compile(r"(extensions|remote|include|includeif)\..*|core\.(worktree|bare|sparse\w*)")


class Entry(NamedTuple):
    scope: str
    origin: str
    key: str
    value: str | None


def read(git: Git) -> list[Entry]:
    """In git's order, in which the last wins. Those that Foundry gives every git of its own are left out."""
    fields = git.fields("config", "--list", "-z", "--show-scope", "--show-origin")
    pairs = (field.partition("\n") for field in fields[2::3])
    entries = [
        Entry(scope, origin, key, value if has_value else None)
        for scope, origin, (key, has_value, value) in zip(fields[::3], fields[1::3], pairs, strict=True)
    ]
    return entries[: max(n for n, each in enumerate(entries) if f"{each.key}={each.value}" == NO_DAEMONS[1])]


def is_off(value: str | None) -> bool:
    return value is not None and value.lower() in ("false", "no", "off", "0", "")


def inherited(entries: list[Entry], checkout: Path) -> list[Setting]:
    """What makes git in another worktree act as it does in `checkout`, whose `entries` these are."""
    values = {each.key: each.value for each in entries}
    files = [
        (key, str(checkout / value))
        for key, value in values.items()
        if value and _NAMES_A_FILE.fullmatch(key) and not os.path.isabs(value)  # noqa: PTH117
        if ("/" in value or not key.endswith("program")) and os.path.isfile(checkout / value)  # noqa: PTH113
    ]
    filters = [
        each for each in filters_in(checkout, values.items()) if not each[0].startswith(_KNOW_WORKTREES)
    ]
    return [*_conditional(entries), *files, *filters]


def filters_in(checkout: Path, settings: Iterable[Setting]) -> Iterator[Setting]:
    """Each filter, made to run in the checkout, where its relative paths and its state are.

    A filter has only its input to go by (see gitattributes), so it gives the same there. A throwaway git
    folder has copies of the state, and keeps them.
    """
    for key, command in dict(settings).items():
        if command and _FILTER.fullmatch(key):
            top, git_dir = (shlex.quote(str(path)) for path in (checkout, git_dir_of(checkout)))
            move = (
                f"cd {top} || exit; export GIT_WORK_TREE={top}; "
                f'[ -e "$GIT_DIR/commondir" ] && GIT_DIR={git_dir}'
            )
            yield key, f"{move if key.endswith('.process') else move.replace('%', '%%')}; {command}"


def _conditional(entries: list[Entry]) -> Iterator[Setting]:
    """What included files set, and what overrides that later."""
    if not any(each.key.startswith("includeif.") for each in entries):
        return
    files: set[str] = set()
    for before, each in pairwise(entries):
        is_include = before.key.startswith(("include.", "includeif."))
        if is_include and each.scope == before.scope and each.origin != before.origin:
            files.add(each.origin)
    keys = set()
    if all(each.key != "commit.gpgsign" for each in entries):
        yield "commit.gpgsign", "false"
    for each in entries:
        # A condition may also hold for the run alone, and that must not change who commits.
        if each.origin in files or each.key.startswith(_IDENTITY):
            keys.add(each.key)
        if each.key in keys and not _NOT_INHERITED.fullmatch(each.key):
            yield each.key, each.value


def config_file(settings: Iterable[Setting]) -> bytes:
    lines = []
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, is_nested, name = rest.rpartition(".")
        header = f"[{section} {_quoted(subsection)}]" if is_nested else f"[{section}]"
        lines.append(f"{header}\n\t{name}" + ("\n" if value is None else f" = {_quoted(value)}\n"))
    return os.fsencode("".join(lines))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'
