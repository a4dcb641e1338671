"""Which paths of a worktree an agent may change."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Compared without case, since macOS opens `.GIT` as `.git`.
_ALWAYS_PROTECTED = frozenset({".foundry", ".git"})


@dataclass(frozen=True)
class Boundary:
    """Gitignore patterns over worktree-relative paths. `writes` of None is anywhere not protected."""

    writes: tuple[str, ...] | None
    protected: tuple[str, ...] = ()

    def allows(self, path: str) -> bool:
        if not path or path.startswith("/") or ".." in path.split("/") or self.protects(path):
            return False
        return self.writes is None or matches(self.writes, path)

    def protects(self, path: str) -> bool:
        return not _ALWAYS_PROTECTED.isdisjoint(path.lower().split("/")) or matches(self.protected, path)


def matches(patterns: tuple[str, ...], path: str) -> bool:
    """Whether gitignore patterns cover a path. A folder's path ends in a slash."""
    # pathspec's expressions stop at a line break, which to git is a character like any other.
    return bool(patterns) and _compile(patterns).match_file(path.replace("\n", "\0"))


@lru_cache(maxsize=256)
def _compile(patterns: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # Slow to import, and many runs have no pattern.

    return GitIgnoreSpec.from_lines(patterns)
