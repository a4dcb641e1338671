"""Renames that change only the case of a name, which git overlooks when `core.ignoreCase` is set."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from foundry.workspace.files import folders_above
from foundry.workspace.status import Status
from foundry.workspace.worktree.layout import Layout


def renames(layout: Layout, status: Status) -> list[tuple[str, str, str]]:
    """The (mode, id, path) to set in the private index for them. The mode 0 removes a path."""
    git = layout.snapshot_git.configured("core.ignoreCase=false")
    # The user's setting stays for `status`, since it also says what the ignore rules match.
    overlooked = set(git.fields("ls-files", "-z", "--others", "--exclude-standard")).difference(
        status.untracked
    )
    if not overlooked:
        return []
    tracked = git.index_entries()
    by_folded = {path.lower(): path for path in tracked}
    folders = {folder for path in tracked for folder in folders_above(path)}
    entries, names_in = [], cache(os.listdir)
    for new in sorted(overlooked):
        if (old := by_folded.get(new.lower())) is None:
            continue
        mode, blob, _ = tracked[old]
        is_there = _is_spelled_so(layout.path, old, names_in)
        # Git may have both Docs/ and docs/, which are one folder on such a disk.
        respelled = next((each for each in folders_above(new) if not old.startswith(each)), None)
        if respelled in folders and not is_there and os.path.lexists(layout.path / old):
            continue
        if not is_there:
            entries.append(("0", blob, old))
        entries.append((mode, blob, new))
    return entries


def _is_spelled_so(root: Path, path: str, names_in: Callable[[Path], list[str]]) -> bool:
    """Where the disk ignores case, a file answers to any spelling."""
    names = path.split("/")
    return os.path.lexists(root / path) and all(
        name in names_in(root.joinpath(*names[:depth])) for depth, name in enumerate(names)
    )
