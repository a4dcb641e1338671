"""Identifying and ending processes that are known only by a pid in the log. These calls block."""

import logging
import os
import shlex
from collections.abc import Sequence

from foundry.system.process import tree


def identity(pid: int) -> str | None:
    """What tells this process from every other that has had its pid. None if it has exited."""
    process = tree.describe(pid)
    return process.identity if process and not process.dead else None


def describe_self() -> tuple[int, str]:
    own = identity(os.getpid())
    assert own is not None
    return os.getpid(), own


def end_recorded(pid: int, identity: str, command: Sequence[str], run_id: str) -> None:
    """Ends the recorded process with its tree, and whatever carries the run's marker.

    The identity alone decides whether `pid` is still that process. `command` only names it in a
    warning: a stranger can have the same one, and `exec` or a new title changes that of our own.
    """
    process = tree.describe(pid)
    is_recorded = process is not None and process.identity == identity
    session = pid if is_recorded and pid != os.getsid(0) else None
    if survivors := tree.Family(pid, identity, f"{run_id}/", session=session).end():
        logging.getLogger(__name__).warning(
            "Could not end processes %s, left by %r. End them by hand.", survivors, shlex.join(command)
        )
