"""What other programs keep in a git folder, such as git-crypt's key, and which a new git folder would lack."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from foundry.workspace.files import copy_in

# See gitrepository-layout. LFS finds its store by itself.
_GITS_OWN = re.compile(
    r"[A-Z_]+|.*\.lock|(shared)?index(\..*)?|config(\.worktree)?|objects|refs|reftable|packed-refs|logs|hooks|info"
    r"|modules|worktrees|shallow|description|branches|remotes|common|commondir|gitdir|locked|rr-cache|sequencer"
    r"|rebase-\w+|gc\.\w+|fsmonitor--daemon.*|lost-found|lfs|foundry(-merge)?"
)
_COPIED_BYTES = 1_000_000
_BLOCK_BYTES = 4096


def in_folder(git_dir: Path) -> list[Path]:
    return [path for path in sorted(git_dir.glob("*")) if not _GITS_OWN.fullmatch(path.name)]


def link(source: Path, git_dir: Path) -> None:
    """Links, since a key must go when the user takes it away. They are relative, and move with the folder."""
    for path in in_folder(source):
        with suppress(FileExistsError):
            (git_dir / path.name).symlink_to(os.path.relpath(path.resolve(), git_dir.resolve()))


def lend(sources: tuple[Path, ...], git_dir: Path, copies: Path) -> None:
    """For a throwaway git folder, where `git-crypt lock` must not delete the user's key.

    What is small is copied to `copies`, so that the folder can be kept without it. The last source wins.
    """
    for name, path in {path.name: path for source in sources for path in in_folder(source)}.items():
        # An editor may be writing there, and its files are no reason to fail.
        with suppress(OSError, shutil.Error):
            if is_small := _is_small(path):
                copy_in(path, copies, name)
            (git_dir / name).symlink_to(copies / name if is_small else path)


def _is_small(path: Path) -> bool:
    total = path.stat().st_size
    for parent, folders, files in os.walk(path):
        for name in (*folders, *files):
            total += Path(parent, name).lstat().st_size + _BLOCK_BYTES
            if total > _COPIED_BYTES:
                return False
    return total <= _COPIED_BYTES
