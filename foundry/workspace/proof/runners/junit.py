"""Reads JUnit XML, which most other runners can write."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING

from foundry.workspace.proof.runners.collector import Collector

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_SUITES = ("testsuites", "testsuite")
_FAILURES = ("failure", "error")


def find(checkout: Path, pattern: str) -> list[Path]:
    """Only files inside the checkout count, since stale ones are deleted."""
    names = glob.glob(pattern, root_dir=checkout, recursive=True, include_hidden=True)  # noqa: PTH207
    paths = {(checkout / name).parent.resolve() / Path(name).name for name in names}
    return sorted(path for path in paths if checkout in path.parents and path.is_file())


def read(checkout: Path, pattern: str, collector: Collector) -> None:
    if not (paths := find(checkout, pattern)):
        collector.fault(
            f"The test command wrote no JUnit report that matches {pattern}. Check `[proof] junit`."
        )
    for path in paths:
        collector.results.runners.add("junit")
        try:
            _read_report(path, collector)
        except (OSError, SyntaxError, ValueError, LookupError) as error:
            collector.fault(f"The JUnit report {path} is cut or malformed: {error}.")


def _read_report(path: Path, collector: Collector) -> None:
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
