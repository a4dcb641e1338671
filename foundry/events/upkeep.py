"""Checking and shrinking the log, which no run ever needs to do."""

from foundry.errors import LogError
from foundry.events.log import BUSY_TIMEOUT_S, Log


class LogUpkeep(Log):
    def verify(self) -> None:
        """Reads every page. Whether each event can be decoded is another matter."""
        [(verdict,)] = self._query("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise LogError(f"The log {self.path} is corrupt, and was left as it is. ({verdict})")

    def inbox_sizes(self) -> dict[str, int]:
        return dict(self._query("SELECT run, count(*) FROM inbox GROUP BY run"))

    def clear_inbox(self, run: str) -> None:
        self._write("DELETE FROM inbox WHERE run = ?", (run,))

    def drop_run(self, run: str) -> None:
        """The caller holds the run's lock."""
        self._write("DELETE FROM events WHERE run = ?", (run,))

    def compact(self) -> int:
        """Gives unused pages back to the disk, and returns their bytes. Writers wait meanwhile."""
        before = self._size()
        if self._query("PRAGMA freelist_count") != [(0,)]:
            self._query("VACUUM")
        # This would otherwise wait for every reader, with the writers locked out.
        self._db.set_busy_timeout(0)
        self._query("PRAGMA wal_checkpoint(TRUNCATE)")
        self._db.set_busy_timeout(BUSY_TIMEOUT_S * 1000)
        return max(before - self._size(), 0)

    def _size(self) -> int:
        [(size,)] = self._query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return int(size)
