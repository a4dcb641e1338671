"""Surveying, checking and shrinking the log as a whole, which no run ever needs to do."""

from contextlib import suppress

from foundry.errors import LogError
from foundry.events.log import BUSY_TIMEOUT_S, UNDECODABLE, Log, decode_event
from foundry.events.run import RunImported, RunStarted
from foundry.events.spec import Place, RunSpec

_TURNING_POINTS = (
    "'run_started', 'run_queued', 'run_dequeued', 'run_resumed', 'run_finished', 'merged', 'worktree_removed'"
)
# No index holds the time, so this hops from run to run in that of (run, seq), and reads each one's last row.
_ACTIVE_SINCE = """
WITH RECURSIVE runs(id) AS (
    SELECT min(run) FROM events
    UNION ALL
    SELECT (SELECT min(run) FROM events WHERE run > id) FROM runs WHERE id IS NOT NULL
)
SELECT id FROM runs
WHERE typeof(id) = 'text' AND (SELECT at FROM events WHERE run = id ORDER BY seq DESC LIMIT 1) >= ?
"""


class WholeLog(Log):
    def position(self) -> int:
        return self._query("SELECT max(position) FROM events")[0][0] or 0

    def turning_points(self, after: int, until: int) -> list[tuple[str, str, str | None]]:
        """The run, the type, and for a finish its status. A damaged run stops nothing."""
        status = "CASE WHEN type = 'run_finished' AND json_valid(payload) THEN payload ->> 'status' END"
        return self._query(
            f"SELECT run, type, {status} FROM events WHERE position > ? AND position <= ? "
            f"AND type IN ({_TURNING_POINTS}) AND typeof(run) = 'text' ORDER BY position",
            after,
            until,
        )

    def active_since(self, at: int) -> list[str]:
        """The runs whose last event is no older than the Unix millisecond `at`."""
        return [run for (run,) in self._query(_ACTIVE_SINCE, at)]

    def places(self) -> dict[str, Place]:
        """Each run's, as it started or was last imported. One whose event is damaged is left out."""
        places = {}
        for run, payload in self._query(
            "SELECT run, CAST(payload AS BLOB) FROM events WHERE seq = 1 OR type = 'run_imported' "
            "ORDER BY position"
        ):
            with suppress(*UNDECODABLE):
                match decode_event(payload):
                    case RunStarted(spec=RunSpec(place=place)) | RunImported(place=place):
                        places[run] = place
        return places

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
