"""Where Foundry keeps things: `foundry/` in the repository's common git folder."""

import os
from pathlib import Path

from msgspec import Struct

from foundry.errors import FoundryError, LogError
from foundry.events.log import RUNS_FOLDER, Log
from foundry.text import printable


class Store(Struct, frozen=True):
    root: Path

    @property
    def database(self) -> Path:
        return self.root / "log.sqlite"

    @property
    def database_or_empty(self) -> Path:
        """For those who must leave nothing behind: a repository without a log gets an empty one in memory."""
        return self.database if self.database.exists() else Path(":memory:")

    @property
    def digest(self) -> str:
        """Tells this repository's worktree folder from that of another with the same name."""
        import hashlib  # Loading OpenSSL would slow down the commands that only read.

        return hashlib.sha256(os.fsencode(self.root)).hexdigest()[:8]

    def lock_file(self, name: str) -> Path:
        """`name` is a run's id, or that of something which runs share."""
        return self.root / "locks" / name

    def run_folder(self, run: str) -> Path:
        """A run's private files: command output, its snapshot index, backups of ignored files."""
        return self.root / RUNS_FOLDER / run

    def has_left(self, run: str) -> bool:
        """For the holder of a run's lock: whether the repository is no longer at this path."""
        return not self.lock_file(run).exists()

    def require_in_place(self, run: str) -> None:
        """For the same, before a write that would make the old folders again."""
        if self.has_left(run):
            raise FoundryError(
                f"The repository {printable(str(self.root.parent))} was moved or deleted during the run. "
                f"If it was moved, nothing is lost: run `foundry resume {run}` in its new place."
            )

    def open_log(self) -> Log:
        """Creates the store if need be, so a command that only reads checks for `database` first."""
        try:
            self.root.mkdir(mode=0o700, exist_ok=True)
            (self.root / "locks").mkdir(exist_ok=True)
        except OSError as error:
            raise LogError(
                f"Cannot create {self.root}: {error.strerror}. Check the disk and its permissions."
            ) from error
        return Log(self.database)
