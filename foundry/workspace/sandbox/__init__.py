"""The sandbox of agents and commands: a list of writable paths, and a git folder of their own."""

import os
import sys
from pathlib import Path

from msgspec.structs import replace

from foundry.errors import UsageError
from foundry.events.spec import Sandbox
from foundry.events.store import Store
from foundry.system.process.confinement import obstacle

_ON_MACOS = 'on macOS it is untested, and so is used only with `sandbox = "require"`'


def choose(wanted: Sandbox, checkout: Path, worktree: Path, store: Store) -> Sandbox:
    """The configured sandbox, with its paths made absolute, and with what will enforce it on this machine."""
    paths = (_absolute(path, checkout) for path in wanted.writable)
    chosen, on_macos = Sandbox(wanted.mode, tuple(paths), pass_env=wanted.pass_env), sys.platform == "darwin"
    if wanted.mode == "off":
        return chosen
    folders = [folder for place in (worktree, store.root) if os.access(folder := _existing(place), os.W_OK)]
    why_not = _ON_MACOS if on_macos and wanted.mode == "auto" else obstacle(folders)
    if not why_not:
        return replace(chosen, by="seatbelt" if on_macos else "landlock")
    if wanted.mode == "require":
        raise UsageError(
            f'Nothing was started, because `sandbox = "require"` is set and {why_not}. '
            'Use a machine that has a sandbox, or set `sandbox = "auto"` to do without.'
        )
    return replace(chosen, why_not=why_not)


def _absolute(path: str, checkout: Path) -> str:
    expanded = os.path.expanduser(path)  # noqa: PTH111 (Path's raises on an unknown ~user)
    try:
        return os.path.realpath(checkout / expanded) + "/" * path.endswith("/")
    except UnicodeEncodeError:
        raise UsageError(
            f"writable: {path!a} cannot be named in this locale. Use a UTF-8 one, such as LC_ALL=C.UTF-8."
        ) from None


def _existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.isdir(each))  # noqa: PTH112 (Path's may raise)
