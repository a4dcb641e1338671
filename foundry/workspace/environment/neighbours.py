"""What lies beside the checkout and is named by a relative path, as in `file:../shared`.

A link of that name goes beside the worktrees, so that the path leads to the same place from each of them.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from foundry.config.project_files import read_text
from foundry.errors import FoundryError
from foundry.events.spec import Settings
from foundry.events.values import command_line
from foundry.text import printable
from foundry.workspace.files import delete
from foundry.workspace.git import Git

_MANIFESTS = (
    *("package.json", "pnpm-workspace.yaml", "tsconfig*.json", "deno.json", "composer.json", "pubspec.yaml"),
    *(
        "pyproject.toml",
        "setup.cfg",
        "tox.ini",
        "pytest.ini",
        "Pipfile",
        "*requirements*.txt",
        "requirements/*.txt",
    ),
    *("Cargo.toml", "go.mod", "go.work", "Gemfile", "mix.exs", "Package.swift", "pom.xml", "*.csproj"),
    *("settings.gradle*", "CMakeLists.txt", "[Mm]akefile", "justfile"),
)
_IS_COPY = ".foundry-copy"
_UPWARD = r"""(\.\./)+[^][:space:]"'`,;:()<>&|#$=]+"""


def named_outside(git: Git, checkout: Path, settings: Settings) -> set[Path]:
    """The existing paths outside `checkout` that the commands, or the manifests of `git`'s tree, lead to."""
    paths = {Path(os.path.normpath(checkout / folder / path)) for folder, path in _mentions(git, settings)}
    outside = (path for path in paths if not (path.is_relative_to(checkout) or path in checkout.parents))
    return set(filter(os.path.lexists, outside))


def link_neighbours(git: Git, checkout: Path, settings: Settings) -> list[Path]:
    """Returns the folders in them that an install must write to."""
    named = named_outside(git, checkout, settings)
    copied = _copied_by_yarn(checkout, settings) if named else set()
    for name in filter(None, {neighbour_name(checkout, path) for path in named}):
        source, entry = checkout.parent / name, git.folder.parent / name
        if source.is_dir() and (source in copied or (entry / _IS_COPY).exists()):
            _keep_copy(source, entry)
        with suppress(FileExistsError):  # Every run of the repository shares these.
            entry.symlink_to(source)
    # An agent can edit the tree's manifests, so only those of the user's checkout open anything.
    named &= named_outside(Git(checkout), checkout, settings) if any(map(_build_folders, named)) else set()
    return [folder for path in named for folder in _build_folders(path)]


def _copied_by_yarn(checkout: Path, settings: Settings) -> set[Path]:
    """yarn 1 copies a `file:` folder to its cache. Given a link, it copies that, and writes through it."""
    package = checkout / settings.package_folder
    locks = {checkout / "yarn.lock", package / "yarn.lock", *package.glob("*/yarn.lock")}
    return {
        Path(os.path.normpath(lock.parent / path))
        for lock in locks
        for path in re.findall(r'@(?:file:)?(\.\./[^"\s:#]+)"?[:,]', read_text(lock, whole=True))
    }


def _keep_copy(source: Path, copy: Path) -> None:
    """Other runs may be reading it, so only what has changed is touched."""
    if copy.is_symlink():
        copy.unlink(missing_ok=True)
    try:
        copy.mkdir(exist_ok=True)
        # A folder that a person has put there is theirs.
        if not any(copy.iterdir()) or (copy / _IS_COPY).exists():
            (copy / _IS_COPY).touch()
            _mirror(source, copy)
    except OSError as error:
        raise FoundryError(
            f"Cannot copy {source} for yarn: {error}. Check free space and permissions."
        ) from error


def _mirror(source: Path, copy: Path) -> None:
    for name in {each.name for folder in (source, copy) for each in folder.iterdir()} - {".git", _IS_COPY}:
        new, old = source / name, copy / name
        with suppress(FileExistsError, FileNotFoundError):  # Another run is doing the same.
            if _version(old) != _version(new):
                delete(old)
            if new.is_symlink():
                old.symlink_to(new.readlink())
            elif new.is_dir():
                old.mkdir(exist_ok=True)
                _mirror(new, old)
            elif new.is_file() and not old.exists():
                shutil.copy2(new, old)


def _version(path: Path) -> object:
    if path.is_symlink():
        return path.readlink()
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else path.is_dir()


def _build_folders(project: Path) -> list[Path]:
    """setuptools builds in the source folder. These are what it made there when the user installed it."""
    metadata = (*project.glob("*.egg-info"), *project.glob("*/*.egg-info"))
    folders = {*metadata, *(each.parent for each in project.glob("build/bdist.*"))}
    return [folder for folder in folders if not folder.is_symlink()]


def unlink_neighbours(worktrees: Path) -> None:
    """Removes a repository's folder of worktrees, if nothing but those links and copies is left in it."""
    with suppress(OSError):
        entries = list(worktrees.iterdir())
        # An agent can put a file of that name into a worktree.
        copies = [each for each in entries if (each / _IS_COPY).exists() and not each.name.startswith("run_")]
        if all(entry.is_symlink() or entry in copies for entry in entries):
            for entry in entries:
                delete(entry)
            worktrees.rmdir()


def neighbour_name(checkout: Path, path: Path) -> str | None:
    """The entry beside the checkout that holds `path`, if one does."""
    return path.relative_to(checkout.parent).parts[0] if checkout.parent in path.parents else None


def out_of_reach(checkout: Path, worktree: Path, paths: Iterable[Path]) -> str:
    """Advice for those of the paths that no link beside the worktree can lead to."""
    far = sorted(os.path.relpath(path, checkout) for path in paths if not neighbour_name(checkout, path))
    for path in far:
        if os.path.realpath(worktree / path) != os.path.realpath(checkout / path):
            return (
                f"The project refers to {printable(path)}, which a run's worktree cannot reach. "
                'Set `worktrees = "../.."` in .foundry/config.toml, so that it leads to the same place.'
            )
    return ""


def _mentions(git: Git, settings: Settings) -> Iterator[tuple[str, str]]:
    """Each upward path, with the folder that it starts from."""
    grep = ("grep", "--no-recurse-submodules", "--no-line-number", "--no-column", "-I", "-o", "-z", "-E")
    files = (f":(glob)**/{name}" for name in _MANIFESTS)
    found = git.lookup("--no-literal-pathspecs", *grep, _UPWARD, "--", *files) or ""
    for file, path in re.findall(r"(?s)(.+?)\0([^\n]*)\n?", found):
        yield os.path.dirname(file), path  # noqa: PTH120
    package = settings.package_folder
    for command in filter(None, (settings.setup, *settings.commands.values())):
        for path in re.findall(r"""(?<![\w./])(?:\.\./)+[^\s"'`,;:()<>&|]+""", command_line(command)):
            yield from (("", path), (package, path))
    yield from (("", f"../{name}") for name in settings.beside)
