"""The findings of `foundry doctor`, and its checks of the machine."""

import os
import platform
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

from foundry.events.values import Value
from foundry.text import encodable

OLDEST_GIT = (2, 38)
_GET_GIT = "Install git 2.38 or newer: https://git-scm.com/downloads"


class Finding(Value, frozen=True):
    """A `warning` is still `ok`. `fix` is empty when there is nothing to do."""

    id: str
    label: str
    ok: bool
    detail: str
    fix: str
    warning: bool


class Topic(NamedTuple):
    """One thing that is checked, and the findings that it can have."""

    id: str
    label: str

    def passes(self, detail: str) -> Finding:
        return self._finding(detail, "", ok=True)

    def warns(self, detail: str, fix: str = "") -> Finding:
        return self._finding(detail, fix, ok=True, warning=True)

    def fails(self, detail: str, fix: str) -> Finding:
        return self._finding(detail, fix, ok=False)

    def _finding(self, detail: str, fix: str, *, ok: bool, warning: bool = False) -> Finding:
        # Paths need not be UTF-8, while JSON must be.
        detail, fix = (encodable(text) for text in (detail, fix))
        return Finding(self.id, self.label, ok, detail, fix, warning)


def check_git() -> Finding:
    topic = Topic("git", "Git")
    try:
        said = subprocess.check_output(
            ("git", "--version"), stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, timeout=10
        )
    except FileNotFoundError:
        return topic.fails("git is not on PATH", _GET_GIT)
    except (OSError, subprocess.SubprocessError) as error:
        return topic.fails(f"git does not start: {error}", _GET_GIT)
    words = said.decode(errors="replace").strip()
    version = re.search(r"(\d+)\.(\d+)", words)
    if version is None or (int(version[1]), int(version[2])) < OLDEST_GIT:
        return topic.fails(f"found {words}, and Foundry needs 2.38 or newer", _GET_GIT)
    return topic.passes(words)


def check_os() -> Finding:
    topic, name = Topic("os", "Operating system"), f"{platform.system()} {platform.release()}"
    if sys.platform in ("linux", "darwin"):
        return topic.passes(f"{name}, Python {platform.python_version()}")
    return topic.warns(f"{name} is untested", "Use Linux or macOS.")


def check_path() -> Finding:
    topic = Topic("path", "PATH")
    if not shutil.which("sh"):
        return topic.fails("`sh` is not on PATH, and commands run in it", 'export PATH="$PATH:/usr/bin:/bin"')
    folders = os.get_exec_path()
    if relative := [folder or "." for folder in folders if not folder.startswith("/")]:
        return topic.warns(
            f"relative entries mean another folder in a run's worktree: {', '.join(relative)}",
            "Make them absolute in your shell's profile.",
        )
    return topic.passes(f"{len(folders)} folders, which runs inherit")
