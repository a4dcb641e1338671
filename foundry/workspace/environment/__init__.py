"""The environment of a run's commands, hooks and agents: the user's own, with no way back to the checkout."""

import os
from collections.abc import Mapping
from pathlib import Path

from foundry.config.detect.python import uses_python
from foundry.workspace.environment.python_base import find_python
from foundry.workspace.environment.python_overlay import make_overlay
from foundry.workspace.environment.redirect import Redirect
from foundry.workspace.environment.sharing import unshared
from foundry.workspace.git import REPOSITORY_VARIABLES

_DROPPED = {
    *REPOSITORY_VARIABLES,
    # State of the shell or script runner that started Foundry.
    *("OLDPWD", "CDPATH", "_", "INIT_CWD", "PROJECT_CWD", "MAKEFLAGS", "MFLAGS", "MAKELEVEL"),
    *("npm_command", "npm_execpath", "npm_config_local_prefix", "npm_config_workspace"),
    # Where installers and builds write. Unset, they choose the worktree's .venv, or else `python` on PATH.
    *("VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "__PYVENV_LAUNCHER__"),
    *("POETRY_ACTIVE", "PIPENV_ACTIVE", "PDM_PYTHON", "UV_PROJECT_ENVIRONMENT", "UV_SYSTEM_PYTHON"),
    *("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON"),
    *("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"),
}
_DROPPED_PREFIXES = ("DIRENV_", "npm_package_", "npm_lifecycle_")
_CODE_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
_FIXED = {
    # Nobody is there to page, edit or type a password.
    **dict.fromkeys(("PAGER", "GIT_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "PIP_NO_INPUT": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # A .pyc is checked by size and whole seconds, so it can hide a quick edit.
    "PYTHONDONTWRITEBYTECODE": "1",
    # Packages go to the run's own virtualenvs, or nowhere.
    "PIP_USER": "0",
    "PIP_REQUIRE_VIRTUALENV": "1",
    "POETRY_VIRTUALENVS_CREATE": "true",
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "PDM_VENV_IN_PROJECT": "1",
    "PIPENV_VENV_IN_PROJECT": "1",
}


def run_environment(
    inherited: Mapping[str, str], checkout: Path, worktree: Path, private: Path, scratch: Path | None = None
) -> dict[str, str]:
    """`private` is a folder of the run's own. A second call keeps what was installed there.

    Any caches of its own go to `scratch`.
    """
    checkout, worktree, private = checkout.resolve(), worktree.resolve(), private.resolve()
    holds_home = Path(inherited.get("HOME") or Path.home()).resolve().is_relative_to(checkout)
    redirect = Redirect(checkout, worktree, holds_home, spared=(worktree, private, checkout / ".git"))

    env = {
        name: _redirected(name, value, redirect)
        for name, value in {"PATH": os.defpath, **inherited}.items()
        if not _is_dropped(name, value, redirect)
    }
    env |= _FIXED | {"PWD": str(worktree)}

    overlay = private / "python"
    is_python = uses_python(worktree)
    if not (overlay / "pyvenv.cfg").exists() and (base := find_python(inherited, checkout, ask=is_python)):
        make_overlay(base, overlay, redirect, os.get_exec_path(inherited))
    if (overlay / "pyvenv.cfg").exists():
        # The first two do not exist yet. They take over if setup makes them.
        ahead = (worktree / ".venv", worktree / "venv", overlay)
        env["PATH"] = os.pathsep.join([*(str(folder / "bin") for folder in ahead), env["PATH"]])
    return unshared(env, worktree, scratch or private)


def _is_dropped(name: str, value: str, redirect: Redirect) -> bool:
    if name == "UV_PYTHON":
        return "/" in value  # A version is harmless, while a path names the environment to install into.
    if name == "TMPDIR":
        return redirect.path(value) != value
    return name in _DROPPED or name.startswith(_DROPPED_PREFIXES)


def _redirected(name: str, value: str, redirect: Redirect) -> str:
    if name == "HOME" or (redirect.holds_home and name not in _CODE_PATHS):
        return value
    moved = redirect.value(value)
    if redirect.holds_home and name == "PATH":
        # A tracked folder such as ~/.local/bin also holds programs that git knows nothing of.
        return os.pathsep.join(dict.fromkeys([*moved.split(os.pathsep), *value.split(os.pathsep)]))
    return moved
