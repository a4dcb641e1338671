"""A run's git objects as one pack, for another repository that has its base."""

import hashlib
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from foundry.workspace import diffs
from foundry.workspace.files import write_atomically
from foundry.workspace.git import Git

_LFS_POINTER = re.compile(
    rb"version https://git-lfs.github.com/spec/v1\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n"
)
_POINTER_BYTES = 1024


def pack(git: Git, objects: Iterable[str], base: str) -> bytes:
    # Leaving out a commit leaves out its files only where they are reached through its children.
    revisions = "".join(f"{name}\n" for name in (*objects, f"^{base}", f"^{base}^{{tree}}"))
    return git.run("pack-objects", "--quiet", "--revs", "--stdout", stdin=revisions.encode())


def unpack(git: Git, data: bytes) -> None:
    """Refuses malformed objects, and any that point to one which is missing. No ref is written."""
    git.run("index-pack", "--strict", "--stdin", stdin=data)


def lfs_objects(git: Git, common_dir: Path, trees: Collection[str], base: str) -> tuple[bytes, ...]:
    """What the LFS pointers in the changed files stand for. No remote need have that yet."""
    if not (common_dir / "lfs").is_dir():
        return ()
    changed = (each for tree in trees for each in diffs.differences(git, base, tree))
    blobs = sorted({each.new_id for each in changed if each.new_mode.startswith("100")})
    small = (blob for blob in blobs if int(git.text("cat-file", "-s", blob)) < _POINTER_BYTES)
    pointers = filter(None, (_LFS_POINTER.match(git.run("cat-file", "blob", blob)) for blob in small))
    files = (_lfs_file(common_dir, found[1].decode()) for found in pointers)
    return tuple(file.read_bytes() for file in files if file.exists())


def add_lfs_objects(common_dir: Path, objects: Iterable[bytes]) -> None:
    for content in objects:
        file = _lfs_file(common_dir, hashlib.sha256(content).hexdigest())
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content)


def _lfs_file(common_dir: Path, digest: str) -> Path:
    return common_dir / "lfs" / "objects" / digest[:2] / digest[2:4] / digest
