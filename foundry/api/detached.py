"""Running in a process of its own: `detach` in the parent, and `main` in that process."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

import msgspec
import trio

from foundry.actors.messages import Begin
from foundry.api.signals import killed_by_signals
from foundry.errors import FoundryError, UsageError, describe
from foundry.events.store import Store
from foundry.host.loop import Host
from foundry.workspace.gates import BUILTIN_GATES

_OPENED = b"opened"


def detach(store: Store, begin: Begin, env: Mapping[str, str]) -> None:
    """Returns once the run is in the log, so that its id can be used at once."""
    # Unlike msgspec, json can carry a variable whose bytes are not UTF-8.
    first_line = json.dumps(dict(env)).encode() + b"\n"
    told = subprocess.run(
        [sys.executable, "-P", "-m", __name__, store.root],
        input=first_line + msgspec.json.encode(msgspec.structs.replace(begin, embedded=False)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ).stdout
    if not told.endswith(_OPENED):
        raise UsageError(told.decode(errors="replace").strip() or "The run's process ended before it began.")


def main() -> None:
    env = json.loads(sys.stdin.buffer.readline())
    store, begin = Store(Path(sys.argv[1])), msgspec.json.decode(sys.stdin.buffer.read(), type=Begin)
    # The parent waits for this process, so the run goes on in a child that nobody has to reap.
    if os.fork():
        os._exit(0)
    try:
        parent = _leave_parents_pipe(store, begin)
    except (FoundryError, OSError) as error:
        sys.exit(describe(error))
    host = Host(store, begin, BUILTIN_GATES, env)
    reporter = threading.Thread(target=_report_opening, args=(host, parent))
    reporter.start()
    try:
        with killed_by_signals(host.quit):
            trio.run(host.serve)
    except FoundryError as error:
        reporter.join()
        if host.refused:
            os.write(parent, describe(error).encode())
        sys.exit(describe(error))


def _leave_parents_pipe(store: Store, begin: Begin) -> int:
    """Returns a copy that no child inherits. The parent reads until every copy has closed."""
    assert begin.run is not None
    store.open_log().close()
    folder = store.run_folder(begin.run)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "detached.log").open("ab") as own_output:
        parent = os.dup(sys.stdout.fileno())
        for stream in (sys.stdout, sys.stderr):
            os.dup2(own_output.fileno(), stream.fileno())
    return parent


def _report_opening(host: Host, parent: int) -> None:
    """Lets go of the parent's pipe. If the run was refused, the pipe stays for the reason."""
    host.opened.wait()
    if host.refused:
        return
    try:
        os.write(parent, _OPENED)
    except BrokenPipeError:
        host.quit("stopped before it had detached")
    os.close(parent)


if __name__ == "__main__":
    main()
