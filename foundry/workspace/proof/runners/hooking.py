"""Gets the code in `hooks/` into whatever runner a command starts."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

_HOOKS = Path(__file__).resolve().parent / "hooks"
_PYTHON_HOOKS = str(_HOOKS / "python")
_PRELOAD = "--require " + json.dumps(str(_HOOKS / "node/preload.cjs"), ensure_ascii=False)
_IMPORT = f"import sys; sys.path.append({_PYTHON_HOOKS!a}); import _foundry_runners; sys.path.pop()"

_WRAPPER = """\
#!/bin/sh
real={real} here={here}
# A version manager's shim may look for the program on PATH, and so come back here.
[ "$FOUNDRY_WRAPPED" = "$real $$" ] && PATH=${{PATH%%"$here:"*}}${{PATH#*"$here:"}}
export FOUNDRY_WRAPPED="$real $$"
if [ -n "$FOUNDRY_RESULTS" ]; then
    {hook}
fi
exec "$real" "$@"
"""


def install(env: Mapping[str, str], folder: Path, checkout: Path, private: Path) -> dict[str, str]:
    """The variables to change. Hooks do nothing in a process that is not asked for a report."""
    # A command may set PYTHONPATH anew, but a virtualenv always reads its .pth files.
    for site in _throwaway_sites(env, private, checkout):
        (site / "foundry-runners.pth").write_text(_IMPORT + "\n")
    search = env.get("PATH", os.defpath)
    _write_wrappers(folder / "bin", search)
    return {
        "PYTHONPATH": _ahead(_PYTHON_HOOKS, env.get("PYTHONPATH"), os.pathsep),
        "NODE_OPTIONS": _ahead(_PRELOAD, env.get("NODE_OPTIONS"), " "),
        "PATH": _ahead(str(folder / "bin"), search, os.pathsep),
    }


def _write_wrappers(folder: Path, search: str) -> None:
    folder.mkdir(exist_ok=True)
    for name, hook in {"node": _node_hook(), "go": _test_hook("go"), "cargo": _test_hook("cargo")}.items():
        if real := shutil.which(name, path=search):
            script = _WRAPPER.format(real=shlex.quote(real), here=shlex.quote(str(folder)), hook=hook)
            (folder / name).write_bytes(os.fsencode(script))
            (folder / name).chmod(0o755)


def _node_hook() -> str:
    """Scripts often set NODE_OPTIONS anew, as jest needs for ES modules."""
    preload = shlex.quote(_PRELOAD)
    return f'case $NODE_OPTIONS in *{preload}*) ;; *) export NODE_OPTIONS={preload}" $NODE_OPTIONS" ;; esac'


def _test_hook(name: str) -> str:
    code = f"{_IMPORT}; from _foundry_runners.for_{name} import main; main(*sys.argv[1:])"
    python = shlex.join([sys.executable, "-I", "-S", "-c", code])
    return f'case " $* " in *" test "*) exec {python} "$real" "$@" ;; esac'


def _ahead(first: str, rest: str | None, separator: str) -> str:
    return first + separator + rest if rest else first


def _throwaway_sites(env: Mapping[str, str], private: Path, checkout: Path) -> Iterator[Path]:
    on_path = [(checkout / entry).parent for entry in env.get("PATH", "").split(os.pathsep)]
    for venv in {*on_path, private / "python", checkout / ".venv", *checkout.glob("*/.venv")}:
        if os.path.isfile(venv / "pyvenv.cfg"):  # noqa: PTH113 (PATH may name an unreadable folder)
            for site in venv.glob("lib/*/site-packages"):
                if not {checkout, private}.isdisjoint(site.resolve().parents):
                    yield site
