"""Keeping the programs on the user's PATH the ones that a run gets."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from foundry.workspace.environment.redirect import Redirect
from foundry.workspace.environment.virtualenv import write_launcher
from foundry.workspace.git import Git
from foundry.workspace.untracked import is_remade

# They make virtualenvs, and so have no need to be in one.
_MANAGERS = ("uv", "uvx", "poetry", "pdm", "pipenv", "hatch")
BUILD_FOLDERS = ("build", "dist", "out", "_build")


def search_path(users: list[str], redirect: Redirect, private: Path) -> list[str]:
    """A folder of the checkout becomes the worktree's, followed by the user's own tools from it."""
    folders = []
    for number, folder in enumerate(users):
        folders.append(moved := redirect.path(folder))
        if not redirect.holds_home:
            folders += _launchers(private / str(number), _own_tools(redirect.checkout, folder))
        elif moved != folder:
            # A tracked folder such as ~/.local/bin also holds programs that git knows nothing of.
            folders.append(folder)
    return folders


def managers_first(users: list[str], redirect: Redirect, private: Path) -> list[str]:
    """The user's project managers, which a virtualenv's older copy must not hide."""
    found = (shutil.which(name, path=os.pathsep.join(users)) for name in _MANAGERS)
    own = (Path(path).absolute() for path in found if path)
    return _launchers(private / "managers", {p.name: shutil.which(redirect.path(str(p))) or p for p in own})


def _own_tools(checkout: Path, folder: str) -> dict[str, Path]:
    """The programs there that git does not have, unless setup or a build fills that folder.

    The user's dependencies and builds would stand in for those that the work has lost or broken.
    """
    spellings = (Path(os.path.normpath(folder)), Path(os.path.realpath(folder)))
    inside = next((each.relative_to(checkout) for each in spellings if checkout in each.parents), None)
    if inside is None or not (checkout / inside).is_dir():
        return {}
    for each in (inside, *inside.parents[:-1]):
        is_python = any((checkout / each / name).exists() for name in ("pyvenv.cfg", "conda-meta"))
        if is_python or each.name in BUILD_FOLDERS or is_remade(checkout, str(each), ()):
            return {}
    tracked = {checkout / path for path in Git(checkout).fields("ls-files", "-z", "--", str(inside))}
    return {each.name: each for each in set((checkout / inside).iterdir()) - tracked if shutil.which(each)}


def _launchers(folder: Path, programs: Mapping[str, str | Path]) -> list[str]:
    """Not links, since a script may look for its files beside the path that it was started by."""
    for name, program in programs.items():
        folder.mkdir(parents=True, exist_ok=True)
        write_launcher(folder / name, (program,))
    return [str(folder)] if programs else []
