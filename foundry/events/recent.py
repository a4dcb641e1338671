"""Finding the runs that were active lately, without reading the others."""

from foundry.events.log import Log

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


class RecentLog(Log):
    def active_since(self, at: int) -> list[str]:
        """The runs whose last event is no older than the Unix millisecond `at`."""
        return [run for (run,) in self._query(_ACTIVE_SINCE, at)]
