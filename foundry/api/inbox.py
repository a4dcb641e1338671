"""The runs by what they need, kept up to date at a cost that does not grow with the log."""

import threading
from collections import defaultdict
from itertools import islice
from typing import Self, get_args

from foundry.api.history import History
from foundry.events.whole_log import WholeLog
from foundry.projections.documents import RunSummary
from foundry.projections.needs import Group, Listing, Need, need_of
from foundry.system.locks import is_held

LIMIT = 25
_SETTLED_SHOWN = 5
_SHELF_AFTER = {"run_queued": "queued", "merged": "settled", "worktree_removed": "settled"}


class Inbox:
    """Each run lies on a shelf: `started`, `queued`, `settled`, or its outcome's. Any thread may ask."""

    def __init__(self, history: History) -> None:
        self._history, self._store = history, history.repository.store
        self._lock = threading.Lock()
        self._log: WholeLog | None = None
        self._position = 0
        # Ordered sets, the latest last.
        self._shelves: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._shelf_of: dict[str, str] = {}
        # Those that have landed or been removed, though their finish may come after that.
        self._settled: set[str] = set()
        self._summaries: dict[str, tuple[int, RunSummary]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._log:
            self._log.close()

    def mark(self, run: str | None = None) -> str:
        """Changes whenever the run, or any run, may look different. A crash leaves only a free lock."""
        with self._lock:
            if (log := self._catch_up()) is None:
                return "0"
            # What holds a queued run is in others' events.
            if run and self._shelf_of.get(run, "queued") != "queued":
                return f"{log.last_seq(run)}-{self.is_driven(run):d}"
            return f"{self._position}-{sum(map(self.is_driven, self._shelves['started']))}"

    def is_driven(self, run_id: str) -> bool:
        """Whether a process has the run, as one also does while it merges."""
        return is_held(self._store.lock_file(run_id))

    def listing(self, limit: int = LIMIT) -> Listing:
        """Every run that is under way, and `limit` from each other shelf."""
        with self._lock:
            log, chosen, left_out = self._catch_up(), list[str](), 0
            for name, shelf in self._shelves.items():
                most = len(shelf) if name == "started" else _SETTLED_SHOWN if name == "settled" else limit
                chosen += islice(shelf if name == "queued" else reversed(shelf), most)
                left_out += max(len(shelf) - most, 0) * (name != "settled")
            runs = self._summarise(log, chosen) if log else []
        needs = defaultdict[Need, list[RunSummary]](list)
        for run in self._history.with_holds(runs):
            needs[need_of(run)].append(run)
        for need in needs.keys() - {"queued", "nothing"}:
            needs[need].sort(key=lambda run: (-run.started_at, run.id))
        return Listing(
            tuple(Group(need, tuple(needs[need])) for need in get_args(Need) if needs[need]), left_out
        )

    def _summarise(self, log: WholeLog, runs: list[str]) -> list[RunSummary]:
        known, self._summaries = self._summaries, {}
        for run in runs:
            seq, summary = known.get(run, (None, None))
            if not (now := log.last_seq(run)):  # `clean` has dropped it.
                del self._shelves[self._shelf_of.pop(run)][run]
                continue
            if summary is None or seq != now or self._shelf_of[run] == "started":
                summary = self._history.listed(log, run)
            self._summaries[run] = now, summary
        return [summary for _, summary in self._summaries.values()]

    def _catch_up(self) -> WholeLog | None:
        if self._log is None and self._store.database.exists():
            self._log = WholeLog(self._store.database)
        if self._log and (position := self._log.position()) > self._position:
            for run, kind, status in self._log.turning_points(self._position, position):
                self._shelve(run, kind, status)
            self._position = position
        return self._log

    def _shelve(self, run: str, kind: str, status: str | None) -> None:
        shelf = _SHELF_AFTER.get(kind, "started")
        if kind == "run_finished":
            shelf = "settled" if run in self._settled else str(status)
        elif shelf != "settled":
            self._settled.discard(run)
        elif self._shelf_of.get(run) == "started":
            self._settled.add(run)
            return
        if (old := self._shelf_of.get(run)) != shelf:
            if old:
                del self._shelves[old][run]
            self._shelves[shelf][run], self._shelf_of[run] = None, shelf
