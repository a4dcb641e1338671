"""The table, and the machine that it was measured on."""

import os
import platform
import re
import sqlite3
import subprocess
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import apsw
import psutil

PACKAGES = ("foundry-pipelines", "trio", "pykka", "msgspec", "apsw", "psutil", "dbos", "eventsourcing")
VERDICTS = {True: "met", False: "**missed**", None: ""}


class Row(NamedTuple):
    """A row without a target is there for comparison."""

    work: str
    figure: str
    baseline: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


def duration(seconds: float) -> str:
    if abs(seconds) >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if abs(seconds) >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def times(work: str, seconds: float, name: str, baseline: float, at_most: float | None = None) -> Row:
    ratio = seconds / baseline
    row = Row(work, duration(seconds), f"{name}: {duration(baseline)}", f"{ratio:.2f} x")
    return row if at_most is None else row._replace(target=f"at most {at_most} x", met=ratio <= at_most)


def faster(work: str, seconds: float, name: str, baseline: float, at_least: float | None = None) -> Row:
    ratio = baseline / seconds
    row = times(work, seconds, name, baseline)._replace(ratio=f"{ratio:.2f} x as fast")
    return row._replace(target=f"at least {at_least} x", met=ratio >= at_least) if at_least else row


def table(rows: Iterable[Row]) -> str:
    header = [("Work", "Figure", "Baseline", "Ratio", "Target", "Result"), ("---",) * 6]
    body = [(*row[:-1], VERDICTS[row.met]) for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in header + body)


def setting(rounds: int) -> str:
    git = subprocess.check_output(["git", "--version"], text=True).split()[2]
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    packages = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    return (
        f"Medians of {rounds}. {_processor()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()} {platform.release()}, "
        f"load {os.getloadavg()[0]:.1f} at the start. Python {platform.python_version()}, git {git}, "
        f"SQLite {apsw.sqlite_lib_version()} (the peers use Python's, {sqlite3.sqlite_version}), {packages}."
    )


def _processor() -> str:
    if platform.system() == "Darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return named[1] if named else platform.machine()
