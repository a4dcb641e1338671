"""Runs `go test` with JSON output, reports that, and prints it as go would have."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections import defaultdict
from typing import Any

from .report import Report
from .wrapping import MOST_NAMES, follow, split_at, wrap

# The flags whose value may be the next argument, which is then no package.
VALUED = re.compile(
    r"C|o|p|run|skip|count|cpu|parallel|timeout|shuffle|tags|vet|exec|toolexec|mod|modfile|overlay|pgo|pkgdir"
    r"|list|trace|outputdir|compiler|installsuffix|buildmode|covermode|coverpkg"
    r"|(bench|fuzz|fuzzminimize)(time)?|\w+flags|\w+profile(rate|fraction)?"
)
WITHOUT_TESTS = {"c", "n", "h", "help", "list"}
RESULTS = {"pass": "passed", "fail": "failed", "skip": "skipped"}


def main(go: str, *arguments: str) -> None:
    command = Command(go, list(arguments))
    if not command.is_test or WITHOUT_TESTS & command.flags.keys():
        os.execv(go, [go, *arguments])
    wrap("go", command.run)


class Command:
    def __init__(self, go: str, arguments: list[str]) -> None:
        before, rest = split_at(arguments, "test")
        self.is_test = not before or before[0].startswith("-C")
        rest, self.for_binary = split_at(rest[1:], "-args", "--args", "--")
        self.flags: dict[str, str] = {}
        self.options: list[str] = []
        self.packages: list[str] = []
        words, is_listed = iter(before + rest), False
        for word in words:
            if not word.startswith("-"):
                (self.options if is_listed else self.packages).append(word)
                continue
            is_listed = bool(self.packages)
            name, equals, value = word.lstrip("-").partition("=")
            name = name.replace("test.", "", 1)
            if not equals and VALUED.fullmatch(name):
                value = next(words, "")
                word += f"={value}"
            self.flags[name] = value
            if name not in ("C", "failfast", "json"):
                self.options.append(word)
        self.go = [go, *self.repeated("C")]

    def repeated(self, *names: str) -> list[str]:
        return [f"-{name}={self.flags[name]}" for name in names if name in self.flags]

    def is_on(self, name: str) -> bool:
        inherited = f"-{name}" in os.environ.get("GOFLAGS", "").split()
        return self.flags.get(name, "" if inherited else "false") != "false"

    def folders(self) -> dict[str, str]:
        """By import path. If this fails, so does the test run, which then says why."""
        command = [*self.go, "list", "-e", "-find", "-json", *self.repeated("tags", "mod", "modfile")]
        listing = subprocess.run([*command, *self.packages], capture_output=True, check=False).stdout
        packages = map(json.loads, re.findall(rb"^\{$.*?^\}$", listing, re.MULTILINE | re.DOTALL))
        return {each["ImportPath"]: os.path.realpath(each["Dir"]) for each in packages if "Dir" in each}

    def run(self, report: Report) -> int:
        folders, packages, narrowing = self.folders(), self.packages, []
        if report.selection.only is not None:
            wanted = {path: folder for path, folder in folders.items() if folder in report.selection.names}
            if not wanted:
                return 0
            if len(folders) > 1:
                packages = list(wanted)
            names = {name for folder in wanted.values() for name in report.selection.names[folder]}
            if "" not in names and "run" not in self.flags and len(names) <= MOST_NAMES:
                narrowing = [f"-run=^({'|'.join(map(re.escape, sorted(names)))})$"]
        events = Events(report, folders, as_json=self.is_on("json"), verbose=self.is_on("v"))
        ours = ["test", "-json", "-count=1", "-failfast=false", *narrowing]
        code = follow([*self.go, *ours, *packages, *self.options, *self.for_binary], events.hear)
        if events.packages:
            report.stop(f"it gave no verdict on {min(events.packages)}")
        return code


class Package:
    def __init__(self) -> None:
        # The output of each test that is running, and under "" the package's own.
        self.output: dict[str, list[str]] = defaultdict(list)
        self.failure = ""
        self.has_failed = False
        # The test binary prints PASS or FAIL last, unless it dies first.
        self.verdict = ""


class Events:
    def __init__(self, report: Report, folders: dict[str, str], *, as_json: bool, verbose: bool) -> None:
        self.report = report
        self.folders = folders
        self.as_json = as_json
        self.verbose = verbose
        self.packages: dict[str, Package] = defaultdict(Package)
        self.builds: dict[str, list[str]] = defaultdict(list)

    def hear(self, line: str) -> str:
        if not line.startswith("{"):
            # Before Go 1.24, a failed build is not an event.
            if failed := re.match(r"FAIL\s+(\S+) \[(\w+ failed)\]", line):
                self.report.add("failed", self.folders.get(failed[1], failed[1]), "", failed[2])
            return line
        try:
            shown = self.take(json.loads(line))
        except (ValueError, KeyError):
            self.report.stop(f"it printed a malformed event, {line[:100]!r}")
            return line
        return line if self.as_json else shown

    def take(self, event: dict[str, Any]) -> str:
        action, test, text = event["Action"], event.get("Test", ""), str(event.get("Output", ""))
        if "Package" not in event:
            self.builds[event["ImportPath"]].append(text)
            return text
        path = event["Package"]
        package, unit = self.packages[path], self.folders.get(path, path)
        if test.startswith("Benchmark") and action != "fail":
            return text  # One that passes has no event for its end.
        if action not in RESULTS:
            # Output may name a test that has already ended.
            package.output[test if action == "run" or test in package.output else ""].append(text)
            if text.startswith("panic: unexpected call to os.Exit(0)"):
                self.report.stop(f"{test or path} called os.Exit(0)")
            if not test and text in ("PASS\n", "FAIL\n"):
                package.verdict = text
            return text if self.verbose or not (test or text == "PASS\n") else ""
        if test:
            return self.end_test(package, unit, test, RESULTS[action])
        del self.packages[path]
        own = self.builds.get(event.get("FailedBuild", "")) or package.output[""]
        unfinished = [test for test in package.output if test]
        if action != "fail":
            if unfinished:
                self.report.stop(f"{path} exited during {unfinished[0]}")
            return ""
        shown = "".join([self.end_test(package, unit, test, "failed") for test in unfinished])
        if not (package.has_failed and package.verdict):
            self.report.add("failed", unit, "", package.failure or message_of(own))
        return shown

    def end_test(self, package: Package, unit: str, test: str, result: str) -> str:
        output = package.output.pop(test, [])
        name, _, row = test.partition("/")
        if result == "failed":
            # A test that only failed in a subtest takes that one's message.
            package.failure = message_of(output) or package.failure
            package.has_failed = True
        self.report.add(
            result, unit, f"{name}[{row}]" if row else name, package.failure * (result == "failed")
        )
        if self.verbose or result != "failed":
            return ""
        lines = [line for line in output if not line.startswith("=== ")]
        return "".join(sorted(lines, key=lambda line: not line.lstrip().startswith("--- FAIL")))


def message_of(output: list[str]) -> str:
    return "".join(line for line in output if not line.lstrip().startswith(("=== ", "--- ", "# ")))
