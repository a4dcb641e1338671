"""Per-test results from a project's own test command, whatever runners it starts.

The command is left as it is. Its environment loads the code in `hooks/` into each runner, which then keeps
going after a failure, runs only what was asked for, and writes a report. A runner whose report holds a
failure exits 0, so the command's exit code tells only of what the results do not.
"""

import json
import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from foundry.errors import FoundryError
from foundry.workspace.proof.results import Results
from foundry.workspace.proof.runners import hooking, junit, reports
from foundry.workspace.proof.runners.collector import Collector

# Names the recorder's folder. The outermost runner takes it out of its environment, so nested ones run free.
FOLDER_VARIABLE = "FOUNDRY_RESULTS"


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
                for stale in junit.find(checkout, self._junit):
                    stale.unlink()
                return env
            wanted = None if only is None else _by_unit(only, checkout)
            (self._folder / "only.json").write_text(json.dumps(wanted))
            return (
                env
                | hooking.install(env, self._folder, checkout, self._private)
                | {FOLDER_VARIABLE: str(self._folder)}
            )
        except OSError as error:
            raise FoundryError(
                f"Cannot prepare to record test results: {error}. Check free space and permissions."
            ) from error

    def read(self) -> Results:
        collector = Collector(self._checkout)
        if self._junit:
            junit.read(self._checkout.resolve(), self._junit, collector)
        else:
            reports.read(self._folder / "reports", collector)
        return collector.results


def _by_unit(tests: Collection[str], checkout: Path) -> dict[str, list[str]]:
    """Names by their unit's absolute path. An empty name stands for the whole unit."""
    units: dict[str, list[str]] = {}
    for test in tests:
        unit, _, name = test.partition("::")
        units.setdefault(os.path.normpath(checkout / unit), []).append(re.sub(r"\[#\d+\]$", "", name))
    return units
