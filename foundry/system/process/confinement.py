"""Whether this machine can confine a process's writes: with Landlock on Linux, or Seatbelt on macOS."""

import errno
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_SEATBELT = "/usr/bin/sandbox-exec"
_NO_LANDLOCK = {
    errno.ENOSYS: "this kernel has no Landlock, or a container hides it",
    errno.EOPNOTSUPP: "Landlock is turned off in this kernel (see its `lsm=` option)",
    errno.E2BIG: "Foundry itself is inside too many sandboxes",
}


def obstacle(folders: Sequence[Path]) -> str:
    """Why a sandbox that opens these folders would not work. Empty if a trial shows that it does."""
    if sys.platform == "darwin":
        return _try_seatbelt(folders)
    # Landlock confines only the thread that asks, and this one ends with the trial.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_try_landlock, folders).result()


def under_seatbelt(argv: Sequence[str], writable: Sequence[str]) -> list[str]:
    """Paths go in as parameters, so that none can be read as part of the profile."""
    allowed = "".join(f' (subpath (param "P{number}"))' for number in range(len(writable)))
    profile = f'(version 1) (allow default) (deny file-write*) (allow file-write* (subpath "/dev"){allowed})'
    parameters = (f"-DP{number}={os.path.realpath(path)}" for number, path in enumerate(writable))
    return [_SEATBELT, "-p", profile, *parameters, *argv]


def _try_landlock(folders: Sequence[Path]) -> str:
    from foundry.system.process import landlock

    try:
        if landlock.abi() < landlock.OLDEST_ABI:
            return "this kernel's Landlock is too old (Linux 5.19 or newer has a usable one)"
        landlock.confine(map(str, folders))
    except OSError as error:
        return _NO_LANDLOCK.get(error.errno or 0, f"Landlock cannot be used ({error.strerror})")
    for folder in folders:
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except PermissionError:
            return f"Landlock cannot allow writes on the file system of {folder}"
    try:
        os.close(os.open(os.devnull, os.O_WRONLY))
    except PermissionError:
        return ""
    return "Landlock let a write through"


def _try_seatbelt(folders: Sequence[Path]) -> str:
    script = 'inside=$(mktemp "$1/.foundry-XXXXXX") && rm "$inside" && ! touch "$2/outside"'
    with tempfile.TemporaryDirectory() as outside:
        argv = under_seatbelt(["sh", "-c", script, "sh", str(folders[0]), outside], [*map(str, folders)])
        trial = subprocess.run(argv, capture_output=True, text=True, errors="replace")
    return f"sandbox-exec did not confine a trial: {trial.stderr.strip()}" if trial.returncode else ""
