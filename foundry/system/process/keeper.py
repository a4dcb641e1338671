"""The keeper: a parent process that ends its child's whole tree, even if Foundry dies. See `children.py`.

One server runs for each run, and forks a keeper for each child. Both inherit the run's lock, so the
run counts as live until the last leftover is gone.

The server's stdin is a socket. Each byte on it carries four descriptors (a link to Foundry, and the
child's stdin, stdout and stderr) and is answered with a byte. The keeper reads a request from the
link (its size in 8 bytes, then marshalled argv, cwd, env, mark and writable paths). Unless those are None, it
confines itself to them before it starts the child. It reports on the link in lines:

    failed ERRNO CULPRIT        the child could not start, because of its cwd, program or sandbox
    started PID IDENTITY
    exited STATUS               the child itself is over
    clear                       so is everything that it started

When the link closes, on purpose or because Foundry died, the keeper ends the child's whole tree.

Usage: python -I -S keeper.py LOCK_FD subreaper|portable IMPORT_PATH...
"""

import _socket  # `socket` and `typing` are slow to import.
import errno
import marshal
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from foundry.system.process import landlock, tree
else:
    sys.path.extend(sys.argv[3:])
    import tree

    if sys.platform == "linux":
        import landlock

PR_SET_CHILD_SUBREAPER = 36
SURVIVED_SIGNALS = (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM, signal.SIGPIPE)


class Reaper:
    """Collects the children of this process, adopted ones too."""

    def __init__(self, on_exit: Callable[[int, int], None], *, wake_stopped: bool = False) -> None:
        self._on_exit = on_exit
        self._flags = os.WNOHANG | (os.WUNTRACED if wake_stopped else 0)
        self.pipe = os.pipe()
        os.set_blocking(self.pipe[1], False)
        signal.set_wakeup_fd(self.pipe[1], warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def wait(self, *fds: int) -> bool:
        """Sleeps until a child changes state or one of `fds` is readable. Returns true for the latter."""
        ready = select.select([self.pipe[0], *fds], [], [])[0]
        if self.pipe[0] in ready:
            os.read(self.pipe[0], 4096)
        return any(fd in ready for fd in fds)

    def reap(self) -> bool:
        """Returns whether any child is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, self._flags)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if os.WIFSTOPPED(status):
                os.kill(pid, signal.SIGCONT)
            else:
                self._on_exit(pid, os.waitstatus_to_exitcode(status))

    def descendants(self) -> list[int] | None:
        """None once there are none. A scan can miss one that is forking, so `waitpid` decides that."""
        return tree.with_descendants({os.getpid()}, tree.living())[1:] if self.reap() else None


class Keeper:
    """The parent of one child and, as a subreaper, of every orphan that the child leaves."""

    def __init__(self, link: int, adopts_orphans: bool) -> None:
        self._link = link
        self._adopts_orphans = adopts_orphans
        self._reaper = Reaper(self._on_exit)
        self._child: int | None = None

    def run(self, stdio: list[int]) -> None:
        with open(self._link, "rb", closefd=False) as link:
            try:
                argv, cwd, env, mark, writable = marshal.loads(link.read(int.from_bytes(link.read(8))))
            except (EOFError, ConnectionError):
                return  # The spawn was cancelled.
        if not (self._confine(writable) and (pid := self._start(argv, cwd, env, stdio))):
            return
        self._child = pid
        identity = process.identity if (process := tree.describe(pid)) else "unknown"
        pipe = tree.input_pipe(pid)
        report(self._link, f"started {pid} {identity}")
        if self._adopts_orphans:
            while self._reaper.reap() and not self._reaper.wait(self._link):
                pass
            find: Callable[[], list[int] | None] = self._reaper.descendants
        else:
            find = self._keep_family(tree.Family(pid, identity, mark, session=pid))
        is_agent = mark.endswith(tree.AGENT)
        survivors = tree.end_all(find, lambda pids: tree.agent_parts(pids, pid, pipe) if is_agent else [])
        if survivors:
            print(f"foundry: could not end processes {survivors}. End them by hand.", file=sys.stderr)
        report(self._link, "clear")

    def _keep_family(self, family: tree.Family) -> Callable[[], list[int] | None]:
        """Waits for the link to close. Returns the way to find what is left."""

        def members() -> list[int] | None:
            found = family.members()
            return found if self._reaper.reap() or found else None

        while not self._reaper.wait(self._link):
            if not self._reaper.reap():
                family.members()  # Lets go of the child's session if it is empty.
        return members

    def _confine(self, writable: list[bytes] | None) -> bool:
        try:
            if writable is not None:
                landlock.confine(writable)
        except OSError as error:
            report(self._link, f"failed {error.errno} sandbox")
            return False
        return True

    def _start(self, argv: list[bytes], cwd: bytes, env: dict[bytes, bytes], stdio: list[int]) -> int | None:
        stdin, stdout, stderr = stdio
        try:
            # Kept, since a Popen that is dropped would reap its child behind the reaper's back.
            self._popen = subprocess.Popen(
                argv, stdin=stdin, stdout=stdout, stderr=stderr, cwd=cwd, env=env, start_new_session=True
            )
        except OSError as error:
            report(self._link, f"failed {error.errno} {'cwd' if error.filename == cwd else 'program'}")
            return None
        except ValueError:  # A NUL byte, or a variable's name with "=" in it.
            report(self._link, f"failed {errno.EINVAL} program")
            return None
        for fd in stdio:
            os.close(fd)
        return self._popen.pid

    def _on_exit(self, pid: int, status: int) -> None:
        if pid == self._child:
            self._child = None
            report(self._link, f"exited {status}")


def report(link: int, line: str) -> None:
    try:
        os.write(link, f"{line}\n".encode())
    except OSError:
        return  # Foundry is gone, and the tree must still be ended.


def receive(control: _socket.socket) -> list[int]:
    """The descriptors of the next child. Empty once Foundry has closed the socket."""
    try:
        _, ancillary, _, _ = control.recvmsg(1, _socket.CMSG_SPACE(4 * 4))
        fds = [fd for _, _, data in ancillary for fd in memoryview(data).cast("i")]
        if fds:
            control.send(b"+")
    except ConnectionError:
        return []
    for fd in fds:
        os.set_inheritable(fd, False)
    return fds


def serve(adopt_orphans: Callable[[], bool]) -> None:
    """Forks keepers until Foundry closes the socket, then waits until nothing of the run is left."""
    keepers: set[int] = set()
    reaper = Reaper(lambda pid, _: keepers.discard(pid), wake_stopped=True)
    control = _socket.socket(fileno=0)
    adopt_orphans()  # What a killed keeper leaves comes here, and ends with the run.
    while True:
        reaper.reap()
        if not reaper.wait(0):
            continue
        if not (fds := receive(control)):
            break
        try:
            pid = os.fork()
        except OSError as error:
            report(fds[0], f"failed {error.errno} program")
        else:
            if pid == 0:
                os.dup2(1, 0)
                keeper = Keeper(fds[0], adopt_orphans())
                for fd in reaper.pipe:
                    os.close(fd)
                keeper.run(fds[1:])
                os._exit(0)
            keepers.add(pid)
        for fd in fds:
            os.close(fd)
    while reaper.reap() and keepers:
        reaper.wait()
    tree.end_all(reaper.descendants, tree.under_agents)


def main() -> None:
    lock_fd, mode = sys.argv[1:3]
    os.set_inheritable(int(lock_fd), False)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # Exec resets a handler but keeps a signal ignored, so none is left ignored, even if it came that way.
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, (lambda *_: None) if number in SURVIVED_SIGNALS else signal.SIG_DFL)
    if mode == "subreaper":
        import ctypes

        prctl, on = ctypes.CDLL(None).prctl, ctypes.c_ulong(1)
        serve(lambda: bool(prctl(PR_SET_CHILD_SUBREAPER, on, 0, 0, 0) == 0))
    else:
        import psutil  # noqa: F401 (once here, not in every keeper)

        serve(lambda: False)
    os._exit(0)


if __name__ == "__main__":
    main()
