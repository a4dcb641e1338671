"""Gets the code in `hooks/` into whatever runner a command starts."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

_HOOKS = Path(__file__).resolve().parent / "hooks"


def install(env: Mapping[str, str], folder: Path, checkout: Path) -> dict[str, str]:
    """The variables to change. Hooks do nothing in a process that is not asked for a report."""
    python = str(_HOOKS / "python")
    # A command may set PYTHONPATH anew, but a virtualenv always reads its .pth files.
    line = f"import sys; sys.path.append({python!a}); import _foundry_runners; sys.path.pop()\n"
    for site in _throwaway_sites(env, folder, checkout):
        (site / "foundry-runners.pth").write_text(line)
    return {"PYTHONPATH": _ahead(python, env.get("PYTHONPATH"), os.pathsep)}


def _ahead(first: str, rest: str | None, separator: str) -> str:
    return first + separator + rest if rest else first


def _throwaway_sites(env: Mapping[str, str], folder: Path, checkout: Path) -> Iterator[Path]:
    on_path = [(checkout / entry).parent for entry in env.get("PATH", "").split(os.pathsep)]
    for venv in {*on_path, folder.parent / "python", checkout / ".venv", *checkout.glob("*/.venv")}:
        if os.path.isfile(venv / "pyvenv.cfg"):  # noqa: PTH113 (PATH may name an unreadable folder)
            for site in venv.glob("lib/*/site-packages"):
                if not {checkout, folder.parent}.isdisjoint(site.resolve().parents):
                    yield site
