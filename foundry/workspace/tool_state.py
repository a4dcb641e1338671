"""What other programs keep in a git folder, such as git-crypt's key, which a new one would lack."""

import os
import re
from contextlib import suppress
from pathlib import Path

from foundry.errors import GitError
from foundry.workspace.files import copy_in, delete
from foundry.workspace.git import Git

# See gitrepository-layout. LFS finds its store by itself.
_GITS_OWN = re.compile(
    r"[A-Z_]+|.*\.lock|(shared)?index(\..*)?|config(\.worktree)?|objects|refs|reftable|packed-refs|logs|hooks"
    r"|info|modules|worktrees|shallow|description|branches|remotes|common|commondir|gitdir|locked|rr-cache"
    r"|sequencer|rebase-\w+|gc\.\w+|fsmonitor--daemon.*|lost-found|lfs|foundry(-merge)?"
)
_COPIED_BYTES = 1_000_000
_BLOCK_BYTES = 4096
_MOST_CHILDREN = 50


def in_folder(git_dir: Path) -> list[Path]:
    return [path for path in sorted(git_dir.glob("*")) if not _GITS_OWN.fullmatch(path.name)]


def link(source: Path, git_dir: Path) -> None:
    """Links, since a key must go when the user takes it away. They are relative, and move with the folder."""
    for path in in_folder(source):
        with suppress(FileExistsError):
            (git_dir / path.name).symlink_to(os.path.relpath(path.resolve(), git_dir.resolve()))


def lend(sources: tuple[Path, ...], git_dir: Path, copies: Path) -> None:
    """For a throwaway git folder, where `git-crypt lock` must not delete the user's key.

    The copies lie in `copies`, so that the folder can be kept without them. The last source wins.
    """
    delete(copies)
    for name, path in {path.name: path for source in sources for path in in_folder(source)}.items():
        # An editor may be writing there, and its files are no reason to fail.
        with suppress(OSError):
            (git_dir / name).symlink_to(copies / name)
            children = [] if _is_small(path) or not path.is_dir() else list(path.iterdir())
            # A large store is linked, but the locks and logs beside it must be writable.
            for each in children if 0 < len(children) <= _MOST_CHILDREN else [path]:
                _copy_or_link(each, copies, str(each.relative_to(path.parent)))


def fill_annexed(git: Git, git_dir: Path) -> None:
    """The filter of git-annex leaves pointers, which its hook would replace after a checkout."""
    if (git_dir / "annex").is_dir():
        with suppress(GitError):  # Then they stay pointers, as without that hook.
            git.run("annex", "smudge", "--update")


def _copy_or_link(path: Path, copies: Path, name: str) -> None:
    if _is_small(path):
        copy_in(path, copies, name)
    else:
        (copies / name).parent.mkdir(parents=True, exist_ok=True)
        (copies / name).symlink_to(path)


def _is_small(path: Path) -> bool:
    total = path.stat().st_size
    for parent, folders, files in os.walk(path):
        for name in (*folders, *files):
            total += Path(parent, name).lstat().st_size + _BLOCK_BYTES
            if total > _COPIED_BYTES:
                return False
    return total <= _COPIED_BYTES
