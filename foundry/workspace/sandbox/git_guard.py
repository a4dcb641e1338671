"""The git settings that stop a push which nobody approved. They can change while an agent is running.

The throwaway git folder includes them. So does every git that has the run's environment, which covers the
user's checkout, submodules, and fresh clones of a remote.
"""

import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from foundry.workspace.files import write_atomically
from foundry.workspace.git_config import Setting, config_file
from foundry.workspace.sandbox.scratch_git import ScratchGit

RELAY = (sys.executable, "-I", "-S", str(Path(__file__).with_name("push_relay.py")))

_REFUSAL = (
    "Foundry stopped this push, which nobody approved. An agent must run `git push` itself, and a phase must "
    "name it in its command or have `sandbox = false`"
)
_SIGNING = ("commit.gpgsign", "tag.gpgsign")
_REMOTE_URL = re.compile(r"remote\.(.*)\.(push)?url")


class GitGuard:
    def __init__(self, git: ScratchGit) -> None:
        self._git = git
        self._here = git.guard.with_name("git-guard-here")

    def variables(self, inherited: str) -> dict[str, str]:
        """Not GIT_CONFIG_KEY_0, since agents withhold variables whose names look like a secret's."""
        path = str(self._git.guard).replace("'", "'\\''")
        return {"GIT_CONFIG_PARAMETERS": f"{inherited} 'include.path={path}'".lstrip()}

    @property
    def signs(self) -> bool:
        """Whether the user has git set up to sign."""
        return any(key in (*_SIGNING, "user.signingkey") for _, (key, _) in self._git.settings)

    def local_remotes(self, users_checkout: Path) -> dict[str, str]:
        """The folder of each remote on this machine, by the path that git gives for it."""
        paths = (path for _, url in self._remotes() if (path := _local_path(url)))
        return {path: str(users_checkout / Path(path).expanduser()) for path in paths}

    def set(self, *, may_push: bool, may_sign: bool, relay: Path | None = None) -> None:
        """A push to a local remote goes through the socket `relay`, since the sandbox would refuse it."""
        common = re.sub(r"[\\*?[]", r"\\\g<0>", str(self._git.common_dir))
        anywhere: list[Setting] = [
            (f"includeIf.gitdir:{common}{end}.path", str(self._here)) for end in ("", "/")
        ]
        here: list[Setting] = []
        relayed: list[Setting] = []
        if not may_push:
            # Only `git push` reads this key, and it dies with any value that it does not know.
            here.append(("push.recurseSubmodules", _REFUSAL))
            urls = (url for _, url in self._remotes() if not _local_path(url))
            anywhere += [(f"url./{_REFUSAL.partition('.')[0]}/.pushInsteadOf", url) for url in urls]
        elif relay:
            program = shlex.join([*RELAY, "connect", str(relay)])
            relayed = [
                (f"remote.{name}.receivepack", program) for name, url in self._remotes() if _local_path(url)
            ]
        if not may_sign:
            signed = (key for _, (key, _) in self._git.settings if key in _SIGNING)
            anywhere += [(key, "false") for key in signed]
        write_atomically(self._git.relay, config_file(relayed))
        write_atomically(self._here, config_file(here))
        write_atomically(self._git.guard, config_file(anywhere))

    def lift(self) -> None:
        write_atomically(self._git.guard, config_file(self._git.inheritance))

    def _remotes(self) -> Iterator[tuple[str, str]]:
        """The name and URL to which each pushes."""
        found = [
            (match, url)
            for _, (key, url) in self._git.settings
            if url and (match := _REMOTE_URL.fullmatch(key))
        ]
        with_own = {match[1] for match, _ in found if match[2]}
        return ((match[1], url) for match, url in found if match[2] or match[1] not in with_own)


def _local_path(url: str) -> str | None:
    """As git tells: a colon before the first slash makes it a URL or a host's name."""
    if url.startswith("file://"):
        return unquote(url.removeprefix("file://"))
    return None if ":" in url.partition("/")[0] else url
