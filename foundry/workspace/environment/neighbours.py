"""What lies beside the checkout and is named by a relative path, as in `file:../shared`.

A link of that name goes beside the worktrees, so that the path leads to the same place from each of them.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from foundry.events.spec import Settings
from foundry.events.values import command_line
from foundry.text import printable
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
_UPWARD = r"""(\.\./)+[^][:space:]"'`,;:()<>&|#$=]+"""


def named_outside(git: Git, checkout: Path, settings: Settings) -> set[Path]:
    """The existing paths outside `checkout` that the commands, or the manifests of `git`'s tree, lead to."""
    paths = {Path(os.path.normpath(checkout / folder / path)) for folder, path in _mentions(git, settings)}
    outside = (path for path in paths if not (path.is_relative_to(checkout) or path in checkout.parents))
    return set(filter(os.path.lexists, outside))


def link_neighbours(git: Git, checkout: Path, settings: Settings) -> None:
    for path in named_outside(git, checkout, settings):
        if name := neighbour_name(checkout, path):
            with suppress(FileExistsError):  # Every run of the repository shares these.
                (git.folder.parent / name).symlink_to(checkout.parent / name)


def unlink_neighbours(worktrees: Path) -> None:
    """Removes a repository's folder of worktrees, if nothing but those links is left in it."""
    with suppress(OSError):
        if all(entry.is_symlink() for entry in worktrees.iterdir()):
            for link in worktrees.iterdir():
                link.unlink()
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
    package = settings.package.folder if settings.package else ""
    for command in filter(None, (settings.setup, *settings.commands.values())):
        for path in re.findall(r"""(?<![\w./])(?:\.\./)+[^\s"'`,;:()<>&|]+""", command_line(command)):
            yield from (("", path), (package, path))
    yield from (("", f"../{name}") for name in settings.beside)
