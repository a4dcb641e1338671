"""Turning paths that lead into the checkout into their counterparts in the worktree."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

_SCHEME = re.compile(r"(?:^|[\s=,'\"])([A-Za-z][\w+.-]*)$")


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
                if stays or (self.holds_home and not os.path.lexists(moved)):
                    return path
                # In a URL, the slashes at either end have a meaning.
                leading = path.removesuffix(path.lstrip("/"))
                return leading + str(moved).lstrip("/") + "/" * path.endswith("/")
        return path

    def value(self, value: str) -> str:
        """A variable's value: a path, a list of paths, or text such as options or a URL that holds one."""
        entries = value.split(os.pathsep)
        schemes = [found[1] if (found := _SCHEME.search(entry)) else "" for entry in ["", *entries[:-1]]]
        return os.pathsep.join(map(self._after_scheme, schemes, entries))

    def _after_scheme(self, scheme: str, entry: str) -> str:
        if scheme == "file" and (
            url := re.fullmatch(r"(//localhost|//|)(/[^\s?#,;]*)(.*)", entry, re.DOTALL)
        ):
            host, path, rest = url.groups()
            plain = unquote(path, errors="surrogateescape")
            if (moved := self.path(plain)) != plain:
                return host + (moved if plain == path else quote(os.fsencode(moved))) + self._entry(rest)
        # A host or a user may have the name of a checkout such as /app.
        authority = re.match(r"//[^/\s?;,]+[^\s?;,]*", entry) if scheme else None
        return authority[0] + self._entry(entry[authority.end() :]) if authority else self._entry(entry)

    def _entry(self, entry: str) -> str:
        if os.path.lexists(entry) and entry.startswith("/"):
            return self.path(entry)
        start, end = r"(?:(?<![\w.~-])|(?<=-[IL]))", r"""(?:/[^\s'",;]*|(?![^\s'",;]))"""
        inside = start + re.escape(str(self.checkout)) + end
        moved, count = re.subn(inside, lambda found: self.path(found[0]), entry)
        return moved if count else self.path(entry)
