"""Readers of test reports: JUnit XML, and those that the hooks write.

A hook writes one file for each runner, with a JSON array on each line:

    ["began", RUNNER]
    ["passed" | "failed" | "skipped", UNIT, NAME, MESSAGE]    the name is empty for the unit itself
    ["finished", NUMBER OF RESULTS] or ["stopped", CAUSE]
"""

import glob
import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from foundry.text import UNSAFE, encodable, without_terminal_codes
from foundry.workspace.proof.results import Result, Results

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_SUITES = ("testsuites", "testsuite")
_FAILURES = ("failure", "error")
_MOST_MESSAGES = 200
_MESSAGE_LENGTH = 300

_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]+|\b0x[0-9a-f]{10,12}\b")
# Each matches from the start of a message, so that an assertion which quotes such words is still a failure.
_ABSENCES = (
    r"(ImportError|ModuleNotFoundError|NameError)\b",
    r"AttributeError: (?!'NoneType').* (has no|does not have the) attribute",
    r"TypeError: .* is not a (function|constructor)",
    r"ReferenceError: .* is not defined",
    r"SyntaxError: .*(does not provide an export named|Named export .* not found)",
    r"(\w*Error( \[\w+\])?: )?(Cannot find (module|package)|Failed to (resolve import|load url))",
    r"\S+\.go:\d+:\d+: (undefined: |\S+ undefined \(|unknown field |no required module provides package )",
    r"\S+\.go:\d+:\d+: package \S+ is not in std",
    r"error\[E0(405|412|422|425|432|433|531|560|583|599|609)\]",
)
_ABSENT = re.compile("|".join(_ABSENCES))


class Collector:
    """Builds `Results`, with ids that are the same in every checkout, and with plain messages."""

    def __init__(self, checkout: Path) -> None:
        self.results = Results()
        tops = sorted({str(checkout.absolute()), str(checkout.resolve())}, key=len, reverse=True)
        self._top = re.compile(rf"(?:file://)?(?:{'|'.join(map(re.escape, tops))})(/|(?![\w.-]))")
        self._repeats: Counter[str] = Counter()

    def add(self, unit: str, name: str, result: Result, message: str = "") -> None:
        """Without a name, this is the result of the unit itself, whose first failure stands."""
        tests = self.results.tests
        test = self._portable(os.path.normpath(unit))
        if name:
            test += "::" + _ADDRESS.sub("0x", self._portable(name))
            if test in tests:
                self._repeats[test] += 1
                test += f"[#{self._repeats[test] + 1}]"
        elif tests.get(test) in ("failed", "absent"):
            return
        if result == "failed":
            message = without_terminal_codes(message).strip()
            result = "absent" if _ABSENT.match(message) else "failed"
            if len(self.results.messages) < _MOST_MESSAGES:
                self.results.messages[test] = self._line(message) or "It failed without a message."
        tests[test] = result

    def fault(self, sentence: str) -> None:
        self.results.fault = self.results.fault or self._line(without_terminal_codes(sentence))

    def _portable(self, text: str) -> str:
        return encodable(self._top.sub(lambda found: "" if found[1] else ".", text))

    def _line(self, text: str) -> str:
        return " ".join(UNSAFE.sub(" ", self._portable(text)).split())[:_MESSAGE_LENGTH]


def read_reports(folder: Path, collector: Collector) -> None:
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


def find_junit(checkout: Path, pattern: str) -> list[Path]:
    """Only files inside the checkout count, since stale ones are deleted."""
    names = glob.glob(pattern, root_dir=checkout, recursive=True, include_hidden=True)  # noqa: PTH207
    paths = {(checkout / name).parent.resolve() / Path(name).name for name in names}
    return sorted(path for path in paths if checkout in path.parents and path.is_file())


def read_junit(checkout: Path, pattern: str, collector: Collector) -> None:
    if not (paths := find_junit(checkout, pattern)):
        collector.fault(
            f"The test command wrote no JUnit report that matches {pattern}. Check `[proof] junit`."
        )
    for path in paths:
        collector.results.runners.add("junit")
        try:
            _read_junit_file(path, collector)
        except (OSError, SyntaxError, ValueError, LookupError) as error:
            collector.fault(f"The JUnit report {path} is cut or malformed: {error}.")


def _read_junit_file(path: Path, collector: Collector) -> None:
    from xml.etree.ElementTree import iterparse

    parents: list[Element] = []
    with path.open("rb") as file:
        for event, element in iterparse(file, ("start", "end")):
            element.tag = element.tag.rpartition("}")[2]
            if event == "start":
                if not parents and element.tag not in _SUITES:
                    raise ValueError(f"it begins with <{element.tag}>, not <testsuites> or <testsuite>")
                parents.append(element)
                continue
            parents.pop()
            if parents and (suite := parents[-1]).tag in _SUITES:
                if element.tag == "testcase":
                    _add_case(element, suite, collector)
                elif element.tag in _FAILURES:
                    collector.add(suite.get("file") or suite.get("name", ""), "", "failed", _message(element))
                suite.remove(element)  # Or the whole tree would stay in memory.


def _add_case(case: "Element", suite: "Element", collector: Collector) -> None:
    name, scope = case.get("name"), case.get("classname", "")
    if not name:
        raise ValueError("a <testcase> has no name")
    file = case.get("file") or suite.get("file")
    unit = file or scope or suite.get("name", "")
    if file and scope not in (file, name):
        # A class name often repeats the file, as a dotted module.
        module = file.rpartition(".")[0].replace("/", ".")
        if scope := f"{scope}.".removeprefix(f"{module}.").removesuffix("."):
            name = f"{scope}::{name}"
    if failures := [child for child in case if child.tag in _FAILURES]:
        collector.add(unit, name, "failed", _message(failures[0]))
    elif case.find("skipped") is not None or case.get("status") in ("notrun", "disabled", "skipped"):
        collector.add(unit, name, "skipped")
    else:
        collector.add(unit, name, "passed")


def _message(failure: "Element") -> str:
    kind, message = failure.get("type", ""), failure.get("message") or (failure.text or "").strip()
    return f"{kind}: {message}" if kind and not message.startswith(kind) else message
