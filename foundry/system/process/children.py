"""Starting processes that cannot outlive the run. This is Foundry's side of `keeper.py`."""

import errno
import marshal
import os
import signal
import socket
import subprocess
import sys
from array import array
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import trio
from trio.lowlevel import FdStream

from foundry.system.process import tree
from foundry.system.process.confinement import under_seatbelt
from foundry.system.process.jobs import Jobs
from foundry.system.threads import in_thread
from foundry.system.tokens import without_tokens

# Set to anything, this makes Linux do without a subreaper as macOS must, so that tests can cover both.
FORCE_PORTABLE = "FOUNDRY_PORTABLE_KEEPER"


class Child:
    """A process under a keeper. Only one that was spawned with `talk` has `stdin` and `stderr`."""

    pid: int
    identity: str
    stdin: trio.abc.SendStream
    stdout: trio.abc.ReceiveStream
    stderr: trio.abc.ReceiveStream

    def __init__(
        self, command: Sequence[str], mark: str, link: socket.socket, on_close: Callable[["Child"], None]
    ) -> None:
        self.command = tuple(command)
        self._mark = mark
        self._link = trio.socket.from_stdlib_socket(link)
        self._on_close = on_close
        self._streams: list[FdStream] = []
        self._reading = trio.Lock()
        self._unread = b""
        self._reports: dict[str, list[str]] = {}
        self._keeper_gone = False

    async def wait(self) -> int:
        """Waits for the process itself, whatever still holds its pipes. A signal gives a negative status."""
        await self._read_until("exited")
        # The true status is lost with a killed keeper.
        return -signal.SIGKILL if self._status is None else self._status

    async def end(self) -> int | None:
        """Ends the whole tree, even in a cancelled scope. Returns the status, unless it was lost."""
        _hang_up(self._link)
        with trio.CancelScope(shield=True):
            await self._read_until("clear")
        return self._status

    async def watch_jobs(self, engines: Collection[str]) -> Jobs:
        """What runs by now is never taken for a job."""
        return await in_thread(
            Jobs, self.pid, self.identity, None if _adopts_orphans() else self._mark, engines
        )

    async def aclose(self) -> None:
        """Ends the tree if need be, and closes our ends of its pipes."""
        await self.end()
        self._link.close()
        for stream in self._streams:
            stream.close()
        self._on_close(self)

    @property
    def _status(self) -> int | None:
        return int(self._reports["exited"][0]) if "exited" in self._reports else None

    def _open_pipes(self, talk: bool, theirs: ExitStack) -> list[int]:
        """Keeps our ends. Returns the child's stdin, stdout and stderr, which `theirs` will close."""

        def pipe(*, we_write: bool = False) -> tuple[FdStream, int]:
            ours, other = os.pipe()[:: -1 if we_write else 1]
            theirs.callback(os.close, other)
            self._streams.append(FdStream(ours))
            return self._streams[-1], other

        self.stdout, stdout = pipe()
        if not talk:
            nothing = os.open(os.devnull, os.O_RDONLY)
            theirs.callback(os.close, nothing)
            return [nothing, stdout, stdout]
        self.stdin, stdin = pipe(we_write=True)
        self.stderr, stderr = pipe()
        return [stdin, stdout, stderr]

    async def _start(self, cwd: Path, env: Mapping[str, str], writable: Sequence[str] | None) -> None:
        marks = " ".join([*env.get(tree.MARKER, "").split(), self._mark])
        variables = {os.fsencode(k): os.fsencode(v) for k, v in {**env, tree.MARKER: marks}.items()}
        command: Sequence[str] = self.command
        if writable is not None and sys.platform == "darwin":
            command, writable = under_seatbelt(command, writable), None
        argv = [os.fsencode(word) for word in command]
        paths = None if writable is None else [os.fsencode(path) for path in writable]
        request = marshal.dumps((argv, os.fsencode(cwd.absolute()), variables, self._mark, paths))
        unsent = memoryview(len(request).to_bytes(8) + request)
        with suppress(OSError, trio.ClosedResourceError):  # The reports say what went wrong.
            while unsent:
                unsent = unsent[await self._link.send(unsent) :]
        await self._read_until("started")
        match self._reports:
            case {"started": [pid, identity]}:
                self.pid, self.identity = int(pid), identity
            case {"failed": [code, culprit]}:
                name = {"cwd": str(cwd), "sandbox": "the sandbox"}.get(culprit, self.command[0])
                raise OSError(int(code), os.strerror(int(code)), name)
            case _:
                raise _keepers_gone()

    async def _read_until(self, report: str) -> None:
        """Tasks take turns to read, and each finds in `_reports` what the others have read."""
        await trio.lowlevel.checkpoint()
        while report not in self._reports and not self._keeper_gone:
            async with self._reading:
                if report not in self._reports and not self._keeper_gone:
                    await self._read()

    async def _read(self) -> None:
        received = await _receive(self._link)
        *lines, self._unread = (self._unread + received).split(b"\n")
        for line in lines:
            report, *details = line.decode().split()
            self._reports[report] = details
        if received:
            return
        if "started" in self._reports and "clear" not in self._reports:
            # The keeper was killed. Whatever this misses falls to the server, and ends with the run.
            pid, identity = self._reports["started"]
            session = None if "exited" in self._reports else int(pid)
            await in_thread(tree.Family(int(pid), identity, self._mark, session=session).end)
        self._keeper_gone = True


class Keepers:
    """Starts the processes of one run. They end with `aclose`, or with this process however it dies."""

    def __init__(self, lock_fd: int, run_id: str) -> None:
        self._lock_fd = lock_fd
        self._run_id = run_id
        self._server: tuple[subprocess.Popen[bytes], trio.socket.SocketType] | None = None
        self._talking = trio.Lock()
        self._unanswered = 0
        self._children: set[Child] = set()
        self._closed = False

    def start(self) -> None:
        """Launches the server without waiting for it."""
        if self._closed:
            raise _keepers_gone()
        if self._server:
            return
        here = Path(__file__).absolute().parent
        mode = "subreaper" if _adopts_orphans() else "portable"
        psutil = find_spec("psutil")
        assert psutil and psutil.origin
        arguments = [str(self._lock_fd), mode, here, Path(psutil.origin).parent.parent]
        ours, theirs = socket.socketpair()
        with ours, theirs:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", here / "keeper.py", *map(str, arguments)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                pass_fds=[self._lock_fd],
                cwd="/",
                # A child can read its keeper's.
                env=without_tokens(os.environ),
                start_new_session=True,
            )
            self._server = process, trio.socket.from_stdlib_socket(ours.dup())

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        talk: bool,
        writable: Sequence[str] | None = None,
    ) -> Child:
        """Starts `argv`, or raises OSError. Without `talk`, stdin is empty and stderr joins stdout.

        With `talk` it counts as an agent, and is ended without a grace period (see `tree.end_all`).
        With `writable`, it can write nowhere else.
        """
        self.start()
        ours, link = socket.socketpair()
        mark = f"{self._run_id}/{os.urandom(6).hex()}{tree.AGENT if talk else '/'}"
        child = Child(argv, mark, ours, self._children.discard)
        self._children.add(child)
        try:
            with link, ExitStack() as theirs:
                await self._hand_over([link.fileno(), *child._open_pipes(talk, theirs)])
            await child._start(cwd, env, writable)
        except BaseException:
            await child.aclose()
            raise
        return child

    async def aclose(self) -> None:
        """Ends every tree and the server, even in a cancelled scope."""
        self._closed = True
        if not self._server:
            return
        process, control = self._server
        for child in self._children:
            _hang_up(child._link)  # All at once, so that they share one grace period.
        with trio.CancelScope(shield=True):
            for child in list(self._children):
                await child.aclose()
            async with self._talking:
                _hang_up(control)
                while await _receive(control):
                    pass
                control.close()
        process.wait()  # Its socket closed because it is exiting.

    async def _hand_over(self, fds: list[int]) -> None:
        assert self._server
        _, control = self._server
        async with self._talking:
            try:
                await control.sendmsg([b"+"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", fds))])
            except ConnectionError as error:
                raise _keepers_gone() from error
            # macOS can lose a socket that its sender closes in transit, so wait until it has arrived.
            # Answers are counted because a cancelled spawn leaves its own unread.
            self._unanswered += 1
            while self._unanswered:
                if not (answers := await _receive(control)):
                    raise _keepers_gone()
                self._unanswered -= len(answers)


def _adopts_orphans() -> bool:
    return sys.platform == "linux" and not os.environ.get(FORCE_PORTABLE)


def _hang_up(connection: trio.socket.SocketType) -> None:
    with suppress(OSError):  # One end or the other is closed already.
        connection.shutdown(socket.SHUT_WR)


async def _receive(connection: trio.socket.SocketType) -> bytes:
    """Empty once either end has closed."""
    if connection.fileno() < 0:
        return b""
    try:
        return await connection.recv(4096)
    except (ConnectionError, trio.ClosedResourceError):
        return b""


def _keepers_gone() -> OSError:
    return OSError(errno.EPIPE, "The process that starts this run's commands has ended")
