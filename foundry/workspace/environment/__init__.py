"""The environment of a run's commands, hooks and agents: the user's own, with no way back to the checkout."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from foundry.config.detect.python import uses_python
from foundry.config.project_files import read_toml, read_yaml, strings, table
from foundry.home import home_of
from foundry.workspace.environment.redirect import Redirect
from foundry.workspace.environment.tools import managers_first, search_path
from foundry.workspace.environment.virtualenv import BasePython, find_python, make_overlay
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
_MISE_TRUSTS = "MISE_TRUSTED_CONFIG_PATHS"
_CODE_PATHS = ("PYTHONPATH", "NODE_PATH")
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

# Not `clone` or `clone-or-copy`, which may fall back to hard links.
_COPYING = {
    "UV_LINK_MODE": "copy",
    "YARN_NM_MODE": "classic",
    "BUN_INSTALL_GLOBAL_STORE": "0",
    "pnpm_config_package_import_method": "copy",
    "pnpm_config_enable_global_virtual_store": "false",
}


def run_environment(
    inherited: Mapping[str, str],
    checkout: Path,
    worktree: Path,
    private: Path,
    scratch: Path | None = None,
    package: str = "",
    pythons: dict[Path, BasePython] | None = None,
) -> dict[str, str]:
    """`private` is a folder of the run's own. A second call keeps what was installed there.

    Any caches of its own go to `scratch`. A `package`'s virtualenv comes before the root's.
    The calls of one launch share `pythons`, so that each interpreter is asked only once.
    """
    checkout, worktree, private = checkout.resolve(), worktree.resolve(), private.resolve()
    holds_home = home_of(inherited).resolve().is_relative_to(checkout)
    redirect = Redirect(checkout, worktree, holds_home, spared=(worktree, private, checkout / ".git"))

    env = {
        name: _redirected(name, value, redirect)
        for name, value in inherited.items()
        if not _is_dropped(name, value, redirect)
    }
    users = os.get_exec_path(inherited)
    search = search_path(users, redirect, private / "tools")
    env |= _FIXED | {"PWD": str(worktree), "PATH": os.pathsep.join(search)} | _trust(env, worktree)

    overlay, projects = private / "python", list(dict.fromkeys((package, "")))
    if not (overlay / "pyvenv.cfg").exists():
        is_python = any(uses_python(worktree / folder) for folder in projects)
        folders, answers = [checkout / folder for folder in projects], {} if pythons is None else pythons
        if base := find_python(inherited, folders, ask=is_python, answers=answers):
            make_overlay(base, overlay, redirect, users, projects)
    if (overlay / "pyvenv.cfg").exists():
        # These do not exist yet. They take over if setup makes them.
        made = (worktree / folder / name / "bin" for folder in projects for name in (".venv", "venv"))
        ahead = (*managers_first(users, redirect, private / "tools"), *made, overlay / "bin")
        env["PATH"] = os.pathsep.join([*map(str, ahead), *search])
    return unshared(env, worktree, scratch or private)


def _trust(env: Mapping[str, str], tree: Path) -> dict[str, str]:
    """mise reads no configuration at a path that it has not been told to trust."""
    home = Path(env.get("XDG_CONFIG_HOME") or home_of(env) / ".config")
    file = env.get("MISE_GLOBAL_CONFIG_FILE") or Path(
        env.get("MISE_CONFIG_DIR") or home / "mise", "config.toml"
    )
    # The variable takes the place of this setting.
    configured = strings(table(read_toml(Path(file)), "settings").get("trusted_config_paths"))
    users = [env[_MISE_TRUSTS]] if env.get(_MISE_TRUSTS) else configured
    return {_MISE_TRUSTS: os.pathsep.join([*users, str(tree)])}


def _is_dropped(name: str, value: str, redirect: Redirect) -> bool:
    if name == "UV_PYTHON":
        return "/" in value  # A version is harmless, while a path names the environment to install into.
    if name == "TMPDIR":
        return redirect.path(value) != value
    return name in _DROPPED or name.startswith(_DROPPED_PREFIXES)


def _redirected(name: str, value: str, redirect: Redirect) -> str:
    stays = name == "HOME" or (redirect.holds_home and name not in _CODE_PATHS)
    return value if stays else redirect.value(value)


def unshared(env: Mapping[str, str], tree: Path, private: Path) -> dict[str, str]:
    """`env`, with installers copying from their caches and Cargo building inside `tree`."""
    forced = _COPYING | _private_caches(env, tree, private) | _cargo_folders(env, tree)
    # Only where it is needed, since programs that were compiled with bun read this too.
    if shutil.which("bun", path=env["PATH"]):
        forced["BUN_OPTIONS"] = f"{env.get('BUN_OPTIONS', '')} --backend=copyfile".lstrip()
    # pnpm read npm's prefix before version 11. npm itself warns of a key that it does not know.
    if any(tree.glob("pnpm-*.yaml")) or shutil.which("pnpm", path=env["PATH"]):
        forced["npm_config_package_import_method"] = "copy"
    # npm and pnpm read their variables in either case.
    taken = {name.lower() for name in forced}
    return {name: value for name, value in env.items() if name.lower() not in taken} | forced


def _private_caches(env: Mapping[str, str], tree: Path, private: Path) -> dict[str, str]:
    """For the settings that no variable can overrule. A link to the tree's own cache is harmless."""
    caches = {}
    pdm = (
        tree / "pdm.toml",
        Path(env.get("PDM_CONFIG_FILE") or platformdirs.user_config_path("pdm") / "config.toml"),
        platformdirs.site_config_path("pdm") / "config.toml",
    )
    if any(table(read_toml(file), "install").get("cache") for file in pdm):
        caches["PDM_CACHE_DIR"] = str(private / "pdm")
    if read_yaml(tree / "pnpm-workspace.yaml").get("packageImportMethod") in ("hardlink", "auto"):
        caches["npm_config_store_dir"] = str(private / "pnpm")
    return caches


def _cargo_folders(env: Mapping[str, str], tree: Path) -> dict[str, str]:
    """Nothing unless a setting leads out of the tree, since no variable can say "the default"."""
    home = Path(env.get("CARGO_HOME") or home_of(env) / ".cargo")
    places = (*(folder / ".cargo" for folder in (tree, *tree.parents)), home)
    settings = [
        (place.parent, table(read_toml(place / name), "build"))
        for place in places
        for name in ("config", "config.toml")
    ]
    # A relative path starts where Cargo is run, which suits crates in folders of their own.
    target = str(tree / "target") if (tree / "Cargo.toml").exists() else "target"
    own = {
        "target-dir": ("CARGO_TARGET_DIR", target),
        "build-dir": ("CARGO_BUILD_BUILD_DIR", "{workspace-root}/target"),
    }
    folders = {}
    for key, (variable, value) in own.items():
        nearest = next((start / str(build[key]) for start, build in settings if key in build), tree)
        # A template such as {cargo-cache-home} may lead anywhere.
        if "{" in str(nearest) or not nearest.resolve().is_relative_to(tree):
            folders[variable] = value
    return folders
