"""Reads the reports that the hooks write: one file for each runner, with a JSON array on each line.

["began", RUNNER]
["passed" | "failed" | "skipped", UNIT, NAME, MESSAGE]    the name is empty for the unit itself
["finished", NUMBER OF RESULTS] or ["stopped", CAUSE]
"""

import json
from pathlib import Path

from foundry.workspace.proof.runners.collector import Collector


def read(folder: Path, collector: Collector) -> None:
    try:
        # Their names begin with the time, so equal ids are numbered in the order that they ran.
        for path in sorted(folder.iterdir()):
            _read_report(path, collector)
    except OSError as error:
        collector.fault(f"The test results cannot be read: {error}.")


def _read_report(path: Path, collector: Collector) -> None:
    runner, count, finished = "A test runner", 0, False
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            match _parse(line):
                case ["began", str(name)] if number == 1:
                    runner = name
                    collector.results.runners.add(runner)
                case ["passed" | "failed" | "skipped" as result, str(unit), str(name), str(message)]:
                    collector.add(unit, name, result, message)
                    count += 1
                    finished = False
                case ["finished", int(total)] if number > 1:
                    finished = True
                    if total != count:
                        collector.fault(f"{runner} reported {total} results, but its report holds {count}.")
                case ["stopped", str(cause)]:
                    collector.fault(f"{runner} did not finish: {cause}.")
                case _:
                    collector.fault(f"{runner} left a report that is cut or malformed at line {number}.")
    if not finished:
        collector.fault(f"{runner} did not finish: its process exited or was killed before the last result.")


def _parse(line: bytes) -> object:
    try:
        return json.loads(line)
    except ValueError:
        return None
