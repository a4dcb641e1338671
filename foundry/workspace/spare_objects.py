"""A second link to each object that git writes for a run, where no `git gc --prune=now` looks.

A prune finds what is reachable first and deletes the rest afterwards, so no ref can protect an object that
is written meanwhile. Git therefore writes here, as it does to the quarantine of a push, and the repository
gets a hard link. Whatever a prune takes from there is linked again.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

_WRITERS = {"commit-tree", "merge-tree", "pack-objects", "unpack-objects", "update-index", "write-tree"}


class SpareObjects(Struct, frozen=True):
    """`users` are the checkouts and git folders of the repository. A submodule has objects of its own."""

    folder: Path
    repository: Path
    users: tuple[Path, ...]

    def variables(self, command: str) -> dict[str, str]:
        """Those for a git command. One that `writes` must be followed by `restore`."""
        if self.writes(command):
            with suppress(FileExistsError, FileNotFoundError):
                self.folder.mkdir()
        if not self.folder.is_dir():
            return {}
        own, other = (
            (self.folder, self.repository) if self.writes(command) else (self.repository, self.folder)
        )
        # The variable is a list, and the quotes let a path hold its separator.
        escaped = str(other).replace("\\", "\\\\").replace('"', '\\"')
        return {"GIT_OBJECT_DIRECTORY": str(own), "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"'}

    def writes(self, command: str) -> bool:
        return command in _WRITERS

    def loose(self) -> list[str]:
        return [name.replace("/", "") for name in self._files() if not name.startswith("pack/")]

    def restore(self) -> None:
        """Gives the repository each object that it lacks."""
        for name in self._files():
            if not os.access(f"{self.repository}/{name}", os.F_OK):
                self._link(self.folder / name, self.repository / name)

    def _files(self) -> list[str]:
        """An index comes after its pack, since git takes a pack to be whole once that is there."""
        names = [
            f"{folder.name}/{name}"
            for folder in self.folder.glob("*")
            for name in os.listdir(folder)  # noqa: PTH208 (a run may have written very many)
            if not name.startswith(("tmp_", "."))
        ]
        return sorted(names, key=lambda name: name.endswith(".idx"))

    def _link(self, source: Path, target: Path) -> None:
        # A prune also removes the folders that it finds empty.
        while not target.exists():
            with suppress(FileExistsError):
                target.parent.mkdir()
                with suppress(FileNotFoundError):
                    shutil.copymode(self.repository, target.parent)
            try:
                os.link(source, target)
            except (FileExistsError, FileNotFoundError):
                source.stat()
            except OSError:  # The file system has no hard links.
                draft = target.with_name(f"tmp_obj_{os.getpid()}_{target.name}")
                shutil.copy2(source, draft)
                draft.replace(target)
