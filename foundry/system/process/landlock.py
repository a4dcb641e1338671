"""Landlock, with which a Linux thread gives up the right to write outside some paths, for its children too.

The keeper imports this by its file name, so it uses only the standard library.
"""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable

# Before version 2 a confined process could not move a file to another folder.
OLDEST_ABI = 2

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _PR_SET_NO_NEW_PRIVS = 1, 1, 38
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
# Removing, making each kind of file, and moving between folders.
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))
_SCOPE_SIGNAL = 1 << 1

_libc = ctypes.CDLL(None, use_errno=True)
_syscall, _prctl = _libc["syscall"], _libc["prctl"]


def abi() -> int:
    """The kernel's version of Landlock. Raises OSError if it has none, or has it turned off."""
    return _call(_CREATE_RULESET, None, 0, _ASK_VERSION)


def confine(writable: Iterable[str | bytes]) -> None:
    """A rule holds the file or folder that is at its path now, so a path that is missing grants nothing."""
    version = abi()
    of_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    handled = struct.pack("=QQQ", of_files | _CHANGE_FOLDER, 0, _SCOPE_SIGNAL if version >= 6 else 0)
    ruleset = _call(_CREATE_RULESET, handled, len(handled), 0)
    try:
        for path in writable:
            _allow(ruleset, path, of_files)
        _prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        _call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str | bytes, of_files: int) -> None:
    try:
        target = os.open(path, os.O_PATH)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return
    try:
        rights = of_files | (_CHANGE_FOLDER if stat.S_ISDIR(os.fstat(target).st_mode) else 0)
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
    finally:
        os.close(target)


def _call(*arguments: int | bytes | None) -> int:
    result: int = _syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
