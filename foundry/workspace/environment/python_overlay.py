"""A virtualenv of the run's own, laid over the user's environment.

It sees the user's packages through .pth files. Installers therefore count those as outside the
environment, and never remove or replace them, as they would through symlinks.
"""

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from foundry.errors import FoundryError
from foundry.workspace.environment.python_base import BasePython
from foundry.workspace.environment.python_imports import link_packages
from foundry.workspace.environment.redirect import Redirect


def make_overlay(base: BasePython, overlay: Path, redirect: Redirect, search: list[str]) -> None:
    """`search` is the user's PATH. pyvenv.cfg is written last, so it marks an overlay that is complete."""
    site, scripts = overlay / "lib" / base.library / "site-packages", overlay / "bin"
    # An environment kept inside the checkout is not the project's code.
    if redirect.checkout in base.prefix.parents:
        redirect = replace(redirect, spared=(*redirect.spared, base.prefix))
    try:
        site.mkdir(parents=True, exist_ok=True)
        scripts.mkdir(exist_ok=True)
        _symlink(overlay / "lib64", Path("lib"))
        interpreters = {"python", "python3", base.library, base.library.rstrip("t")}
        for name in interpreters:
            _symlink(scripts / name, base.executable.resolve())
        link_packages(base, site, redirect)
        for name, argv in _programs(base, scripts / "python", search).items():
            if name not in interpreters:
                _write_launcher(scripts / name, argv)
        (overlay / "pyvenv.cfg").write_bytes(
            os.fsencode(
                f"home = {base.home}\ninclude-system-site-packages = false\nversion = {base.version}\n"
            )
        )
    except OSError as error:
        raise FoundryError(
            f"Cannot make the run's virtualenv in {overlay}: {error}. Check free space and permissions."
        ) from error


def _programs(base: BasePython, python: Path, search: list[str]) -> dict[str, tuple[str | Path, ...]]:
    """What each of the environment's programs must run, by name."""
    programs: dict[str, tuple[str | Path, ...]] = {}
    in_virtualenv = (base.prefix / "pyvenv.cfg").exists()
    for folder in reversed(base.script_folders):
        dedicated = in_virtualenv and folder == base.executable.parent
        ahead = os.pathsep.join(search[: search.index(str(folder))]) if str(folder) in search else ""
        for path in folder.iterdir():
            # A program that the user put ahead of this one, such as a wrapper, stays ahead.
            if not (os.access(path, os.R_OK | os.X_OK) and path.is_file()) or shutil.which(
                path.name, path=ahead
            ):
                continue
            if _is_script_of(base, path, dedicated=dedicated):
                programs[path.name] = (python, path)
            elif dedicated:
                programs[path.name] = (path,)  # Its folder may not be on the run's PATH.
    # Even where there is no pip: the next one on PATH would install into some other environment.
    for name in ("pip", "pip3", base.library.replace("python", "pip")):
        programs[name] = (python, "-m", "pip")
    return programs


def _is_script_of(base: BasePython, path: Path, *, dedicated: bool) -> bool:
    with path.open("rb", buffering=0) as file:
        head = file.read(1024)
    if not head.startswith(b"#!"):
        return False
    first, _, rest = os.fsdecode(head[2:]).partition("\n")
    # Installers start Python through sh when its path is long or has spaces.
    line = rest.partition("\n")[0] if rest.startswith("'''exec'") else first
    if "python" not in line and "pypy" not in line:
        return False
    folder = line.removeprefix("'''exec'").lstrip(" '\"").rpartition("/")[0]
    return dedicated or Path(folder).resolve() == base.executable.parent


def _write_launcher(path: Path, argv: tuple[str | Path, ...]) -> None:
    path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(map(str, argv))} "$@"\n'))
    path.chmod(0o755)


def _symlink(path: Path, target: Path) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)
