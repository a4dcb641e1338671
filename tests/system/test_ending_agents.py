"""However its tree is ended, an agent never sees its command end, since it would then call its model."""

import os
import subprocess
import sys
import uuid

import psutil
import pytest

from foundry.system import locks
from foundry.system.process import pids
from foundry.system.process.children import FORCE_PORTABLE, Keepers
from tests.support.waiting import wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper or /proc")

# Like a real one, it takes its time over SIGTERM.
AGENT = """
import os, signal, subprocess, sys
signal.signal(signal.SIGTERM, lambda *_: None)
command = "trap 'touch warned; exit' TERM; echo $PPID > ready; while :; do sleep 0.05; done"
subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
               start_new_session=sys.argv[1] == "detached")
open("called", "w").close()
"""
LAUNCHER = "import subprocess, sys; subprocess.run(sys.argv[1:], {})"
OWNER = """
import os, sys, trio
from pathlib import Path
from foundry.system import locks
from foundry.system.process import children

async def main():
    keepers = children.Keepers(locks.claim(Path("lock")).fd, sys.argv[1])
    child = await keepers.spawn(sys.argv[2:], cwd=Path(), env=os.environ, talk=True)
    await trio.sleep(300)

trio.run(main)
"""
DIRECT = [sys.executable, "-c", AGENT, "detached"]


@pytest.fixture(autouse=True, params=[pytest.param("", marks=linux_only), "1"], ids=["subreaper", "portable"])
def portable(request, monkeypatch):
    monkeypatch.setenv(FORCE_PORTABLE, request.param)
    return bool(request.param)


@pytest.fixture
def run_id():
    return uuid.uuid4().hex


@pytest.fixture
async def keepers(tmp_path, run_id):
    lock = locks.claim(tmp_path / "lock")
    keepers = Keepers(lock.fd, run_id)
    yield keepers
    await keepers.aclose()
    lock.release()


@pytest.fixture
def owner(tmp_path, run_id):
    with subprocess.Popen([sys.executable, "-c", OWNER, run_id, *DIRECT], cwd=tmp_path) as process:
        yield process
        process.kill()


def busy_agent(folder):
    ready = folder / "ready"
    wait_until(lambda: ready.exists() and ready.read_text())
    return psutil.Process(int(ready.read_text()))


def assert_ended_unaware(agent, folder):
    wait_until(lambda: pids.identity(agent.pid) is None)
    assert not (folder / "called").exists()


@pytest.mark.parametrize(
    "argv",
    [
        pytest.param(DIRECT, id="direct"),
        pytest.param([sys.executable, "-c", LAUNCHER.format("input=b''"), *DIRECT], id="behind an adapter"),
        pytest.param(
            [sys.executable, "-c", LAUNCHER.format("start_new_session=True"), *DIRECT],
            id="behind a wrapper that detaches it",
            marks=linux_only,
        ),
    ],
)
async def test_when_it_is_ended_only_its_command_is_warned(keepers, tmp_path, argv):
    child = await keepers.spawn(argv, cwd=tmp_path, env=os.environ, talk=True)
    agent = busy_agent(tmp_path)
    await child.end()
    assert_ended_unaware(agent, tmp_path)
    assert (tmp_path / "warned").exists()


async def test_when_its_command_shares_its_session(keepers, tmp_path):
    child = await keepers.spawn([*DIRECT[:-1], "attached"], cwd=tmp_path, env=os.environ, talk=True)
    agent = busy_agent(tmp_path)
    await child.end()
    assert_ended_unaware(agent, tmp_path)


def test_when_its_owner_is_killed(owner, tmp_path):
    agent = busy_agent(tmp_path)
    owner.kill()
    wait_until(lambda: not locks.is_held(tmp_path / "lock"))
    assert_ended_unaware(agent, tmp_path)
    assert (tmp_path / "warned").exists()


async def test_when_its_keeper_is_killed(keepers, tmp_path):
    child = await keepers.spawn(DIRECT, cwd=tmp_path, env=os.environ, talk=True)
    agent = busy_agent(tmp_path)
    agent.parent().kill()
    await child.wait()
    assert_ended_unaware(agent, tmp_path)


def test_when_its_keeper_and_its_owner_are_killed(owner, tmp_path, run_id, portable):
    agent = busy_agent(tmp_path)
    agent.parent().kill()
    owner.kill()
    if portable:
        # No server adopts it, so it is left to the sweep, which may be for any process of the run.
        pids.end_recorded(owner.pid, "another", [], run_id)
    assert_ended_unaware(agent, tmp_path)
