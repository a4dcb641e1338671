"""Reading all runs' events together, by their position in the log."""

from foundry.events.log import Log

_TURNING_POINTS = (
    "'run_started', 'run_queued', 'run_dequeued', 'run_resumed', 'run_finished', 'merged', 'worktree_removed'"
)


class Feed(Log):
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
