"""What an overlay virtualenv imports: the worktree's code, then its own packages, then the user's."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from foundry.config.detect.python_package import package_name
from foundry.config.project_files import read_json, read_text, table
from foundry.workspace.environment.python_base import BasePython
from foundry.workspace.environment.redirect import Redirect

_SOURCES_FIRST = """\
import os, sys
at = sys.path.index(os.path.dirname(__file__))
sys.path[at:at] = [path for path in {roots!a} if path not in sys.path[:at]]
"""
_QUOTED_PATH = re.compile(r"""'/[^'\n]*'|"/[^"\n]*\"""")
# How setuptools' namespace packages find the folder that holds their .pth file.
_OWN_FOLDER = "sys._getframe(1).f_locals['sitedir']"


def link_packages(base: BasePython, site: Path, redirect: Redirect) -> None:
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
        (site / f"zz-foundry-{number:04}.pth").write_bytes(os.fsencode(text + "\n"))
    roots = [str(_source_root(folder)) for folder in dict.fromkeys(_local_projects(base, redirect))]
    (site / "_foundry_sources.py").write_text(_SOURCES_FIRST.format(roots=roots))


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


def _local_projects(base: BasePython, redirect: Redirect) -> Iterator[Path]:
    """The worktree's packages of which a stale copy is installed, or may be by `pip install .`."""
    if package_name(redirect.worktree):
        yield redirect.worktree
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
