"""The writing of one runner's report. Foundry's `readers.py` gives the format."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from json import dumps, load
from typing import NamedTuple, TextIO

VARIABLE = "FOUNDRY_RESULTS"


class Subtest(NamedTuple):
    label: str
    result: str
    message: str


class Selection:
    """The tests to run. Rows are not told apart, since a row's id may differ from one run to the next."""

    def __init__(self, only: dict[str, list[str]] | None) -> None:
        self.only = only
        self.names = {
            unit: {name.partition("[")[0] for name in names} for unit, names in (only or {}).items()
        }
        self.folders = tuple(unit + os.sep for unit, names in self.names.items() if "" in names)

    def has_unit(self, unit: str) -> bool:
        return self.only is None or unit in self.names or unit.startswith(self.folders)

    def has(self, unit: str, name: str) -> bool:
        if unit in self.names:
            return not self.names[unit].isdisjoint(("", name.partition("[")[0]))
        return self.has_unit(unit)


class Report:
    def __init__(self, file: TextIO, selection: Selection) -> None:
        self.file = file
        self.selection = selection
        self.count = 0
        self.failed = False
        self.stopped = False
        # A failed build keeps every test from running, not only those of its own unit.
        self.is_partial = False

    def write(self, *line: object) -> None:
        self.file.write(dumps(line) + "\n")
        self.file.flush()

    def add(self, result: str, unit: str, name: str = "", message: str = "") -> None:
        self.write(result, _as_sent(unit), name, message[:2000])
        self.count += 1
        self.failed |= result == "failed"

    def add_test(self, result: str, unit: str, name: str, message: str, subtests: list[Subtest]) -> None:
        self.add(result, unit, name, message)
        for label, outcome, words in subtests if result == "failed" else ():
            self.add(outcome, unit, f"{name}[subtest {label[:200]}]", words)

    def stop(self, cause: str) -> None:
        self.write("stopped", cause)
        self.stopped = True

    @property
    def tells_all(self) -> bool:
        """Whether the runner should exit 0, whatever its own verdict."""
        return not self.stopped and ((self.failed and not self.is_partial) or self.selection.only is not None)


def _as_sent(path: str) -> str:
    """Foundry reads the bytes of a path as UTF-8, and the runner in the locale's encoding."""
    try:
        return os.fsencode(path).decode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return path


def _as_path(sent: str) -> str:
    return os.fsdecode(sent.encode("utf-8", "surrogateescape"))


@contextmanager
def claim(runner: str) -> Iterator[Report | None]:
    """Gives a report to the outermost runner only: what that starts no longer finds the variable."""
    folder = os.environ.pop(VARIABLE, None)
    if not folder:
        yield None
        return
    with open(os.path.join(folder, "only.json")) as file:
        only = load(file)
    selection = Selection(only and {_as_path(unit): names for unit, names in only.items()})
    with open(os.path.join(folder, "reports", f"{time.time_ns()}-{os.getpid()}"), "a") as file:
        report = Report(file, selection)
        report.write("began", runner)
        try:
            yield report
        except BaseException as error:
            report.stop(f"it was ended by {error!r}")
            raise
        else:
            report.write("finished", report.count)
        finally:
            os.environ[VARIABLE] = folder
