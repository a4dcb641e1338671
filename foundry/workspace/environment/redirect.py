"""Turning paths that lead into the checkout into their counterparts in the worktree."""

import os
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Redirect:
    """A path moves even if the worktree lacks it: better a missing file than a write to the user's own.

    The exception is a checkout that `holds_home`, where most paths are no part of the project.
    Paths under `spared` never move.
    """

    checkout: Path
    worktree: Path
    holds_home: bool
    spared: tuple[Path, ...]

    def path(self, path: str) -> str:
        if not path.startswith("/"):
            return path
        # As written first, since a symlink inside the checkout may lead out of it.
        for spelling in (Path(os.path.normpath(path)), Path(os.path.realpath(path))):
            if spelling.is_relative_to(self.checkout):
                moved = self.worktree / spelling.relative_to(self.checkout)
                stays = any(map(spelling.is_relative_to, self.spared))
                return path if stays or (self.holds_home and not os.path.lexists(moved)) else str(moved)
        return path

    def value(self, value: str) -> str:
        """A variable's value: a path, a list of paths, or text such as options or a URL that holds one."""
        return os.pathsep.join(map(self._entry, value.split(os.pathsep)))

    def _entry(self, entry: str) -> str:
        if os.path.lexists(entry) and entry.startswith("/"):
            return self.path(entry)
        start, end = r"(?:(?<![\w.~-])|(?<=-[IL]))", r"""(?:/[^\s'",;]*|(?![^\s'",;]))"""
        inside = start + re.escape(str(self.checkout)) + end
        moved, count = re.subn(inside, lambda found: self.path(found[0]), entry)
        return moved if count else self.path(entry)
