"""Per-test results from a project's own test command, whatever runners it starts.

The command is left as it is. Its environment loads the code in `hooks/` into each runner, which then keeps
going after a failure, runs only what was asked for, and writes a report. A runner whose report holds a
failure exits 0, so the command's exit code tells only of what the results do not.
"""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from foundry.errors import FoundryError
from foundry.workspace.proof.results import Results
from foundry.workspace.proof.runners.readers import Collector, find_junit, read_junit, read_reports

# Names the recorder's folder. The outermost runner takes it out of its environment, so nested ones run free.
FOLDER_VARIABLE = "FOUNDRY_RESULTS"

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


class Recorder:
    """Records one run of a command in `folder`. `junit` is a glob in `checkout`.

    `private` holds the checkout's own virtualenv, and is by default the parent of `folder`.
    """

    def __init__(self, folder: Path, checkout: Path, junit: str | None, private: Path | None = None) -> None:
        self._folder = folder.resolve()
        self._checkout = checkout
        self._junit = junit
        self._private = (private or folder.parent).resolve()

    def prepare(self, env: Mapping[str, str], only: Collection[str] | None) -> dict[str, str]:
        """The whole environment for the command. With `only`, it runs at least those tests or units."""
        env = {name: value for name, value in env.items() if name != FOLDER_VARIABLE}
        checkout, written = self._checkout.resolve(), self._folder / "reports"
        try:
            shutil.rmtree(written, ignore_errors=True)
            written.mkdir(parents=True)
            if self._junit:
                for stale in find_junit(checkout, self._junit):
                    stale.unlink()
                return env
            wanted = None if only is None else _by_unit(only, checkout)
            (self._folder / "only.json").write_text(json.dumps(wanted))
            hooked = _install_hooks(env, self._folder, checkout, self._private)
            return env | hooked | {FOLDER_VARIABLE: str(self._folder)}
        except OSError as error:
            raise FoundryError(
                f"Cannot prepare to record test results: {error}. Check free space and permissions."
            ) from error

    def read(self) -> Results:
        collector = Collector(self._checkout)
        if self._junit:
            read_junit(self._checkout.resolve(), self._junit, collector)
        else:
            read_reports(self._folder / "reports", collector)
        return collector.results


def _by_unit(tests: Collection[str], checkout: Path) -> dict[str, list[str]]:
    """Names by their unit's absolute path. An empty name stands for the whole unit."""
    units: dict[str, list[str]] = {}
    for test in tests:
        unit, _, name = test.partition("::")
        units.setdefault(os.path.normpath(checkout / unit), []).append(re.sub(r"\[#\d+\]$", "", name))
    return units


def _install_hooks(env: Mapping[str, str], folder: Path, checkout: Path, private: Path) -> dict[str, str]:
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
    python = shlex.join([sys.executable, "-I", "-S", "-Xutf8", "-c", code])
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
