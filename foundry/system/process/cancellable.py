"""Running a helper such as git, so that it can be stopped, and never outlives Foundry.

A keeper would cost too much for a call that takes a millisecond. Instead, the helper inherits a pipe whose
other end only Foundry holds. If that end closes, Linux sends SIGTERM to the helper's process group. A helper
that takes long also gets a watcher on the pipe, which ends whatever that signal would not.

The watcher runs this file: python -P -m foundry.system.process.cancellable PID
"""

import fcntl
import os
import select
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_TICK_S = 0.05
# A helper that is well gets this long to finish, so that cancelled work is seldom left half done.
_GRACE_S = 1
_WIND_DOWN_PATIENCE_S = 3


class Stopped(Exception):
    """The helper, and all that it started, was ended because it kept a stop waiting."""


class Cancellation:
    """Once it is `wanted`, the slow helpers of the thread that has it are ended, and it counts as `used`."""

    wanted = False
    used = False


cancellation: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)
_winding_down: list[int] = []


@contextmanager
def winding_down(lock_fd: int) -> Iterator[None]:
    """Meanwhile, a helper that was handed this run's lock may not wait long for another program."""
    _winding_down.append(lock_fd)
    try:
        yield
    finally:
        _winding_down.remove(lock_fd)


def run(
    argv: Sequence[str], stdin: bytes, env: Mapping[str, str], pass_fds: tuple[int, ...]
) -> subprocess.CompletedProcess[bytes]:
    with ExitStack() as stack:
        theirs, ours = os.pipe()
        stack.callback(os.close, ours)
        stack.callback(os.close, theirs)
        process = subprocess.Popen(
            argv,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env,
            pass_fds=(*pass_fds, theirs),
            # Ctrl-C goes to the terminal's whole process group, and must not cut the helper short.
            start_new_session=True,
        )
        stack.enter_context(process)
        output, errors = bytearray(), bytearray()
        try:
            stack.enter_context(_signalled_on_close(theirs, process.pid))
            watched = False
            for waited_s in _exchange(process, stdin, output, errors):
                if not watched:
                    watched = True
                    stack.enter_context(_watcher(theirs, process.pid))
                if _must_stop(process.pid, waited_s, pass_fds):
                    raise Stopped
        except BaseException:
            _end(process.pid)
            raise
        return subprocess.CompletedProcess(argv, process.wait(), bytes(output), bytes(errors))


def _exchange(
    process: "subprocess.Popen[bytes]", stdin: bytes, output: bytearray, errors: bytearray
) -> Iterator[float]:
    """Writes and reads until the pipes close, and gives the time so far at every tick.

    `communicate` with a timeout sleeps for a millisecond before it reaps, and loses input when it is resumed.
    """
    assert process.stdin and process.stdout and process.stderr
    began = ticked = time.monotonic()
    unsent = memoryview(stdin)
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as pipes:
        pipes.register(process.stdin, selectors.EVENT_WRITE)
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, errors)
        while pipes.get_map():
            for pipe, _ in pipes.select(_TICK_S):
                if pipe.data is None:
                    more = unsent = _send(pipe.fd, unsent)
                else:
                    pipe.data.extend(more := memoryview(os.read(pipe.fd, 65536)))
                if not more:
                    pipes.unregister(pipe.fd)
                    if pipe.data is None:
                        process.stdin.close()
            if pipes.get_map() and (now := time.monotonic()) - ticked >= _TICK_S:
                ticked = now
                yield now - began


def _send(fd: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(fd, unsent[: select.PIPE_BUF]) :]
    except BrokenPipeError:
        return unsent[:0]


@contextmanager
def _signalled_on_close(pipe: int, group: int) -> Iterator[None]:
    if sys.platform == "linux":
        fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
        # Not SIGKILL, since git removes its lock files on this one.
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGTERM)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
    try:
        yield
    finally:
        fcntl.fcntl(pipe, fcntl.F_SETFL, 0)


@contextmanager
def _watcher(pipe: int, pid: int) -> Iterator[None]:
    ender = (sys.executable, "-P", "-m", __name__, str(pid))
    with subprocess.Popen(
        ("/bin/sh", "-c", 'read -r _; exec "$@"', "sh", *ender),
        stdin=pipe,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _must_stop(pid: int, waited_s: float, pass_fds: tuple[int, ...]) -> bool:
    if (cancelled := cancellation.get()) and cancelled.wanted and waited_s > _GRACE_S:
        cancelled.used = True
        return True
    if waited_s < _WIND_DOWN_PATIENCE_S or set(_winding_down).isdisjoint(pass_fds):
        return False
    from foundry.system.process import tree

    # One that works alone is only slow, as in a large repository.
    return any(each.session == pid != each.pid for each in tree.living().values())


def _end(pid: int) -> None:
    from foundry.system.process import tree  # On macOS it loads psutil, which would slow every start.

    tree.Family(pid, identity="", mark=f"helper/{pid}/", session=pid).end()


if __name__ == "__main__":
    _end(int(sys.argv[1]))
