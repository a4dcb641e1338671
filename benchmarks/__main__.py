"""Runs the benchmarks and prints a Markdown table. A missed target is a result; a failed run is an error."""

import argparse
import importlib
import sys
import time
from pathlib import Path

from benchmarks import report
from benchmarks.measure import Failed, Unavailable
from benchmarks.sandbox import sandbox

# Each is a function of a sandbox and a number of rounds, which yields rows, and notes as text.
BENCHMARKS = {
    "run": "startup.one_phase",
    "run-20": "startup.twenty_phases",
    "sandbox": "startup.sandbox_cost",
    "group": "scaling.group",
    "read": "reading.commands",
    "droid": "droid.one_turn",
    "step": "step.durable_step",
    "replay": "replay.per_event",
    "checkpoint": "checkpoint.large_repository",
    "scale-events": "scaling.events",
    "scale-phases": "scaling.phases",
    "scale-tools": "scaling.tool_calls",
    "scale-output": "scaling.output",
    "kill": "kill.during_flood",
    "idle": "idle.waiting",
    "queue": "queueing.long_queue",
    "board": "board.in_a_browser",
    "forge": "forge.following",
    "fleet": "fleet.batch",
    "proof-size": "proof_size.large_suite",
    "history": "history.benchmark.real_releases",
}
DEFAULT = [name for name in BENCHMARKS if name not in ("fleet", "proof-size", "history")]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (default: all but the last three)"
    )
    parser.add_argument("--rounds", type=int, default=7, metavar="N", help="samples per median (default: 7)")
    history = parser.add_argument_group("history")
    history.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="PROJECT[@VERSION]",
        help="a project, or its step to that version; may be repeated",
    )
    history.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="leave each step's repository and JSON there"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}. Choose from: {', '.join(BENCHMARKS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    setting = report.setting(options.rounds)
    rows, notes, failed = [], [], False
    for name in options.names or DEFAULT:
        module, function = BENCHMARKS[name].rsplit(".", 1)
        own = {"only": options.only, "keep": options.keep} if name == "history" else {}
        began = time.monotonic()
        try:
            benchmark = getattr(importlib.import_module(f"benchmarks.{module}"), function)
            with sandbox() as box:
                results = list(benchmark(box, options.rounds, **own))
            rows += [each for each in results if isinstance(each, report.Row)]
            notes += [each for each in results if isinstance(each, str)]
        except ModuleNotFoundError as error:
            notes.append(f"`{name}` was not measured: {error}. Install the `bench` extra.")
        except Unavailable as error:
            notes.append(f"`{name}` was not measured: {error}")
        except Failed as error:
            notes.append(f"`{name}` failed: {error}")
            failed = True
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(report.table(rows), *notes, setting, sep="\n\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
