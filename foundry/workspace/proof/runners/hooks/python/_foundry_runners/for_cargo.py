"""Runs `cargo test` and reports from its text, since stable Rust has no other form of results."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections import Counter
from typing import Any

from .report import Report, Selection
from .wrapping import MOST_NAMES, follow, split_at, wrap

WITHOUT_TESTS = {"--no-run", "--list", "--help", "-h"}
# These would hide the line of each test, or break into it. None changes what is tested.
REPLACED = {"--nocapture": "--show-output", "--no-capture": "--show-output", "terse": "pretty"}
DROPPED = {"-q", "--quiet", "--format=terse", "--no-fail-fast", "--fail-fast"}
RESULTS = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}

COLOUR = re.compile(r"\x1b(\[[0-9;]*m|\(B|\]8;.*?\x1b\\)")
TEST = re.compile(r"test (.+?)(?: - should panic| - compile fail| - compile)? \.\.\. (.*)")
VERDICT = re.compile(r"(ok|FAILED|ignored)(, .*)?")
SUMMARY = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored")
DOCTEST = re.compile(r".* - (.*?) ?\(line (\d+)\)")


def main(cargo: str, *arguments: str) -> None:
    options, for_tests = split_at(list(arguments), "--")
    before, rest = split_at(options, "test")
    flags = re.sub(r"(--color|--config|-C|-Z)\0[^\0]*", "-", "\0".join(before)).split("\0")
    if not rest or any(flag[:1] not in "+-" for flag in flags) or WITHOUT_TESTS.intersection(arguments):
        os.execv(cargo, [cargo, *arguments])
    wrap("cargo", lambda report: run(cargo, options, for_tests[1:], report))


def run(cargo: str, options: list[str], for_tests: list[str], report: Report) -> int:
    selection = report.selection
    if selection.only is not None and not any(unit.endswith(".rs") for unit in selection.only):
        return 0
    joined = "\0".join(option for option in options if option not in DROPPED)
    as_json = bool(re.search(r"--message-format[=\0]json", joined))
    options = re.sub(r"\0--message-format[=\0][^\0]*", "", joined).split("\0")
    for_tests = [REPLACED.get(argument, argument) for argument in for_tests if argument not in DROPPED]
    if "--exact" not in for_tests:
        for_tests += filters(selection)
    os.environ.pop("RUST_TEST_NOCAPTURE", None)
    os.environ["CARGO_TERM_QUIET"] = "false"
    output = Output(report, as_json)
    command = [cargo, *options, "--no-fail-fast", "--message-format=json", "--", *for_tests]
    code = follow(command, output.hear, stderr=subprocess.STDOUT)
    output.end_target()
    if output.is_built and output.programs:
        report.stop(f"it was not seen to run the tests of {min(output.programs.values())}")
    report.is_partial = not output.is_built
    return code


def filters(selection: Selection) -> list[str]:
    names = {name for unit, names in selection.names.items() if unit.endswith(".rs") for name in names}
    # rustdoc splits a filter at spaces, as in `Cart<T, U>::total`.
    is_possible = names.isdisjoint(("", "crate")) and len(names) <= MOST_NAMES
    return sorted(name.split()[-1] for name in names) if is_possible else []


class Output:
    """Cargo builds first, in JSON, and then names each target before its tests' text."""

    def __init__(self, report: Report, as_json: bool) -> None:
        self.report = report
        self.as_json = as_json
        self.is_building = True
        self.is_built = False
        # Targets' root files: by the name of a test program yet to run, and of a library with doctests.
        self.programs: dict[str, str] = {}
        self.libraries: dict[str, str] = {}
        self.target: Target | None = None

    def hear(self, line: str) -> str:
        if self.is_building and line.startswith('{"reason":'):
            shown = self.hear_build(json.loads(line))
            return line if self.as_json else shown
        text = COLOUR.sub("", line).rstrip("\r\n")
        heading = re.match(r" +(?:Running .*?/([\w-]+-[0-9a-f]{16})[)` ]|Doc-tests (\S+)$)", text)
        units = self.programs if heading and heading[1] else self.libraries
        if heading and (name := heading[1] or heading[2].replace("-", "_")) in units:
            self.end_target()
            self.target = Target(self.report, units.pop(name), is_docs=bool(heading[2]))
        elif self.target:
            self.target.hear(text)
        return line

    def hear_build(self, event: dict[str, Any]) -> str:
        if event["reason"] == "build-finished":
            self.is_building, self.is_built = False, event["success"]
        elif event["reason"] == "compiler-artifact":
            target = event["target"]
            if event["executable"] and event["profile"]["test"]:
                self.programs[os.path.basename(event["executable"])] = target["src_path"]
            elif target.get("doctest") and "path+file:" in event["package_id"]:
                self.libraries[target["name"].replace("-", "_")] = target["src_path"]
        elif event["reason"] == "compiler-message":
            rendered = str(event["message"]["rendered"] or "")
            if event["message"]["level"] == "error":
                self.report.add("failed", event["target"]["src_path"], "", rendered)
            return rendered
        return ""

    def end_target(self) -> None:
        if self.target:
            self.target.end()
        self.target = None


class Target:
    """One test program's output. A test may print anything into it, even the output of another."""

    def __init__(self, report: Report, unit: str, is_docs: bool) -> None:
        self.report = report
        self.unit = unit
        self.is_docs = is_docs
        self.results: dict[str, str] = {}
        self.messages: dict[str, str] = {}
        self.announced: int | None = None
        self.summary: Counter[str] | None = None
        # Doctests may come in several batches, each with a summary.
        self.earlier: Counter[str] = Counter()
        self.depth = 0
        self.current = ""
        self.error = ""

    def hear(self, text: str) -> None:
        is_running = self.announced is not None and len(self.results) < self.announced
        if start := re.fullmatch(r"running (\d+) tests?", text):
            if is_running and self.summary is None:
                self.depth += 1
            elif self.announced is None or (self.is_docs and self.summary is not None):
                self.earlier, self.summary = self.summary or Counter(), None
                self.announced = len(self.results) + int(start[1])
        elif summary := SUMMARY.match(text):
            if self.depth:
                self.depth -= 1
            else:
                self.summary = self.earlier + Counter(dict(zip(RESULTS.values(), map(int, summary.groups()))))
                self.current = self.error = ""
        elif re.match(r"error: (doc)?test failed| +process didn't exit successfully", text):
            self.error = re.sub(r"`/.*`", "", text)
        elif is_running:
            if not self.depth:
                self.hear_result(text)
        elif section := re.fullmatch(r"---- (.+) stdout ----", text):
            self.current = section[1]
        elif text in ("failures:", "successes:"):
            self.current = ""
        elif self.results.get(self.current) == "failed" and not text.startswith("note: run with"):
            # What the test printed before it panicked says less.
            earlier = "" if " panicked at " in text else self.messages.get(self.current, "")
            self.messages[self.current] = f"{earlier}{text}\n"[:2000]

    def hear_result(self, text: str) -> None:
        """On one thread the name comes first, and the verdict after whatever the test let through."""
        if test := TEST.search(text):
            self.current, text = test.groups()
        if self.current and (verdict := VERDICT.fullmatch(text) or re.search(r"(ok|FAILED)$", text)):
            self.results[self.current] = RESULTS[verdict[1]]
            self.current = ""

    def end(self) -> None:
        for test in sorted(self.results, key=place_of):
            doctest = DOCTEST.fullmatch(test) if self.is_docs else None
            name = f"{doctest[1] or 'crate'}[doc]" if doctest else test
            self.report.add(self.results[test], self.unit, name, self.messages.get(test, ""))
        counted = Counter(self.results.values())
        if self.error and not (self.summary and self.summary["failed"]):
            if self.report.selection.has_unit(self.unit):
                self.report.add("failed", self.unit, "", self.error)
        elif self.summary is None and self.announced is not None:
            self.report.stop(f"the tests of {self.unit} exited before their summary")
        elif self.summary is not None and self.summary != counted:
            self.report.stop(
                f"its summary of {self.unit} has {dict(self.summary)}, but it listed {dict(counted)}"
            )


def place_of(test: str) -> int:
    """Doctests of one item differ only by their line, so that must decide how they are numbered."""
    doctest = DOCTEST.fullmatch(test)
    return int(doctest[2]) if doctest else 0
