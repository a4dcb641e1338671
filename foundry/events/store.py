"""Where Foundry keeps things: `foundry/` in the repository's common git folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from foundry.errors import LogError
from foundry.events.log import RUNS_FOLDER, Log


@dataclass(frozen=True)
class Store:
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
