"""What one language contributes to a project's commands."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Part:
    """`reaches` says whether `test` runs the tests of a project of the same language in a folder below."""

    setup: str | None = None
    test: str | None = None
    reaches: Callable[[Path], bool] = lambda _: False


def inside(root: Path, folder: Path, command: str | None) -> str | None:
    """`command` as it is run from `root`."""
    if folder == root or not command:
        return command
    return f"(cd {shlex.quote(f'./{folder.relative_to(root)}')} && {command})"


def all_of(commands: Iterable[str | None]) -> str | None:
    return " && ".join(dict.fromkeys(filter(None, commands))) or None


def names(script: str, folder: Path) -> bool:
    """Whether a script mentions the relative `folder` itself, and not a longer name or a path within it."""
    return bool(re.search(rf"(?<![\w.-])(?<!\w/){re.escape(str(folder))}(?!/?[\w-]|\.\w)", script))


def above(root: Path, folder: Path) -> list[Path]:
    """The folders from the parent of `folder` up to `root`."""
    return [root / parent for parent in folder.relative_to(root).parents]
