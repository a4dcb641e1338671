import fcntl
import subprocess

import pytest

from foundry.system import locks


@pytest.fixture
def path(tmp_path):
    return tmp_path / "locks" / "run"


def test_a_lock_has_one_holder_even_within_a_process(path):
    lock = locks.claim(path)
    assert locks.claim(path) is None
    assert locks.is_held(path)
    lock.release()
    lock.release()
    assert not locks.is_held(path)


def test_a_probe_creates_nothing(path):
    assert not locks.is_held(path)
    assert not path.parent.exists()


def test_a_claim_outwaits_a_probe(path, monkeypatch):
    locks.claim(path).release()
    with path.open() as probe:
        fcntl.flock(probe, fcntl.LOCK_SH)
        assert not locks.is_held(path)
        monkeypatch.setattr(locks.time, "sleep", lambda _: probe.close())
        lock = locks.claim(path)
    assert locks.is_held(path)
    lock.release()


def test_a_child_that_inherits_the_lock_goes_on_holding_it(path):
    lock = locks.claim(path)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[lock.fd]):
        lock.release()
        assert locks.is_held(path)
    assert not locks.is_held(path)


def test_a_file_unlinked_just_before_it_is_locked_does_not_count(path, monkeypatch):
    flock = fcntl.flock

    def unlink_first(fd, kind):
        monkeypatch.setattr(fcntl, "flock", flock)
        path.unlink()
        flock(fd, kind)

    monkeypatch.setattr(fcntl, "flock", unlink_first)
    with locks.hold(path):
        assert locks.is_held(path)
    monkeypatch.setattr(fcntl, "flock", unlink_first)
    lock = locks.claim(path)
    assert locks.is_held(path)
    lock.release()
