"""The run's own virtualenv, laid over the Python environment that the user would run the project in.

It imports the worktree's code, then its own packages, then the user's. It sees the user's through .pth
files. Installers therefore count those as outside the environment, and never remove or replace them, as
they would through symlinks.
"""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from foundry.config.detect.python import package_name
from foundry.config.project_files import read_json, read_text, table
from foundry.errors import FoundryError
from foundry.workspace.environment.redirect import Redirect

_DESCRIBE = """
import json, os, site, sys, sysconfig
sites, scripts = site.getsitepackages(), [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
if not os.environ.get("PYTHONNOUSERSITE"):
    sites.insert(0 if sys.prefix == sys.base_prefix else 1, site.getusersitepackages())
    scripts.append(os.path.join(site.getuserbase(), "bin"))
library = os.path.basename(sysconfig.get_path("stdlib"))
print(json.dumps([sys.executable, "%d.%d.%d" % sys.version_info[:3], library, sites, scripts]))
"""

_SOURCES_FIRST = """\
import os, sys
at = sys.path.index(os.path.dirname(__file__))
sys.path[at:at] = [path for path in map(os.fsdecode, {roots!a}) if path not in sys.path[:at]]
"""
_QUOTED_PATH = re.compile(r"""'/[^'\n]*'|"/[^"\n]*\"""")
# How setuptools' namespace packages find the folder that holds their .pth file.
_OWN_FOLDER = "sys._getframe(1).f_locals['sitedir']"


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


def find_python(
    env: Mapping[str, str], projects: list[Path], *, ask: bool, answers: dict[Path, BasePython]
) -> BasePython | None:
    """A plain virtualenv is read from its files. Any other Python must be started, which `ask` allows.

    A version manager's shim is slow to start, so each that has answered is noted in `answers`.
    """
    for executable in _candidates(env, projects):
        if base := _read(executable):
            return base
        if ask and (base := answers.get(executable) or _ask(executable, env, projects[0])):
            return answers.setdefault(executable, base)
    return None


def _candidates(env: Mapping[str, str], projects: list[Path]) -> list[Path]:
    conda = env.get("CONDA_PREFIX")
    # Conda activates `base` in every shell, so that says nothing about this project.
    chosen_conda = None if env.get("CONDA_DEFAULT_ENV") == "base" else conda
    own = (project / name for project in projects for name in (".venv", "venv"))
    prefixes = (env.get("VIRTUAL_ENV"), chosen_conda, *own)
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


def _link_packages(base: BasePython, site: Path, redirect: Redirect, projects: list[str]) -> None:
    """Python reads no .pth file in a folder that a .pth file added, so each gets a redirected copy."""
    files = ["import _foundry_sources"]
    for folder in base.sites:
        files.append(str(folder))
        for path in sorted(folder.glob("[!.]*.pth")):
            lines = read_text(path).splitlines()
            files.append("\n".join(_redirect_line(line, folder, site, redirect) for line in lines))
    files += _spare_pip(base)
    for number, text in enumerate(files):
        # Named to be read after the .pth files of whatever is installed in the overlay.
        (site / f"zz-foundry-{number:04}.pth").write_bytes(os.fsencode(_in_any_locale(text) + "\n"))
    folders = dict.fromkeys(_local_projects(base, redirect, projects))
    roots = [os.fsencode(_source_root(folder)) for folder in folders]
    (site / "_foundry_sources.py").write_text(_SOURCES_FIRST.format(roots=roots))


def _in_any_locale(text: str) -> str:
    """Python reads a .pth file in the locale's encoding, and does not start if that fails."""

    def added(line: re.Match[str]) -> str:
        return f"import os, sys; sys.path.append(os.fsdecode({os.fsencode(line[0])!r}))"

    return re.sub(r"(?m)^/.*[^\x00-\x7f].*$", added, text)


def _redirect_line(line: str, folder: Path, site: Path, redirect: Redirect) -> str:
    if not line.strip() or line.startswith("#"):
        return line
    if not line.startswith(("import ", "import\t")):
        return redirect.path(os.path.normpath(folder / line.rstrip()))
    # An editable install's finder is a module that holds the paths. A copy in the overlay shadows it.
    for module in re.findall(r"import\s+(\w+)", line):
        source = read_text(folder / f"{module}.py")
        if (moved := _redirect_code(source, redirect)) != source:
            (site / f"{module}.py").write_text(moved, encoding="utf-8")
    return _redirect_code(line, redirect).replace(_OWN_FOLDER, ascii(str(folder)))


def _redirect_code(source: str, redirect: Redirect) -> str:
    def literal(found: re.Match[str]) -> str:
        try:
            path = ast.literal_eval(found[0])
            moved = redirect.path(path)
        except (SyntaxError, ValueError):
            return found[0]
        return found[0] if moved == path else ascii(moved)

    return _QUOTED_PATH.sub(literal, source)


def _local_projects(base: BasePython, redirect: Redirect, projects: list[str]) -> Iterator[Path]:
    """The worktree's packages of which a stale copy is installed, or may be by `pip install .`."""
    yield from filter(package_name, (redirect.worktree / folder for folder in projects))
    for folder in base.sites:
        for record in folder.glob("*.dist-info/direct_url.json"):
            origin = read_json(record)
            if "dir_info" in origin and not table(origin, "dir_info").get("editable"):
                path = unquote(urlsplit(str(origin.get("url"))).path)
                if (moved := redirect.path(path)) != path:
                    yield Path(moved)


def _source_root(project: Path) -> Path:
    module = re.sub(r"[-.]", "_", package_name(project) or project.name).lower()
    for root in (project / "src", project / "python", project / "lib", project):
        if (root / module / "__init__.py").exists() or (root / f"{module}.py").exists():
            return root
    source = project / "src"
    return source if source.is_dir() and not (source / "__init__.py").exists() else project


def _spare_pip(base: BasePython) -> list[str]:
    """The wheel that Python ships for ensurepip runs as it is. It serves environments without pip."""
    if any((folder / "pip").is_dir() for folder in base.sites):
        return []
    root = base.executable.resolve().parent.parent
    patterns = (f"lib*/{base.library}/ensurepip/_bundled/pip-*.whl", "share/python-wheels/pip-*.whl")
    return [str(wheel) for pattern in patterns for wheel in root.glob(pattern)][:1]


def make_overlay(
    base: BasePython, overlay: Path, redirect: Redirect, search: list[str], projects: list[str]
) -> None:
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
        _link_packages(base, site, redirect, projects)
        for name, argv in _programs(base, scripts / "python", search).items():
            if name not in interpreters:
                write_launcher(scripts / name, argv)
        settings = f"home = {base.home}\ninclude-system-site-packages = false\nversion = {base.version}\n"
        (overlay / "pyvenv.cfg").write_bytes(os.fsencode(settings))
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
        # Where the user has not activated it, only its Python scripts have a reason to come first.
        instead = "" if str(folder) in search else os.pathsep.join(search)
        for path in folder.iterdir():
            is_program = os.access(path, os.R_OK | os.X_OK) and path.is_file()
            # A program that the user put ahead of this one, such as a wrapper, stays ahead.
            if not is_program or shutil.which(path.name, path=ahead):
                continue
            if _is_script_of(base, path, dedicated=dedicated):
                programs[path.name] = (python, path)
            elif dedicated and not shutil.which(path.name, path=instead):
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


def write_launcher(path: Path, argv: tuple[str | Path, ...]) -> None:
    path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(map(str, argv))} "$@"\n'))
    path.chmod(0o755)


def _symlink(path: Path, target: Path) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)
