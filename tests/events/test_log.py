"""The SQLite log."""

import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import apsw
import msgspec
import pytest

from foundry.errors import LogError
from foundry.events import log as log_module
from foundry.events.log import Log
from foundry.events.record import Record
from foundry.events.run import ProcessEnded, RunEnding, RunFinished, RunResumed, RunStarted, Warned
from foundry.events.spec import Base, Budget, Place, Plan, Price, RunSpec
from foundry.events.store import Store
from foundry.events.whole_log import WholeLog


def started(run):
    place = Place("/c", "/w", "b", Base("main", "0" * 40, "main"))
    return RunStarted(RunSpec(run, "request", Plan("p", ()), place))


def records(run, *events):
    return [
        Record(run, seq, 1000 + seq, "run", event) for seq, event in enumerate((started(run), *events), 1)
    ]


@pytest.fixture
def log(tmp_path):
    with Log(tmp_path / "log") as log:
        yield log


def test_a_sync_reaches_the_disk_on_macos_too(log):
    with Log(log.path) as reopened:
        assert (log._db.pragma("fullfsync"), reopened._db.pragma("fullfsync")) == (1, 1)


def test_records_come_back_as_they_went_in(log):
    written = records("run_a", Warned("caf\u00e9 \0 '; DROP TABLE events"), RunFinished("failed", "why"))
    log.append(written)

    assert log.read("run_a") == written
    assert log.read("run_a", after=2) == written[2:]


def test_events_of_one_kind_come_back_in_order(log):
    log.append(records("run_a", Warned("one"), ProcessEnded(1), Warned("two")))
    log.append(records("run_b", Warned("other")))
    assert log.events_of("run_a", Warned) == [Warned("one"), Warned("two")]


def test_a_batch_with_a_conflict_stores_nothing(log):
    first, second, third = records("run_a", Warned("1"), Warned("2"))
    log.append([first, second])

    with pytest.raises(LogError):
        log.append([third, second])

    assert log.read("run_a") == [first, second]


@pytest.mark.parametrize(
    "event", [ProcessEnded(None), RunResumed(Budget(), True, {"model": Price(float("nan"), 1)})]
)
def test_a_batch_with_an_event_that_could_not_be_read_back_stores_nothing(log, event):
    with pytest.raises(msgspec.ValidationError):
        log.append(records("run_a", event))

    assert log.runs() == []


def test_a_flush_changes_nothing(log):
    log.append(records("run_a"))
    log.post("run_a", RunEnding("killed", ""))
    database = apsw.Connection(str(log.path))
    everything = "SELECT * FROM events; SELECT * FROM inbox; PRAGMA user_version"
    before = list(database.execute(everything))

    log.flush()

    assert list(database.execute(everything)) == before


WRITES = {
    "flush": lambda log: log.flush(),
    "append": lambda log: log.append(records("run_b")),
    "post": lambda log: log.post("run_a", RunEnding("killed", "")),
    "drop_message": lambda log: log.drop_message(1),
    "clear_inbox": lambda log: log.clear_inbox("run_a"),
    "drop_run": lambda log: log.drop_run("run_a"),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_log_that_a_newer_foundry_migrates_while_it_is_open_is_left_alone(tmp_path, write):
    with WholeLog(tmp_path / "log") as log:
        log.append(records("run_a"))
        log.post("run_a", RunEnding("killed", ""))
        newer = apsw.Connection(str(log.path))
        newer.pragma("user_version", 2)
        before = newer.pragma("data_version")

        with pytest.raises(LogError, match="Upgrade Foundry"):
            write(log)

        assert (newer.pragma("user_version"), newer.pragma("data_version")) == (2, before)
        newer.execute("BEGIN IMMEDIATE")


def test_events_cannot_be_changed(log):
    log.append(records("run_a"))

    with pytest.raises(apsw.ConstraintError, match="append-only"):
        apsw.Connection(str(log.path)).execute("UPDATE events SET actor = 'forged'")


def test_runs_are_found_by_age_prefix_and_state(log):
    finish = RunFinished("failed", "")
    log.append(records("run_a1"))
    log.append(records("run_a2", finish))
    log.append(records("run_b1", finish, RunResumed(Budget(), True)))

    assert log.runs() == ["run_b1", "run_a2", "run_a1"]
    assert log.runs(1) == ["run_b1"]
    assert log.runs_named("run_a") == ["run_a1", "run_a2"]
    assert log.runs_named("run_%") == []
    assert log.unfinished() == ["run_a1", "run_b1"]


@pytest.mark.parametrize("moved_aside", [False, True])
def test_many_can_create_the_log_at_once(tmp_path, moved_aside):
    store = Store(tmp_path / "foundry")
    if moved_aside:
        store.root.mkdir(mode=0o700)
        store.run_folder("run_old").mkdir(parents=True)

    def open_and_append(number):
        with store.open_log() as log:
            log.append(records(f"run_{number}"))
        store.run_folder(f"run_{number}").mkdir(parents=True)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(open_and_append, range(16)))

    with store.open_log() as log:
        assert len(log.runs()) == 16
    assert stat.S_IMODE(store.root.stat().st_mode) == 0o700


def test_an_empty_log_that_no_run_has_used_is_started(tmp_path):
    (tmp_path / "log").touch()

    with Log(tmp_path / "log") as log:
        log.append(records("run_a"))
        assert log.runs() == ["run_a"]


@pytest.mark.parametrize("size", [0, 1])
def test_a_truncated_log_keeps_its_write_ahead_log(log, tmp_path, size):
    log.append(records("run_a"))
    store = Store(tmp_path / "foundry")
    store.run_folder("run_a").mkdir(parents=True)
    store.database.write_bytes(b"S" * size)
    ahead = shutil.copy(f"{log.path}-wal", store.root / "log.sqlite-wal")

    with pytest.raises(LogError, match="is empty"):
        store.open_log()

    assert ahead.read_bytes() == (tmp_path / "log-wal").read_bytes()


def test_a_young_log_that_lost_its_write_ahead_log_is_empty(log, tmp_path):
    log.append(records("run_a"))
    store = Store(tmp_path / "foundry")
    store.run_folder("run_a").mkdir(parents=True)
    shutil.copy(log.path, store.database)

    with pytest.raises(LogError, match="is empty"):
        store.open_log()


def test_a_corrupt_log_is_named_and_left_alone(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"not a database " * 1000)

    with pytest.raises(LogError, match="is corrupt"):
        Log(path)

    assert path.read_bytes() == b"not a database " * 1000


def test_a_log_from_a_newer_foundry_is_left_alone(tmp_path):
    path = tmp_path / "log"
    newer = apsw.Connection(str(path))
    newer.pragma("user_version", 99)
    newer.close()
    before = path.read_bytes()

    with pytest.raises(LogError, match="Upgrade Foundry"):
        Log(path)

    assert path.read_bytes() == before


def test_a_locked_log_says_so(log, monkeypatch):
    monkeypatch.setattr(log_module, "BUSY_TIMEOUT_S", 0)
    holder = apsw.Connection(str(log.path))
    holder.execute("BEGIN IMMEDIATE")

    with Log(log.path) as impatient, pytest.raises(LogError, match="locked by another program"):
        impatient.append(records("run_a"))
