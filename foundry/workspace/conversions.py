"""Files that git calls modified though they are just as it checked them out.

That happens when a blob is older than a rule that would store it otherwise (`eol`, `ident`, an encoding or a
filter), and when a filter never gives the same output twice.
"""

import filecmp
import hashlib
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from foundry.errors import GitError
from foundry.workspace import partial_clone
from foundry.workspace.git import Git

_CHUNK_BYTES = 1 << 20


def as_checked_out(git: Git, blobs: Mapping[str, str]) -> set[str]:
    """Those of the paths that are unchanged. Each is given with the blob that the index has for it."""
    same, doubtful = set(), {}
    has_filters = bool(blobs) and git.may_have_filters
    for path, blob in blobs.items():
        file = git.folder / path
        with suppress(OSError):
            if file.is_file() and not file.is_symlink():
                name, may_be_converted = _read(file, "sha1" if len(blob) == 40 else "sha256")
                if name == blob:
                    same.add(path)
                elif may_be_converted or has_filters:
                    doubtful[path] = blob
    lacking = partial_clone.missing(git, doubtful.values())
    if paths := [path for path, blob in doubtful.items() if blob not in lacking]:
        with tempfile.TemporaryDirectory(prefix="foundry-files-") as folder, suppress(GitError, OSError):
            git.feed(paths, "checkout-index", f"--prefix={folder}/", "-z", "--stdin")
            same.update(path for path in paths if filecmp.cmp(git.folder / path, Path(folder, path), False))
    return same


def _read(file: Path, algorithm: str) -> tuple[str, bool]:
    """The file's id as a blob, and whether it has something that git may have put there."""
    name = hashlib.new(algorithm, b"blob %d\0" % file.stat().st_size, usedforsecurity=False)
    may_be_converted = False
    with file.open("rb") as content:
        while chunk := content.read(_CHUNK_BYTES):
            name.update(chunk)
            may_be_converted = may_be_converted or b"\r" in chunk or b"$Id" in chunk
    return name.hexdigest(), may_be_converted
