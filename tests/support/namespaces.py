"""Launchers that start a command in a user namespace, on Linux.

Usage: python namespaces.py ID FOLDER COMMAND...

The command runs with that user and group id. Unless FOLDER is empty, it sees a new disk of 4 MB there.
"""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

_NEW_USER, _NEW_MOUNTS = 0x10000000, 0x20000


def as_a_user():
    """For root, the same files under another id, and without root's privileges."""
    return _checked(1000, "") if os.geteuid() == 0 else ()


def with_a_small_disk(folder):
    return _checked(0, folder)


def _launcher(number, folder):
    return sys.executable, "-I", "-S", __file__, str(number), str(folder)


def _checked(number, folder):
    import pytest  # The script runs without it.

    if refusal := _refusal(number, bool(folder)):
        pytest.skip(f"needs Linux's user namespaces: {refusal}")
    return _launcher(number, folder)


@cache
def _refusal(number, mounts):
    with tempfile.TemporaryDirectory() as folder:
        command = [*_launcher(number, folder if mounts else ""), "true"]
        tried = subprocess.run(command, capture_output=True, text=True)
    return tried.returncode and tried.stderr.splitlines()[-1]


def _call(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        sys.exit(f"{name}: {os.strerror(ctypes.get_errno())}")


def _main(number, folder, *command):
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _NEW_USER | (_NEW_MOUNTS if folder else 0))
    for name, text in {
        "setgroups": "deny",
        "uid_map": f"{number} {user} 1",
        "gid_map": f"{number} {group} 1",
    }.items():
        Path("/proc/self", name).write_text(text)
    if folder:
        _call("mount", b"tmpfs", os.fsencode(folder), b"tmpfs", ctypes.c_ulong(0), b"size=4m")
    # Python ignores these, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    _main(*sys.argv[1:])
