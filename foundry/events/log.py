"""The append-only SQLite log, one for all runs of a repository.

A `Log` is one connection. Its methods may be called from any thread.
"""

import fcntl
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import apsw
import msgspec

from foundry.errors import LogError
from foundry.events.integrity import Integrity, damage_at
from foundry.events.queue import RunQueued, RunWoken
from foundry.events.record import AnyEvent, Record, tag_of
from foundry.events.run import OWNER_GONE, Merged, QuestionAnswered, RunEnding, RunFinished, RunImported
from foundry.events.upcast import Upcaster
from foundry.events.values import Event

E = TypeVar("E", bound=Event)

FORMAT_VERSION = 1
BUSY_TIMEOUT_S = 30
# Beside the log, with a folder for each run.
RUNS_FOLDER = "runs"
DISK_FULL = "the disk was full, so the log could take no more of this run's events"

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
# Beside max(), SQLite takes a bare column from the row that holds the maximum.
_LAST_OF_UNFINISHED = f"""
FROM (SELECT run AS name, type AS turn, max(seq) FROM events WHERE {_LIFECYCLE} AND {_NAMED} GROUP BY run)
JOIN events ON run = name AND seq = (SELECT max(seq) FROM events WHERE run = name)
WHERE turn != 'run_finished'
"""
_ROW = "INTO events (run, seq, at, actor, type, payload) VALUES (?, ?, ?, ?, ?, ?)"
_MUST_LAST = (RunFinished, Merged, RunImported)
_SHARED_MEMORY_BYTES = 32768

# What another process may ask a run's owner to record: a kill, an answer, or the end of a pause.
InboxMessage = RunEnding | QuestionAnswered | RunWoken

UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
decode_event = msgspec.json.Decoder(AnyEvent).decode
_decode_message = msgspec.json.Decoder(InboxMessage).decode


class Queued(NamedTuple):
    """A run whose last event is `terms`, which has that `seq` in the run and that `position` in the log."""

    run: str
    seq: int
    position: int
    terms: RunQueued


class Log:
    def __init__(self, path: Path) -> None:
        """Opens the log at `path`, and creates it if the folder has none."""
        self.path = path
        self._lock = threading.RLock()
        self._appended_to: set[str] = set()
        with self._guarded():
            if str(path) == ":memory:":
                self._create()
            elif not self._open():
                # Under this lock, a log without tables is not one that another launch is still creating.
                with _locked(path.parent):
                    if not self._open():
                        self._require_nothing_lost()
                        self._create()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._guarded():
            self._db.close()

    def append(self, records: Sequence[Record], *, replacing: bool = False) -> None:
        """Stores all of `records` or none. A finish or a merge is on disk when this returns.

        An event that could not be read back is its maker's bug, so it raises msgspec's error, no `LogError`.
        `replacing` is for an import, which takes the place of the mark that an earlier one has left.
        """
        rows, must_last = [], False
        for record in records:
            event = record.event
            payload = msgspec.json.encode(event)
            decode_event(payload)  # msgspec encodes what it cannot decode, such as NaN, or None for an int.
            rows.append((record.run, record.seq, record.at, record.actor, tag_of(event), payload.decode()))
            must_last = must_last or isinstance(event, _MUST_LAST)
        if not rows:
            return
        run = records[0].run
        try:
            self._write(f"{'REPLACE' if replacing else 'INSERT'} {_ROW}", *rows, sync=must_last)
        except _DiskFull:
            # A sweep that cannot even begin says nothing of why the run's owner stopped.
            if run in self._appended_to:
                with suppress(OSError, LogError):
                    note = self._full_disk_note(run)
                    note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    note.touch()
            raise
        self._appended_to.add(run)

    def flush(self) -> None:
        """Puts everything appended so far on disk, ahead of an act that a power cut would not undo."""
        # Only a commit that has written a page syncs the write-ahead log.
        self._write("INSERT INTO inbox VALUES (0, '', ''); DELETE FROM inbox WHERE id = 0", (), sync=True)

    def why_abandoned(self, run: str) -> str:
        """The outcome's detail for an unfinished run that has no owner."""
        return DISK_FULL if os.path.lexists(self._full_disk_note(run)) else OWNER_GONE

    def read(self, run: str, after: int = 0) -> list[Record]:
        """A run's records with a `seq` above `after`. Raises `Damage` unless the run is fit to be folded."""
        records = self.stored(run)
        Integrity().check(records)
        return records[after:]

    def stored(self, run: str, after: int = 0, upcaster: Upcaster | None = None) -> list[Record]:
        """The same, unchecked. Raises `Damage` only at a record that cannot be decoded.

        Whoever reads a run in batches passes the same `upcaster` each time.
        """
        # SQLite keeps a value of any type in any column, and text that is not UTF-8.
        columns = "seq, at, CAST(actor AS BLOB), CAST(payload AS BLOB)"
        rows = self._query(f"SELECT {columns} FROM events WHERE run = ? AND seq > ? ORDER BY seq", run, after)
        records: list[Record] = []
        upcast = (upcaster or Upcaster()).upcast
        try:
            for seq, at, actor, payload in rows:
                if type(seq) is not int or type(at) is not int:
                    raise msgspec.DecodeError("its `seq` or `at` is not a whole number")
                records.append(Record(run, seq, at, actor.decode(), decode_event(payload)))
        except UNDECODABLE as error:
            seq = seq if type(seq) is int else after + len(records) + 1
            fault = f"it cannot be read ({error}), unless by a newer Foundry"
            raise damage_at(run, seq, fault, upcast(records)) from error
        return upcast(records)

    def events_of(self, run: str, kind: type[E]) -> list[E]:
        """A run's events of one kind, without decoding the others. Those of 0.1.0 lack their address."""
        query = "SELECT CAST(payload AS BLOB) FROM events WHERE run = ? AND type = ? ORDER BY seq"
        rows = self._query(query, run, str(kind.__struct_config__.tag))
        return [msgspec.json.decode(payload, type=kind) for (payload,) in rows]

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
        """Runs with no finish since their start or last resume, and not queued: the live, and the crashed."""
        return [run for (run,) in self._query(f"SELECT run {_LAST_OF_UNFINISHED} AND type != 'run_queued'")]

    def queued(self) -> list[Queued]:
        """Oldest run first."""
        rows = self._query(
            f"SELECT run, seq, position, CAST(payload AS BLOB) {_LAST_OF_UNFINISHED} AND type = 'run_queued' "
            "ORDER BY (SELECT position FROM events WHERE run = name AND seq = 1)"
        )
        return [
            Queued(run, seq, at, terms) for run, seq, at, raw in rows if (terms := _decoded(raw, RunQueued))
        ]

    def started_of(self, batch: str) -> list[str]:
        """The runs of a batch that have had a turn. A batch has its first run's id."""
        rows = self._query(
            "SELECT run FROM events AS queued WHERE type = 'run_queued' AND seq = 2 "
            "AND position >= coalesce((SELECT position FROM events WHERE run = ?1 AND seq = 1), 0) "
            "AND CASE WHEN json_valid(payload) THEN payload ->> 'batch' = ?1 END "
            "AND EXISTS (SELECT 1 FROM events WHERE run = queued.run AND type = 'run_dequeued')",
            batch,
        )
        return [run for (run,) in rows]

    def finishes(self, after: int = 0) -> dict[str, tuple[int, RunFinished]]:
        """Each run's latest finish beyond that position, with its own. It may have been resumed since."""
        rows = self._query(
            "SELECT run, position, CAST(payload AS BLOB) FROM events INDEXED BY finishes "
            f"WHERE type = 'run_finished' AND position > ? AND {_NAMED} ORDER BY position",
            after,
        )
        return {run: (at, finish) for run, at, payload in rows if (finish := _decoded(payload, RunFinished))}

    def merged(self) -> list[str]:
        return [run for (run,) in self._query("SELECT run FROM events WHERE type = 'merged'")]

    def last_seq(self, run: str) -> int:
        return self._query("SELECT max(seq) FROM events WHERE run = ?", run)[0][0] or 0

    def issues(self) -> set[str]:
        """The addresses of those that runs were started from."""
        url = "CASE WHEN json_valid(payload) THEN payload ->> '$.spec.issue.url' END"
        rows = self._query(f"SELECT {url} FROM events INDEXED BY first_events WHERE seq = 1")
        return {each for (each,) in rows if each}

    def published(self) -> list[str]:
        """The runs that have had a pull request, oldest first."""
        rows = self._query("SELECT run FROM events WHERE type = 'published' ORDER BY position")
        return list(dict.fromkeys(run for (run,) in rows))

    def last_resume(self) -> int:
        """The position of the latest resume of any run, or 0."""
        resumes = f"events INDEXED BY lifecycle_events WHERE {_LIFECYCLE} AND type = 'run_resumed'"
        return self._query(f"SELECT max(position) FROM {resumes}")[0][0] or 0

    def post(self, run: str, message: InboxMessage) -> None:
        """Leaves `message` for the run's owner, who alone appends to a live run."""
        payload = msgspec.json.encode(message).decode()
        self._write("INSERT INTO inbox (run, payload) VALUES (?, ?)", (run, payload))

    def inbox(self, run: str) -> dict[int, InboxMessage]:
        messages = {}
        query = "SELECT id, CAST(payload AS BLOB) FROM inbox WHERE run = ? ORDER BY id"
        for message_id, payload in self._query(query, run):
            # A damaged message asks for nothing, and would otherwise stop every sweep. `clean` removes it.
            with suppress(*UNDECODABLE):
                messages[message_id] = _decode_message(payload)
        return messages

    def drop_message(self, message_id: int) -> None:
        self._write("DELETE FROM inbox WHERE id = ?", (message_id,))

    def _full_disk_note(self, run: str) -> Path:
        """An empty file, which a full disk still takes. Its name holds until the run's next resume."""
        [(opened,)] = self._query(f"SELECT max(seq) FROM events WHERE run = ? AND {_LIFECYCLE}", run)
        return self.path.parent / RUNS_FOLDER / run / f"disk-full-{opened}"

    def _open(self) -> bool:
        """False if the log is missing or has no tables."""
        # SQLite takes a file this short for a new log, and deletes the write-ahead log beside it.
        if not self.path.exists() or self.path.stat().st_size <= 1:
            return False
        if self._connect():
            return True
        self._db.close()
        return False

    def _require_nothing_lost(self) -> None:
        if self.path.exists() and has_run_folders(self.path):
            raise LogError(
                f"The log {self.path} is empty, though runs have left their files beside it. "
                "It was left as it is. Restore it from a backup, or move it aside to start a new one."
            )

    def _create(self) -> None:
        self._connect()
        try:
            self._db.pragma("journal_mode", "WAL")
            self._db.execute(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT")
        except BaseException:
            self._db.close()
            raise

    def _connect(self) -> int:
        """Returns the log's format, which is 0 until it has tables."""
        self._db = apsw.Connection(str(self.path))
        try:
            self._db.set_busy_timeout(BUSY_TIMEOUT_S * 1000)
            self._db.pragma("synchronous", "NORMAL")
            # On macOS a plain fsync stops at the drive's cache. This covers checkpoints too.
            self._db.pragma("fullfsync", True)
            return self._known_format(self._db.pragma("user_version"))
        except BaseException:
            self._db.close()
            raise

    def _known_format(self, version: int) -> int:
        if version > FORMAT_VERSION:
            raise LogError(
                f"{self.path} has log format {version}, and this Foundry reads up to {FORMAT_VERSION}. "
                "Upgrade Foundry. The log was left as it is."
            )
        return version

    def _query(self, sql: str, *values: str | int) -> list[Any]:
        with self._guarded():
            return self._db.execute(sql, values).fetchall()

    def _write(self, sql: str, *rows: tuple[str | int, ...], sync: bool = False) -> None:
        """One transaction. Every step of a run comes through here, so it does without `_guarded`."""
        try:
            with self._lock:
                execute = self._db.execute
                if sync:
                    self._db.pragma("synchronous", "FULL")
                try:
                    # A later Foundry may have migrated the log since it was opened, but cannot from here on.
                    self._known_format(execute("BEGIN IMMEDIATE; PRAGMA user_version").get)
                    for row in rows:
                        execute(sql, row)
                    execute("COMMIT")
                finally:
                    if self._db.in_transaction:
                        execute("ROLLBACK")
                    if sync:
                        self._db.pragma("synchronous", "NORMAL")
        except apsw.Error as error:
            raise _explained(error, self.path) from error

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (apsw.Error, OSError) as error:
            raise _explained(error, self.path) from error


class _DiskFull(LogError):
    pass


def _decoded(payload: bytes, kind: type[E]) -> E | None:
    """A damaged event must not keep the other runs from being found. `list` and `show` tell of it."""
    try:
        return msgspec.json.decode(payload, type=kind)
    except UNDECODABLE:
        return None


def has_run_folders(log: Path) -> bool:
    return any((log.parent / RUNS_FOLDER).glob("*"))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _explained(error: apsw.Error | OSError, path: Path) -> LogError:
    kind = LogError
    if isinstance(error, apsw.BusyError | apsw.LockedError):
        words = "is locked by another program. Close that program, then try again."
    elif isinstance(error, apsw.CorruptError | apsw.NotADBError):
        words = "is corrupt, and was left as it is. Move it aside to start a new one."
    elif isinstance(error, apsw.ConstraintError):
        words = "already holds that event: two processes are driving one run. Stop one of them."
    elif isinstance(error, apsw.FullError) or _has_no_room(path.parent):
        kind, words = _DiskFull, "cannot grow, because the disk is full. Free some space, then try again."
    else:
        words = "cannot be used. Check its permissions, and the free space on its disk."
    return kind(f"The log {path} {words} ({error})")


def _has_no_room(folder: Path) -> bool:
    """SQLite reports a plain I/O error when it is its shared memory, or a new file, that finds no room."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        return False
    return disk.f_bavail * disk.f_frsize < _SHARED_MEMORY_BYTES or (disk.f_files > 0 and not disk.f_favail)
