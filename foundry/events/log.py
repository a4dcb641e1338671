"""The append-only SQLite log, one for all runs of a repository.

A `Log` is one connection. Its methods may be called from any thread.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import apsw
import msgspec

from foundry.errors import LogError
from foundry.events.integrity import Integrity, damage_at
from foundry.events.record import AnyEvent, Record, tag_of
from foundry.events.run import Merged, QuestionAnswered, RunEnding, RunFinished
from foundry.events.upcast import Upcaster

FORMAT_VERSION = 1
BUSY_TIMEOUT_S = 30

_LIFECYCLE = "type IN ('run_started', 'run_resumed', 'run_finished')"
_NAMED = "typeof(run) = 'text'"
_SCHEMA = f"""
CREATE TABLE events (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    type TEXT NOT NULL,
    payload TEXT NOT NULL,
    UNIQUE (run, seq)
);
CREATE INDEX first_events ON events (position, run) WHERE seq = 1;
CREATE INDEX finishes ON events (position, run) WHERE type = 'run_finished';
CREATE INDEX lifecycle_events ON events (run, seq, type) WHERE {_LIFECYCLE};
CREATE TRIGGER events_never_change BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
CREATE TABLE inbox (id INTEGER PRIMARY KEY, run TEXT NOT NULL, payload TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""

# What another process may ask a run's owner to record: a kill, or an answer.
InboxMessage = RunEnding | QuestionAnswered

UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
decode_event = msgspec.json.Decoder(AnyEvent).decode
_decode_message = msgspec.json.Decoder(InboxMessage).decode


class Log:
    def __init__(self, path: Path) -> None:
        """Opens the log at `path`, and creates it if the folder has none."""
        self.path = path
        self._lock = threading.RLock()
        with self._guarded():
            self._db = apsw.Connection(str(path))
            self._db.set_busy_timeout(BUSY_TIMEOUT_S * 1000)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._guarded():
            self._db.close()

    def append(self, records: Sequence[Record]) -> None:
        """Stores all of `records` or none. A finish or a merge is on disk when this returns."""
        rows = [
            (r.run, r.seq, r.at, r.actor, tag_of(r.event), msgspec.json.encode(r.event).decode())
            for r in records
        ]
        must_last = any(isinstance(record.event, RunFinished | Merged) for record in records)
        with self._guarded(), self._synchronous(must_last), self._transaction():
            self._db.executemany(
                "INSERT INTO events (run, seq, at, actor, type, payload) VALUES (?, ?, ?, ?, ?, ?)", rows
            )

    def flush(self) -> None:
        """Puts everything appended so far on disk, ahead of an act that a power cut would not undo."""
        # FULL syncs the write-ahead log on commit, so this needs a commit that writes a page.
        with self._guarded(), self._synchronous(full=True):
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def read(self, run: str, after: int = 0) -> list[Record]:
        """A run's records with a `seq` above `after`. Raises `Damage` unless the run is fit to be folded."""
        records = self.stored(run)
        Integrity().check(records)
        return records[after:]

    def stored(self, run: str, after: int = 0, upcaster: Upcaster | None = None) -> list[Record]:
        """The same, unchecked. Raises `Damage` only at a record that cannot be decoded.

        Whoever reads a run in batches passes the same `upcaster` each time.
        """
        records: list[Record] = []
        upcast = (upcaster or Upcaster()).upcast
        # SQLite keeps a value of any type in any column, and text that is not UTF-8.
        for seq, at, actor, payload in self._query(
            "SELECT iif(typeof(seq) = 'integer', seq, NULL), iif(typeof(at) = 'integer', at, NULL), "
            "CAST(actor AS BLOB), CAST(payload AS BLOB) FROM events WHERE run = ? AND seq > ? ORDER BY seq",
            run,
            after,
        ):
            if seq is None or at is None:
                seq = seq or (records[-1].seq if records else after) + 1
                raise damage_at(run, seq, "its `seq` or `at` is not a whole number", upcast(records))
            try:
                records.append(Record(run, seq, at, actor.decode(), decode_event(payload)))
            except UNDECODABLE as error:
                fault = f"it cannot be read ({error}), unless by a newer Foundry"
                raise damage_at(run, seq, fault, upcast(records)) from error
        return upcast(records)

    def runs(self, limit: int | None = None) -> list[str]:
        """Run ids, newest first. One that has lost its first event is found by its finish."""
        starts = self._query(
            f"SELECT position, run FROM events INDEXED BY first_events WHERE seq = 1 AND {_NAMED} "
            "ORDER BY position DESC LIMIT ?",
            -1 if limit is None else limit,
        )
        headless = self._query(
            "SELECT position, run FROM events AS finish INDEXED BY finishes "
            f"WHERE type = 'run_finished' AND position > ? AND {_NAMED} "
            "AND NOT EXISTS (SELECT 1 FROM events WHERE run = finish.run AND seq = 1)",
            starts[-1][0] if len(starts) == limit and starts else 0,
        )
        return list(dict.fromkeys(run for _, run in sorted(starts + headless, reverse=True)))[:limit]

    def runs_named(self, prefix: str) -> list[str]:
        query = "SELECT DISTINCT run FROM events WHERE run >= ?1 AND run < ?1 || char(1114111)"
        return [run for (run,) in self._query(query, prefix)]

    def unfinished(self) -> list[str]:
        """Runs with no finish since their start or last resume: the live ones, and the crashed."""
        # Beside max(), SQLite takes a bare column from the row that holds the maximum.
        latest = f"SELECT run, type, max(seq) FROM events WHERE {_LIFECYCLE} AND {_NAMED} GROUP BY run"
        return [run for (run,) in self._query(f"SELECT run FROM ({latest}) WHERE type != 'run_finished'")]

    def post(self, run: str, message: InboxMessage) -> None:
        """Leaves `message` for the run's owner, who alone appends to a live run."""
        self._query(
            "INSERT INTO inbox (run, payload) VALUES (?, ?)", run, msgspec.json.encode(message).decode()
        )

    def inbox(self, run: str) -> dict[int, InboxMessage]:
        messages = {}
        query = "SELECT id, CAST(payload AS BLOB) FROM inbox WHERE run = ? ORDER BY id"
        for message_id, payload in self._query(query, run):
            # A damaged message asks for nothing, and would otherwise stop every sweep. `clean` removes it.
            with suppress(*UNDECODABLE):
                messages[message_id] = _decode_message(payload)
        return messages

    def drop_message(self, message_id: int) -> None:
        self._query("DELETE FROM inbox WHERE id = ?", message_id)

    def _prepare(self) -> None:
        version = self._db.pragma("user_version")
        if version > FORMAT_VERSION:
            raise LogError(
                f"{self.path} has log format {version}, and this Foundry reads up to {FORMAT_VERSION}. "
                "Upgrade Foundry. The log was left as it is."
            )
        self._db.pragma("synchronous", "NORMAL")
        # On macOS a plain fsync stops at the drive's cache. This covers checkpoints too.
        self._db.pragma("fullfsync", True)
        if version == 0:
            self._enter_wal_mode()
            with self._transaction():
                if self._db.pragma("user_version") == 0:
                    self._db.execute(_SCHEMA)

    def _enter_wal_mode(self) -> None:
        # This pragma ignores the busy timeout, so it fails when several runs create the log at once.
        deadline = time.monotonic() + BUSY_TIMEOUT_S
        while True:
            try:
                self._db.pragma("journal_mode", "WAL")
                return
            except apsw.BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _query(self, sql: str, *values: str | int) -> list[Any]:
        with self._guarded():
            return self._db.execute(sql, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._db.execute("COMMIT")
        finally:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")

    @contextmanager
    def _synchronous(self, full: bool) -> Iterator[None]:
        if full:
            self._db.pragma("synchronous", "FULL")
        try:
            yield
        finally:
            if full:
                self._db.pragma("synchronous", "NORMAL")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except apsw.Error as error:
            raise LogError(f"The log {self.path} {_explain(error)} ({error})") from error


def _explain(error: apsw.Error) -> str:
    match error:
        case apsw.BusyError() | apsw.LockedError():
            return "is locked by another program. Close that program, then try again."
        case apsw.FullError():
            return "cannot grow, because the disk is full. Free some space, then try again."
        case apsw.CorruptError() | apsw.NotADBError():
            return "is corrupt, and was left as it is. Move it aside to start a new one."
        case apsw.ConstraintError():
            return "already holds that event: two processes are driving one run. Stop one of them."
        case _:
            return "cannot be used. Check its permissions, and the free space on its disk."
