"""Finding the Python environment that the user would run the project in."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from foundry.config.project_files import read_text

_DESCRIBE = """
import json, os, site, sys, sysconfig
sites, scripts = site.getsitepackages(), [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
if not os.environ.get("PYTHONNOUSERSITE"):
    sites.insert(0 if sys.prefix == sys.base_prefix else 1, site.getusersitepackages())
    scripts.append(os.path.join(site.getuserbase(), "bin"))
library = os.path.basename(sysconfig.get_path("stdlib"))
print(json.dumps([sys.executable, "%d.%d.%d" % sys.version_info[:3], library, sites, scripts]))
"""


@dataclass(frozen=True)
class BasePython:
    """`home` is the folder of the real interpreter, and `library` a name such as python3.12."""

    executable: Path
    home: Path
    version: str
    library: str
    sites: tuple[Path, ...]
    script_folders: tuple[Path, ...]

    @property
    def prefix(self) -> Path:
        return self.executable.parent.parent


def find_python(env: Mapping[str, str], checkout: Path, *, ask: bool) -> BasePython | None:
    """A plain virtualenv is read from its files. Any other Python must be started, which `ask` allows."""
    for executable in _candidates(env, checkout):
        if base := _read(executable) or (_ask(executable, env, checkout) if ask else None):
            return base
    return None


def _candidates(env: Mapping[str, str], checkout: Path) -> list[Path]:
    conda = env.get("CONDA_PREFIX")
    # Conda activates `base` in every shell, so that says nothing about this project.
    chosen_conda = None if env.get("CONDA_DEFAULT_ENV") == "base" else conda
    prefixes = (env.get("VIRTUAL_ENV"), chosen_conda, checkout / ".venv", checkout / "venv")
    found = [shutil.which(Path(prefix, "bin/python")) for prefix in prefixes if prefix]
    found += [shutil.which(name, path=env.get("PATH", os.defpath)) for name in ("python3", "python")]
    return [Path(path).absolute() for path in found if path]


def _settings(executable: Path) -> dict[str, str]:
    lines = (line.partition("=") for line in read_text(executable.parent.parent / "pyvenv.cfg").splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def _read(executable: Path) -> BasePython | None:
    settings = _settings(executable)
    if "home" not in settings or settings.get("include-system-site-packages", "").lower() != "false":
        return None
    prefix = executable.parent.parent.resolve()
    sites = tuple(prefix.glob("lib/*/site-packages"))
    if len(sites) != 1:
        return None
    version = settings.get("version") or settings.get("version_info", "")
    scripts = prefix / "bin"
    return BasePython(
        scripts / executable.name, Path(settings["home"]), version, sites[0].parent.name, sites, (scripts,)
    )


def _ask(executable: Path, env: Mapping[str, str], checkout: Path) -> BasePython | None:
    try:
        # In the checkout, since version managers choose by folder.
        answer = subprocess.check_output(
            [executable, "-I", "-B", "-c", _DESCRIBE],
            cwd=checkout,
            env=env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=30,
        )
        found, version, library, sites, scripts = json.loads(answer.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None  # Such as a version manager's shim with nothing behind it.
    real = Path(found)
    home = Path(_settings(real).get("home") or real.resolve().parent)
    return BasePython(
        real.parent.resolve() / real.name, home, version, library, _folders(sites), _folders(scripts)
    )


def _folders(paths: list[str]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(path).resolve() for path in paths if os.access(path, os.X_OK)))
