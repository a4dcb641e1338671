import os
import sys

import pytest

from foundry.system import locks
from foundry.system.process import pids
from foundry.system.process.children import FORCE_PORTABLE, Keepers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

# Runs each line as Python. A server and an engine are the same program, one pipe further down.
PARENT = """\
import os, sys
from subprocess import DEVNULL, PIPE, Popen, check_output

def start(**how):
    return Popen(["sleep", "300"], **{"stdin": DEVNULL, "stdout": DEVNULL} | how).pid

def orphan(**how):
    return int(check_output("sleep 300 >/dev/null & echo $!", shell=True, stdin=DEVNULL, **how))

def through(name, line):
    child = Popen(["sh", "-c", '"$@"; true', "sh", sys.executable, name], stdin=PIPE, stdout=PIPE, text=True)
    kept.append(child)
    print(line, file=child.stdin, flush=True)
    return int(child.stdout.readline())

kept = []
for line in sys.stdin:
    os.write(1, b"%d\\n" % eval(line))
"""
DETACHED = "start(start_new_session=True)"
ENDED = [DETACHED, "orphan()", "orphan(start_new_session=True)", f"through('engine', {DETACHED!r})"]
SPARED = [
    "start()",
    "start(stdin=PIPE, start_new_session=True)",
    *(f"through('server', {line!r})" for line in ("start()", "orphan()", DETACHED)),
]


@pytest.fixture(params=["", "1"], ids=["subreaper", "portable"])
async def agent(request, tmp_path, monkeypatch):
    monkeypatch.setenv(FORCE_PORTABLE, request.param)
    for name in ("agent", "server", "engine"):
        (tmp_path / name).write_text(PARENT)
    lock = locks.claim(tmp_path / "lock")
    keepers = Keepers(lock.fd, "run")
    argv = ["sh", "-c", '"$@"; true', "sh", sys.executable, "agent"]
    yield await keepers.spawn(argv, cwd=tmp_path, env=os.environ, talk=True)
    await keepers.aclose()
    lock.release()


async def start(agent, line):
    await agent.stdin.send_all(f"{line}\n".encode())
    return int(await agent.stdout.receive_some())


@pytest.mark.parametrize("line", ENDED + SPARED)
async def test_only_jobs_are_ended(agent, line):
    older = await start(agent, "orphan(start_new_session=True)")
    jobs = await agent.watch_jobs(["engine"])
    pid = await start(agent, line)

    assert jobs.end() == []

    assert bool(pids.identity(pid)) == (line in SPARED)
    assert pids.identity(older) and await start(agent, "1") == 1
