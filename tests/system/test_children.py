import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import trio

from foundry.system import locks
from foundry.system.process import pids
from foundry.system.process.children import FORCE_PORTABLE, Keepers
from tests.support.leftovers import KINDS, UNTRACEABLE, Leftovers
from tests.support.waiting import wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper or /proc")

OWNER = """
import os, sys, trio
from pathlib import Path
from foundry.system import locks
from foundry.system.process import children

async def main():
    keepers = children.Keepers(locks.claim(Path(sys.argv[1])).fd, "run")
    child = await keepers.spawn(sys.argv[2:], cwd=Path(), env=os.environ, talk=False)
    await trio.sleep(300)

trio.run(main)
"""


@pytest.fixture(params=[pytest.param("subreaper", marks=linux_only), "portable"])
def escapees(request, monkeypatch):
    """Runs a test both ways, and gives the kinds of leftover that this way cannot find."""
    if request.param == "subreaper":
        return set()
    monkeypatch.setenv(FORCE_PORTABLE, "1")
    return UNTRACEABLE


@pytest.fixture
def leftovers(tmp_path):
    with Leftovers(tmp_path / "leftovers") as leftovers:
        yield leftovers


@pytest.fixture
def lock(tmp_path):
    lock = locks.claim(tmp_path / "lock")
    yield lock
    lock.release()


@pytest.fixture
async def keepers(lock):
    keepers = Keepers(lock.fd, "run")
    yield keepers
    await keepers.aclose()


async def spawn(keepers, argv, *, cwd=Path("/"), talk=False, **env):
    argv = ["sh", "-c", argv] if isinstance(argv, str) else argv
    return await keepers.spawn(argv, cwd=cwd, env={**os.environ, **env}, talk=talk)


async def drain(stream):
    return b"".join([chunk async for chunk in stream])


async def test_end_leaves_only_what_cannot_be_traced(escapees, keepers, leftovers):
    child = await spawn(keepers, leftovers.command())
    assert await child.stdout.receive_some()
    assert leftovers.survivors() == KINDS
    assert await child.end() == -signal.SIGTERM
    assert leftovers.survivors() == escapees
    assert await child.end() == await child.wait() == -signal.SIGTERM


async def test_leftovers_outlive_their_command_only_until_end(escapees, keepers, leftovers):
    child = await spawn(keepers, leftovers.command(stay=False))
    assert await child.wait() == 0
    assert leftovers.survivors() == KINDS
    assert await child.end() == 0
    assert leftovers.survivors() == escapees


def test_the_lock_outlasts_the_leftovers_of_a_killed_owner(escapees, leftovers, tmp_path):
    with subprocess.Popen([sys.executable, "-c", OWNER, tmp_path / "lock", *leftovers.command()]) as owner:
        try:
            leftovers.wait_until_started()
        finally:
            owner.kill()
    wait_until(lambda: not locks.is_held(tmp_path / "lock"))
    assert leftovers.survivors() == escapees


async def test_a_command_is_over_when_it_exits_whatever_holds_its_pipe(escapees, keepers):
    child = await spawn(keepers, "sleep 600 & echo ok; echo problem >&2; cat; exit 3")
    assert await child.wait() == 3
    await child.end()
    assert await drain(child.stdout) == b"ok\nproblem\n"


async def test_ending_one_child_spares_another(escapees, keepers):
    first, second = await spawn(keepers, ["sleep", "600"]), await spawn(keepers, ["sleep", "600"])
    await first.end()
    assert pids.identity(first.pid) is None
    assert pids.identity(second.pid) == second.identity


async def test_a_stopped_child_gets_to_handle_sigterm(keepers):
    child = await spawn(keepers, "trap 'exit 7' TERM; kill -STOP $$; sleep 600")
    wait_until(lambda: psutil.Process(child.pid).status() == psutil.STATUS_STOPPED)
    assert await child.end() == 7


async def test_an_ended_shell_does_not_go_on_to_its_next_command(keepers):
    for _ in range(20):
        child = await spawn(keepers, "sh -c 'echo ready; exec sleep 600'; echo next")
        await child.stdout.receive_some()
        assert await child.end() == -signal.SIGTERM
        assert b"next" not in await drain(child.stdout)


async def test_talking_gives_three_pipes(keepers):
    child = await spawn(keepers, "cat; echo problem >&2", talk=True)
    await child.stdin.send_all(b"hello")
    await child.stdin.aclose()
    assert (await drain(child.stdout), await drain(child.stderr)) == (b"hello", b"problem\n")


async def test_wait_can_be_cancelled_and_can_overlap_end(keepers):
    child = await spawn(keepers, ["sleep", "600"])
    statuses = []

    async def wait():
        statuses.append(await child.wait())

    with trio.move_on_after(0.01):
        await wait()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait)
        nursery.start_soon(wait)
        nursery.start_soon(child.end)
    assert statuses == [-signal.SIGTERM] * 2


async def test_the_program_is_found_by_the_childs_path_and_folder(keepers, tmp_path):
    (tmp_path / "tool").write_text("#!/bin/sh\necho found\n")
    (tmp_path / "tool").chmod(0o755)
    by_path = await spawn(keepers, ["tool"], PATH=str(tmp_path))
    by_folder = await spawn(keepers, ["./tool"], cwd=tmp_path)
    assert await drain(by_path.stdout) == await drain(by_folder.stdout) == b"found\n"


@pytest.mark.parametrize(
    ("argv", "cwd", "code", "culprit"),
    [
        (["no-such-program"], "/", errno.ENOENT, "no-such-program"),
        (["/dev/null"], "/", errno.EACCES, "/dev/null"),
        (["true"], "/no/such/folder", errno.ENOENT, "/no/such/folder"),
        (["true", "a\0b"], "/", errno.EINVAL, "true"),
        (["true", "x" * 4_000_000], "/", errno.E2BIG, "true"),
    ],
)
async def test_a_failure_to_start_names_its_cause(keepers, argv, cwd, code, culprit):
    with pytest.raises(OSError) as raised:
        await spawn(keepers, argv, cwd=Path(cwd))
    assert (raised.value.errno, raised.value.filename) == (code, culprit)


async def test_concurrent_spawns_with_large_requests_keep_apart(keepers):
    async def echo(number):
        word = str(number) * 100_000
        child = await spawn(keepers, ["sh", "-c", 'echo "$0$1$BIG"', word, word], BIG=word)
        assert await drain(child.stdout) == f"{word * 3}\n".encode()

    async with trio.open_nursery() as nursery:
        for number in range(10):
            nursery.start_soon(echo, number)


@linux_only
async def test_a_child_starts_with_a_clean_slate(keepers):
    child = await spawn(keepers, "ls /proc/$$/fd; exec grep -E 'Sig(Ign|Blk)|NSsid' /proc/self/status")
    words = (await drain(child.stdout)).decode().split()
    *rest, ignored = words
    assert rest == ["0", "1", "2", "NSsid:", str(child.pid), "SigBlk:", "0" * 16, "SigIgn:"]
    # glibc's own signals (32 and 33) cannot be reset, and may arrive ignored, as they do under make.
    assert [number for number in signal.valid_signals() if int(ignored, 16) >> (number - 1) & 1] == []


async def test_a_keeper_shrugs_off_signals(keepers):
    child = await spawn(keepers, "for s in INT HUP TERM STOP; do kill -$s $PPID; done; exit 5")
    assert await child.wait() == 5


@linux_only
async def test_what_a_killed_keeper_leaves_ends_with_the_run(keepers, leftovers):
    child = await spawn(keepers, leftovers.command())
    await child.stdout.receive_some()
    psutil.Process(child.pid).parent().kill()
    assert await child.wait() == -signal.SIGKILL
    assert await child.end() is None
    assert leftovers.survivors() == UNTRACEABLE
    await keepers.aclose()
    assert leftovers.survivors() == set()


async def test_a_killed_server_fails_spawns_and_spares_running_children(keepers):
    child = await spawn(keepers, ["sleep", "600"])
    psutil.Process(child.pid).parent().parent().kill()
    with pytest.raises(OSError, match="has ended"):
        await spawn(keepers, ["true"])
    assert await child.end() == -signal.SIGTERM


async def test_nothing_is_left_wherever_spawns_are_cancelled_or_closed(lock, tmp_path):
    me = psutil.Process()
    before = me.num_fds(), me.children()
    keepers = Keepers(lock.fd, "run")

    async def attempt():
        try:
            await spawn(keepers, ["sleep", "600"], talk=True)
        except OSError as error:
            assert error.errno == errno.EPIPE

    for turns in range(30):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(attempt)
            for _ in range(turns):
                await trio.lowlevel.checkpoint()
            nursery.cancel_scope.cancel()
    assert await (await spawn(keepers, ["true"])).wait() == 0
    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(attempt)
        await trio.lowlevel.checkpoint()
        await keepers.aclose()
    await keepers.aclose()
    assert (me.num_fds(), me.children()) == before
    lock.release()
    assert not locks.is_held(tmp_path / "lock")
