"""A command that leaves seven kinds of process behind, and a check for which of them survive.

with Leftovers(tmp_path / "leftovers") as leftovers:
    start(leftovers.command())
    leftovers.wait_until_started()
    ...
    assert leftovers.survivors() == set()
"""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

KINDS = {"plain", "orphan", "setsid", "daemon", "daemon-without-env", "daemon-retitled", "ignores-sigterm"}
# Without a subreaper, nothing ties these to the command that started them.
UNTRACEABLE = {"daemon-without-env", "daemon-retitled"}
LIFETIME_SECONDS = 300


class Leftovers:
    """Each leftover holds a lock on its own file, so a zombie or a recycled pid never counts as alive."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def command(self, *, stay=True):
        """Prints `ready` once all seven run. Then it sleeps or, without `stay`, exits with 0."""
        return [sys.executable, "-I", "-S", __file__, str(self.folder), "stay" if stay else "exit"]

    def started(self):
        return all((self.folder / kind).exists() for kind in KINDS)

    def wait_until_started(self):
        deadline = time.monotonic() + 60
        while not self.started():
            assert time.monotonic() < deadline, "the leftovers did not start"
            time.sleep(0.01)

    def survivors(self):
        from foundry.system.locks import is_held

        return {kind for kind in KINDS if is_held(self.folder / kind)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for kind in self.survivors():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int((self.folder / kind).read_text()), signal.SIGKILL)


def _linger(folder, kind):
    import fcntl

    with (folder / f"{kind}.new").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(os.getpid(), file=file, flush=True)
        Path(file.name).rename(folder / kind)
        time.sleep(LIFETIME_SECONDS)


def _overwrite_environment():
    """What setproctitle does to make room for a title."""
    import ctypes

    variables = ctypes.POINTER(ctypes.c_void_p).in_dll(ctypes.CDLL(None), "environ")
    for address in variables:
        if not address:
            break
        ctypes.memset(address, 0, len(ctypes.string_at(address)))


def _leave(folder, kind):
    if kind == "setsid" or kind.startswith("daemon"):
        os.setsid()
    if kind == "orphan" or kind.startswith("daemon"):
        parent = os.getpid()
        if os.fork():
            return
        while os.getppid() == parent:
            time.sleep(0.001)
    if kind == "daemon-without-env":
        os.execve(sys.executable, [sys.executable, "-I", "-S", __file__, str(folder), kind], {})
    if kind == "daemon-retitled":
        _overwrite_environment()
    if kind == "ignores-sigterm":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _linger(folder, kind)


def _main(folder, role):
    if role in KINDS:
        _linger(folder, role)
        return
    for kind in KINDS:
        if os.fork() == 0:
            _leave(folder, kind)
            os._exit(0)
    Leftovers(folder).wait_until_started()
    print("ready", flush=True)
    if role == "stay":
        time.sleep(LIFETIME_SECONDS)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), sys.argv[2])
