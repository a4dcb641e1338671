"""What one language contributes to a project's commands."""

import os
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Part:
    """`reaches` says whether `test` runs the tests of a project of the same language in a folder below.

    `setup` is run in `home`, the project's workspace, if it has one.
    """

    setup: str | None = None
    test: str | None = None
    reaches: Callable[[Path], bool] = lambda _: False
    home: Path | None = None


def inside(start: Path, folder: Path, command: str | None) -> str | None:
    """`command` as it is run from `start`."""
    return in_folder(os.path.relpath(folder, start), command) if command and folder != start else command


def in_folder(folder: str, command: str) -> str:
    """A subshell. The command may end in a comment or a here-document, which only a line break ends."""
    end = "\n" * bool(re.search(r"[#\n]", command))
    # Without the dot, cd would search CDPATH.
    path = folder if folder.partition("/")[0] == ".." else f"./{folder}"
    return f"({f'cd {shlex.quote(path)} && ' * bool(folder)}{command}{end})"


def all_of(commands: Iterable[str | None]) -> str | None:
    return " && ".join(dict.fromkeys(filter(None, commands))) or None


def names(script: str, folder: Path) -> bool:
    """Whether a script mentions the relative `folder` itself, and not a longer name or a path within it."""
    return bool(re.search(rf"(?<![\w.-])(?<!\w/){re.escape(str(folder))}(?!/?[\w-]|\.\w)", script))


def above(root: Path, folder: Path) -> list[Path]:
    """The folders from the parent of `folder` up to `root`."""
    return [root / parent for parent in folder.relative_to(root).parents]
