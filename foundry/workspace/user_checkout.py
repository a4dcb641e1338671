"""Looking at the user's checkout, without writing anything there."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec import Struct

from foundry.errors import GitError
from foundry.events.spec import RunSpec
from foundry.system.masking import Masker
from foundry.system.secret_detection import is_private_file
from foundry.text import printable
from foundry.workspace import encryption, git_config, untracked
from foundry.workspace.diffs import differences
from foundry.workspace.files import Stamp, copy_in, stamp
from foundry.workspace.git import Git
from foundry.workspace.status import read_status


class Fingerprint(Struct, frozen=True):
    """The commit, and a stamp of each file that is not as in that commit.

    Ignored folders and tool caches are left out.
    """

    head: str | None
    stamps: dict[str, Stamp | None]


def fingerprint(git: Git) -> Fingerprint:
    status, checkout = read_status(git, refresh_index=False), git.folder
    ignored_files = [path for path in status.ignored if not path.endswith("/")]
    loose = [path for path in status.untracked + ignored_files if not untracked.is_cache(path)]
    paths = [entry.path for entry in status.tracked] + loose
    return Fingerprint(status.head, {path: stamp(checkout / path) for path in paths})


def changed_since(git: Git, before: Fingerprint) -> tuple[str, ...]:
    now, checkout = fingerprint(git), git.folder
    suspects = {*before.stamps, *now.stamps}
    if before.head and now.head:
        suspects.update(found.path for found in differences(git, before.head, now.head))
    untouched = {path for path, then in before.stamps.items() if stamp(checkout / path) == then}
    return tuple(printable(path) for path in sorted(suspects - untouched))


def uncommitted(git: Git) -> list[str]:
    """The changed paths of the checkout, which a run would not see."""
    status = read_status(git, refresh_index=False)
    new = [path for path in status.untracked if not ("/.foundry/" in f"/{path}" or untracked.is_cache(path))]
    # The configuration is read from the checkout, so edits to it do count.
    edited = {each.path for each in status.tracked if not fnmatchcase(f"/{each.path}", "*/.foundry/*.toml")}
    return sorted(edited.union(new))


def unignored_caches(git: Git) -> list[str]:
    """The names of the tool caches that `git add -A` would add."""
    new = read_status(git, refresh_index=False).untracked
    names = {next(filter(untracked.is_cache, path.split("/")), "") for path in new}
    return sorted(printable(name) for name in names if name)


def copy_sources(checkout: Path, patterns: tuple[str, ...]) -> list[Path]:
    """The untracked files and folders that `copy` names."""
    if not patterns:
        return []
    return [checkout / path for path in untracked.find(checkout, outside_git(checkout), patterns)]


def copy_files(checkout: Path, patterns: tuple[str, ...], target: Path) -> set[str]:
    """Copies what `copy` names, and lists it. What the target has at a path wins over the user's file."""
    copied = set()
    pending = [str(source.relative_to(checkout)) for source in copy_sources(checkout, patterns)]
    for path in pending:
        if not os.path.lexists(target / path):
            copy_in(checkout / path, target, path)
            copied.add(f"{path}/" if (checkout / path).is_dir() else path)
        elif (checkout / path).is_dir() and (target / path).is_dir():
            pending += [f"{path}/{child.name}" for child in (checkout / path).iterdir()]
    return copied


def run_masker(
    spec: RunSpec,
    environ: Mapping[str, str],
    read_settings: Callable[[], list[git_config.Entry]] | None = None,
) -> Masker:
    """What hides a run's secrets. The checkout that `spec` names must exist: see `place_today`."""
    checkout = Path(spec.place.checkout)
    entries: list[str] = []
    settings: list[git_config.Entry] = []
    encrypted: list[str] = []
    # Errors are masked too, so a repository that is broken or bare must leave a masker to do it.
    with suppress(GitError):
        settings = read_settings() if read_settings else git_config.read(Git(checkout))
        entries = outside_git(checkout)
        encrypted = encryption.encrypted_files(Git(checkout))
    sources = [checkout / path for path in untracked.find(checkout, entries, spec.plan.settings.copy)]
    # Reads are not confined, so an agent can see these though they are not copied.
    private = [checkout / path for path in entries if is_private_file(path.rpartition("/")[2])]
    private += [checkout / path for path in encrypted]
    # The worktree keeps the copies that it was made with, though the user may have changed a key since.
    copies = [spec.place.worktree / source.relative_to(checkout) for source in sources]
    known = msgspec.json.encode(spec).decode()
    files = dict.fromkeys([*sources, *private, *filter(Path.exists, copies)])
    return Masker.for_run(environ, files, known, ((each.key, each.value or "") for each in settings))


def outside_git(checkout: Path) -> list[str]:
    """Untracked and ignored files, and folders that hold nothing else."""
    return Git(checkout).fields("ls-files", "-z", "--others", "--directory")
