"""Private backups of files that snapshots leave out, but that an agent still may not change freely."""

import os
import shutil
import stat
import time
from collections.abc import Iterable

from foundry.rules.boundary import Boundary
from foundry.workspace import untracked
from foundry.workspace.files import digest, obstacle, stamp
from foundry.workspace.status import Status
from foundry.workspace.worktree.layout import Layout
from foundry.workspace.worktree.state_file import Backup

# File times are coarse, so the stamp of a file this young might survive another write.
_SETTLED_NS = 2_000_000_000


def guarded_paths(layout: Layout, status: Status, boundary: Boundary) -> set[str]:
    """Ignored files that are protected, and files from `copy`."""
    protected = untracked.find(layout.path, status.ignored, (*boundary.protected, "/.foundry/"))
    # A .gitignore that ignores itself can hide a whole folder.
    ignore_files = [path for path in status.ignored if path.rpartition("/")[2] == ".gitignore"]
    return set(untracked.files_in(layout.path, [*protected, *ignore_files, *layout.state.copied]))


def inspect(layout: Layout, path: str) -> Backup | None:
    """How a file stands now. None if there is no file or symlink there."""
    file = layout.path / path
    now = None if obstacle(layout.path, path) else stamp(file)
    if now is None:
        return None
    known = layout.state.turn.guarded.get(path)
    if known and known.stamp == now:
        return known
    changed_ns, mode = now[0], now[-1]
    if stat.S_ISLNK(mode):
        return Backup(mode, str(file.readlink()))
    if not stat.S_ISREG(mode):
        return None
    if not os.access(file, os.R_OK):
        return Backup(mode, "")
    return Backup(mode, digest(file), now if time.time_ns() - changed_ns > _SETTLED_NS else None)


def back_up(layout: Layout, paths: Iterable[str]) -> dict[str, Backup | None]:
    folder = layout.private / "backups"
    folder.mkdir(exist_ok=True)
    backups = {path: inspect(layout, path) for path in paths}
    for path, backup in backups.items():
        if backup and stat.S_ISREG(backup.mode) and not (folder / backup.content).exists():
            shutil.copyfile(layout.path / path, folder / "draft")
            (folder / "draft").replace(folder / backup.content)
    return backups


def put_back(layout: Layout, path: str, backup: Backup) -> None:
    """The path must have been cleared."""
    file = layout.path / path
    file.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(backup.mode):
        file.symlink_to(backup.content)
    else:
        file.touch(0o600)
        shutil.copyfile(layout.private / "backups" / backup.content, file)
        file.chmod(stat.S_IMODE(backup.mode))
