"""Runs the `foundry` command in a fork of a process that has already imported it.

Importing is a third of a short run, and most of any other command. A fork is still a process of its own, with
its own environment, folder, pipes and exit code.

Each byte on the server's stdin carries four descriptors: a link to the client, and the command's stdin,
stdout and stderr. The link brings the request, and takes back a line each for the pid and the exit code.
"""

import gc
import importlib
import io
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import traceback
from functools import cache
from pathlib import Path

import foundry

# Python and the C library read these once, when a process starts.
READ_AT_START = ("PYTHON", "LC_", "LANG", "LOCPATH", "LD_", "TZ")
# The fleet's dependency is optional, and the others are programs that stand outside the package.
NOT_LOADED = ("foundry.fleet", "foundry.system.process.keeper", "foundry.workspace.proof.runners.hooks")


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


# No test inherits PYTHONPATH.
_USUAL = {name: value for name, value in _read_at_start(os.environ).items() if name != "PYTHONPATH"}


def can_run(env):
    """On macOS, the system's libraries do not survive a fork."""
    return sys.platform == "linux" and _read_at_start(env) == _USUAL


def run(arguments, cwd, env):
    """As `subprocess.run`, with an empty stdin and the output as text."""
    link, theirs = socket.socketpair()
    (stdin, typed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
    with link, link.makefile("rb") as replies, io.FileIO(out) as out, io.FileIO(err) as err:
        given = [theirs.detach(), stdin, stdout, stderr]
        socket.send_fds(_server()[1], [b"+"], given)
        for fd in (*given, typed):
            os.close(fd)
        link.sendall(marshal.dumps((arguments, os.path.abspath(cwd), env)))  # noqa: PTH100
        link.shutdown(socket.SHUT_WR)
        pid = int(replies.readline())
        try:
            texts = _read_all(out, err)
            return subprocess.CompletedProcess(arguments, int(replies.readline()), *texts)
        except BaseException:
            # Unless its exit has been reported, since the pid may then be another's.
            if not select.select([link], [], [], 0)[0]:
                os.kill(pid, signal.SIGKILL)
            raise


def _read_all(*pipes):
    read, waiting = {pipe: io.BytesIO() for pipe in pipes}, list(pipes)
    while waiting:
        for pipe in select.select(waiting, [], [])[0]:
            if not read[pipe].write(pipe.read(65536)):
                waiting.remove(pipe)
    return [io.TextIOWrapper(io.BytesIO(each.getvalue())).read() for each in read.values()]


@cache
def _server():
    """It ends with this process, when the socket closes. It has none of any test's variables."""
    ours, theirs = socket.socketpair()
    with theirs:
        return subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, cwd="/", env=_USUAL), ours


def modules():
    root = Path(foundry.__file__).parent
    paths = (path.relative_to(root.parent).with_suffix("") for path in sorted(root.rglob("*.py")))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    return [name for name in names if not name.startswith(NOT_LOADED)]


def _serve():
    gc.disable()
    for name in modules():
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while fds := _receive():
        if os.fork() == 0:
            try:
                _attend(*fds)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        for fd in fds:
            os.close(fd)


def _receive():
    with socket.socket(fileno=os.dup(0)) as control:
        return socket.recv_fds(control, 1, 4)[1]


def _attend(link, *stdio):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with io.FileIO(link, closefd=False) as file:
        request = marshal.loads(file.readall())
    if (pid := os.fork()) == 0:
        for number, fd in enumerate(stdio):
            os.dup2(fd, number)
    for fd in stdio:
        os.close(fd)
    if pid == 0:
        os.close(link)
        _become(*request)
    os.write(link, b"%d\n" % pid)
    os.write(link, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _become(arguments, cwd, env):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[:] = ["foundry", *arguments]
    # The server's own streams remember what kind of file they were opened on.
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        buffering, errors = 1 if name == "stderr" else -1, getattr(sys, name).errors
        stream = open(fd, "w" if fd else "r", buffering, errors=errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    sys.modules["foundry.__main__"].main()


if __name__ == "__main__":
    _serve()
