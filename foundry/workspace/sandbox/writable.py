"""The paths that a sandboxed process may write besides its checkout: caches, temp folders, agents' state."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from foundry.config.harnesses import program_of
from foundry.errors import FoundryError
from foundry.events.spec import Harness, Place
from foundry.events.store import Store
from foundry.home import home_of
from foundry.workspace.files import delete


class Folder(NamedTuple):
    """`default` begins with /, ~, or $XDG_ and a kind. The first of `variables` that is set moves it.

    Only the `inside` names are granted. A folder's ends in a slash.
    """

    default: str
    variables: tuple[str, ...] = ()
    inside: tuple[str, ...] = ("/",)

    def paths(self, environ: Mapping[str, str]) -> list[str]:
        start, _, rest = self.default.partition("/")
        home = home_of(environ)
        top = environ.get(start[1:]) or Path(home, _XDG[start]) if start in _XDG else start and home
        given = next(filter(None, map(environ.get, self.variables)), "").split(os.pathsep)[0]
        folder = given if given.startswith("/") else f"{top}/{rest}"
        return [f"{folder.rstrip('/')}/{name.lstrip('/')}" for name in self.inside]


_XDG = {
    "$XDG_CACHE_HOME": ".cache",
    "$XDG_CONFIG_HOME": ".config",
    "$XDG_DATA_HOME": ".local/share",
    "$XDG_STATE_HOME": ".local/state",
    # Never all of it, since a desktop mounts the user's documents and network shares there.
    "$XDG_RUNTIME_DIR": "/tmp",
}
_PNPM_LOCKS = ("store-operation", "dir", "metadata-mutation", "verify-deps-install", "cargo")
# By the programs that use them. A folder is made only where one of those is installed.
_CACHES = {
    ("sh",): [Folder("$XDG_CACHE_HOME/")],
    ("node", "pnpm"): [
        Folder("~/.npm", ("npm_config_cache", "NPM_CONFIG_CACHE")),
        # With less than all of it, pnpm silently puts its store in the project.
        Folder("$XDG_DATA_HOME/pnpm", ("PNPM_HOME",)),
        Folder("$XDG_STATE_HOME/pnpm"),
    ],
    ("pnpm",): [Folder(f"$XDG_RUNTIME_DIR/pnpm-{kind}-locks-{os.getuid()}") for kind in _PNPM_LOCKS],
    ("just",): [Folder("$XDG_RUNTIME_DIR/just")],
    ("yarn",): [Folder("~/.yarn/berry", ("YARN_GLOBAL_FOLDER",))],
    # Where yarn 1 keeps its cache for root, as in a container.
    ("yarn", "yarnpkg"): [Folder("/usr/local/share/.cache/yarn")] if os.getuid() == 0 else [],
    # Not its list of trusted files.
    ("mise",): [Folder("$XDG_STATE_HOME/mise", ("MISE_STATE_DIR",), ("tracked-configs/",))],
    ("bun",): [Folder("~/.bun", ("BUN_INSTALL",), ("install/cache/",))],
    ("uv",): [Folder("$XDG_DATA_HOME/uv/python", ("UV_PYTHON_INSTALL_DIR",))],
    ("go",): [Folder("~/go", ("GOPATH",), ("pkg/",))],
    ("cargo",): [
        Folder(
            "~/.cargo",
            ("CARGO_HOME",),
            ("registry/", "git/", ".package-cache", ".package-cache-mutate", ".global-cache"),
        )
    ],
    ("rustup",): [
        Folder("~/.rustup", ("RUSTUP_HOME",), ("toolchains/", "downloads/", "tmp/", "update-hashes/"))
    ],
    ("java",): [Folder("~/.m2", (), ("repository/", "wrapper/")), Folder("~/.gradle", ("GRADLE_USER_HOME",))],
    ("dotnet",): [Folder("~/.nuget/packages", ("NUGET_PACKAGES",)), Folder("$XDG_DATA_HOME/NuGet")],
}
_CACHE_VARIABLES = (
    *("PIP_CACHE_DIR", "UV_CACHE_DIR", "POETRY_CACHE_DIR", "PDM_CACHE_DIR", "PRE_COMMIT_HOME"),
    *("COREPACK_HOME", "YARN_CACHE_FOLDER", "npm_config_store_dir", "pnpm_config_store_dir"),
    *("GOCACHE", "GOMODCACHE", "CCACHE_DIR", "SCCACHE_DIR"),
)
# Not all of /dev, where root would find the disks.
_DEVICES = "null zero full random urandom tty ptmx pts mqueue dri kfd dxg kvm fuse"
_OF_MACOS = ("~/Library/Caches", "~/Library/Keychains", "~/Library/pnpm")


class Grants:
    """The paths that one run may write. It has its own `temp`, since shared ones may hold what must stay."""

    def __init__(self, run_id: str, place: Place, store: Store, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self.kept = [Path(place.checkout), Path(place.home or "/"), store.root, Path(place.worktree).parent]
        self._temp_folders = [
            each for each in place.temp_dirs if not Path(each).is_relative_to(place.checkout)
        ]
        users = os.path.realpath(environ.get("TMPDIR") or "/tmp")
        self.temp = Path(
            users if users in self._temp_folders else "/tmp", f"foundry-{run_id.removeprefix('run_')}"
        )

    def shared(self, configured: Iterable[str]) -> list[str]:
        """What every process of the run may write. The `configured` paths are taken as given."""
        self.make_temp()
        devices = [*(f"/dev/{name}" for name in _DEVICES.split()), *map(str, Path("/dev").glob("nvidia*"))]
        caches = [
            *self._caches(),
            *(f"{path}/" for name in _CACHE_VARIABLES if (path := self._environ.get(name))),
        ]
        if sys.platform == "darwin":
            caches += [path for folder in _OF_MACOS for path in Folder(folder).paths(self._environ)]
            caches.append("/private/var/folders/")
        own = [_made(path if Path(path).suffix or path.endswith("/") else f"{path}/") for path in configured]
        temps = (f"{folder}/" for folder in (*self._temp_folders, "/dev/shm"))
        return [str(self.temp), "/proc", *devices, *self.harmless([*temps, *caches]), *own]

    def harmless(self, paths: Iterable[str]) -> list[str]:
        """Makes and lists those that hold nothing which must be kept, since no rule can cut that out."""
        real = ((path, os.path.realpath(path).rstrip("/") + "/") for path in paths if path.startswith("/"))
        return [
            _made(path) for path, top in real if not any(f"{each}/".startswith(top) for each in self.kept)
        ]

    def signing(self) -> list[str]:
        """gpg locks its keys, and may have to start its agent."""
        [keys] = Folder("~/.gnupg", ("GNUPGHOME",)).paths(self._environ)
        return self.harmless(filter(os.path.isdir, (keys, f"/run/user/{os.getuid()}/gnupg/")))

    def remove_temp(self) -> None:
        with suppress(OSError):  # The system clears its temp folders in the end.
            delete(self.temp)

    def make_temp(self) -> None:
        self.temp.mkdir(mode=0o700, exist_ok=True)
        if self.temp.lstat().st_uid != os.getuid():
            raise FoundryError(f"{self.temp} belongs to another user. Have it removed, or set TMPDIR.")

    def _caches(self) -> Iterator[str]:
        search = self._environ.get("PATH")
        for programs, folders in _CACHES.items():
            paths = [path for folder in folders for path in folder.paths(self._environ)]
            are_there = all(map(os.path.exists, paths))
            is_used = are_there or any(shutil.which(program, path=search) for program in programs)
            yield from paths if is_used else filter(os.path.exists, paths)


def _made(path: str) -> str:
    """A rule needs something to hold. What cannot be made could not have been written either."""
    if not os.path.lexists(path.rstrip("/")):
        with suppress(OSError):
            Path(path.rpartition("/")[0]).mkdir(0o700, parents=True, exist_ok=True)
            if not path.endswith("/"):
                Path(path).touch()
    return path.rstrip("/") or "/"


_CLAUDE = Folder("~/.claude", ("CLAUDE_CONFIG_DIR",))
_STATE = {
    "droid": [Folder("~/", ("FACTORY_HOME_OVERRIDE",), (".factory/",))],
    "claude": [_CLAUDE],
    "codex": [Folder("~/.codex", ("CODEX_HOME",))],
    "gemini": [Folder("~/", ("GEMINI_CLI_HOME",), (".gemini/",))],
    "opencode": [Folder("$XDG_DATA_HOME/opencode"), Folder("$XDG_STATE_HOME/opencode")],
}
# OpenCode dies if it cannot make this. It holds plugins and permissions, so it is not granted.
_MUST_EXIST = {"opencode": Folder("$XDG_CONFIG_HOME/opencode")}
_CLAUDE_SANDBOX_NEEDS = ("bwrap", "socat") if sys.platform == "linux" else ()
_USUAL_PLACES = ("~/.", "$XDG_CONFIG_HOME/", "$XDG_DATA_HOME/", "$XDG_STATE_HOME/")


def state_of(harness: Harness, environ: Mapping[str, str], trusted: bool = True) -> list[str]:
    """Where an agent keeps its sessions and sign-in. For an unknown one, the folders that bear its name.

    A repository can name a harness and commit a script, so neither opens a path unless it is `trusted`.
    """
    program = program_of(harness) or ""
    if needed := _MUST_EXIST.get(program):
        with suppress(OSError):  # The agent then says what it lacks.
            Path(needed.paths(environ)[0]).mkdir(parents=True, exist_ok=True)
    if known := _STATE.get(program):
        paths = [path for folder in known for path in folder.paths(environ)]
    else:
        named = (path for place in _USUAL_PLACES for path in Folder(place + harness.name).paths(environ))
        paths = list(filter(os.path.isdir, named)) if trusted else []
    return paths + (_transcript(environ) if trusted or environ.get("FOUNDRY_SCRIPT") else [])


def has_own_sandbox(harness: Harness, worktree: Path, environ: Mapping[str, str]) -> bool:
    """Claude Code's sandbox cannot start inside another, and the user may count on its network rules."""
    if program_of(harness) != "claude":
        return False
    folders = (Path(_CLAUDE.paths(environ)[0]), worktree / ".claude")
    files = [folder / "settings.json" for folder in folders]
    files += [worktree / ".claude/settings.local.json", Path("/etc/claude-code/managed-settings.json")]
    enabled = False
    for file in files:
        with suppress(OSError, ValueError, LookupError, TypeError):
            enabled = json.loads(file.read_bytes())["sandbox"]["enabled"] is True
    # Without these it runs commands unconfined.
    return enabled and all(shutil.which(name, path=environ.get("PATH")) for name in _CLAUDE_SANDBOX_NEEDS)


def _transcript(environ: Mapping[str, str]) -> list[str]:
    """That of the scripted agent, which itself says what is wrong with a script."""
    script = Path(environ["PWD"], environ.get("FOUNDRY_SCRIPT") or ".foundry/script.json")
    with suppress(OSError, ValueError, LookupError, TypeError):
        return list(filter(None, [json.loads(script.read_bytes())["transcript"]]))
    return []
