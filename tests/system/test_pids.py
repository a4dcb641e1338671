import os
import runpy
import signal
import subprocess
import sys
import uuid

import psutil
import pytest

from foundry.system.process import pids, tree
from foundry.system.process.tree import MARKER
from tests.support.leftovers import UNTRACEABLE, Leftovers
from tests.support.waiting import wait_until

SLEEP = ["sleep", "600"]


@pytest.fixture
def run_id():
    return uuid.uuid4().hex


@pytest.fixture
def start():
    started = []

    def start(argv, mark=""):
        started.append(subprocess.Popen(argv, env={**os.environ, MARKER: mark}, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_identity_lasts_until_the_process_exits(start):
    process = start(SLEEP)
    assert pids.identity(process.pid) == pids.identity(process.pid) is not None
    process.kill()
    wait_until(lambda: pids.identity(process.pid) is None)


@pytest.mark.parametrize("platform", dict.fromkeys([sys.platform, "darwin"]))
def test_identity_outlasts_a_change_of_the_clock(start, monkeypatch, platform):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        describe = runpy.run_path(tree.__file__)["describe"]
    pid, booted = start(SLEEP).pid, psutil.boot_time()
    before = describe(pid).identity

    # Setting the clock moves the time of the boot, by which psutil reckons.
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted + 3600)

    assert describe(pid).identity == before != describe(os.getpid()).identity


def test_the_sweep_ends_all_that_can_be_traced(start, run_id, tmp_path):
    with Leftovers(tmp_path) as leftovers:
        process = start(leftovers.command(), f"outer/1/ {run_id}/1/")
        leftovers.wait_until_started()
        pids.end_recorded(process.pid, pids.identity(process.pid), leftovers.command(), run_id)
        assert process.wait() == -signal.SIGTERM
        assert leftovers.survivors() == UNTRACEABLE


def test_a_stranger_with_the_recorded_pid_and_command_lives(start, run_id):
    stranger, marked = start(SLEEP, f"{run_id}2/1/"), start(SLEEP, f"{run_id}/1/")
    pids.end_recorded(stranger.pid, pids.identity(os.getppid()), SLEEP, run_id)
    assert (stranger.poll(), marked.wait()) == (None, -signal.SIGTERM)


def test_a_process_that_changed_its_command_is_still_ended(start, run_id):
    process = start(SLEEP)
    pids.end_recorded(process.pid, pids.identity(process.pid), ["sh", "-c", "exec sleep 600"], run_id)
    assert process.wait() == -signal.SIGTERM


def test_the_caller_and_its_ancestors_are_spared(start, run_id):
    sweep = f"""if True:
        import os
        from foundry.system.process import pids
        pids.end_recorded(*pids.describe_self(), [], "{run_id}")
        pids.end_recorded(os.getppid(), pids.identity(os.getppid()), [], "{run_id}")"""
    assert start(["sh", "-c", '"$0" -c "$1" && exit 9', sys.executable, sweep], f"{run_id}/1/").wait() == 9
