"""Files that a filter such as git-crypt encrypts, and whose plain text must not be committed."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from foundry.errors import GitError
from foundry.workspace import diffs, partial_clone
from foundry.workspace.diffs import Difference
from foundry.workspace.git import Git, common_dir_of, git_dir_of

_NAME = "crypt|sops"


def is_used(git: Git) -> bool:
    """Starts no process. A locked repository has the attribute, but not the setting."""
    common = common_dir_of(git_dir_of(git.folder))
    for file in (git.folder / ".gitattributes", common / "info/attributes", common / "config"):
        with suppress(OSError):
            if re.search(rf'filter(=| ")\S*({_NAME})', os.fsdecode(file.read_bytes())):
                return True
    return False


def encrypted_files(git: Git) -> list[str]:
    """Those that the checkout has on disk."""
    paths = _among(git, git.fields("ls-files", "-z")) if is_used(git) else ()
    return sorted(path for path in paths if (git.folder / path).is_file())


def exposed(git: Git, base: str, changes: list[Difference]) -> Iterator[str]:
    """The files that should be encrypted and are not, and plain copies of those that are."""
    changes = [each for each in changes if each.new_mode.startswith("100")]
    covered = _among(git, (each.path for each in changes))
    hashing = ("hash-object", "--no-filters", "--stdin-paths")
    files = (path for path in encrypted_files(git) if "\n" not in path and (git.folder / path).stat().st_size)
    plain = set(git.run(*hashing, stdin=os.fsencode("".join(f"{path}\n" for path in files))).decode().split())
    lacking = partial_clone.missing(git, (blob for each in changes for blob in (each.old_id, each.new_id)))
    for each in changes:
        if each.path not in covered:
            if each.new_id in plain and each.new_id not in git.text("ls-tree", "-r", base):
                yield each.path
        elif each.new_id not in lacking and _is_plain(git, each.path, each.new_id):
            is_new = each.kind == "added" or each.old_id in lacking
            if is_new or not _is_plain(git, each.path, each.old_id):
                yield each.path


def _is_plain(git: Git, path: str, blob: str) -> bool:
    """Decrypting leaves it as it is. Without a key nothing is decrypted, so known ciphers are told apart."""
    stored = git.run("cat-file", "blob", blob)
    if not stored or stored.startswith((b"\0GITCRYPT\0", b"U2FsdGVk")):
        return False
    try:
        return diffs.content(git, path, blob).replace(b"\r", b"") == stored.replace(b"\r", b"")
    except GitError:
        return True


def _among(git: Git, paths: Iterable[str]) -> set[str]:
    return {path for path, name in git.attribute("filter", paths).items() if re.search(_NAME, name)}
