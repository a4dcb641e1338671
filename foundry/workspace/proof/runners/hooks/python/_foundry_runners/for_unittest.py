"""Reports unittest's results, and those of runners that build on it, such as Django's."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

from .report import Report, Selection, Subtest, claim

# What each of a result's methods says of a test.
EVENTS = {
    "addSuccess": "passed",
    "addError": "failed",
    "addFailure": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addUnexpectedSuccess": "skipped",
}

# The outermost runner's report, from when that starts until its suite does.
waiting: list[Report] = []


def hook(unittest: Any) -> None:
    for owner, name, around in (
        (unittest.TestProgram, "__init__", run_program),
        (unittest.TextTestRunner, "run", run_runner),
        (unittest.BaseTestSuite, "__call__", run_suite),
    ):
        setattr(owner, name, wrapped(getattr(owner, name), around))


def wrapped(method: Callable[..., Any], around: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(method, *args, **kwargs)

    return wrapper


@contextmanager
def outermost() -> Iterator[Report | None]:
    with claim("unittest") as report:
        if report:
            waiting.append(report)
        try:
            yield report
        finally:
            if report:
                waiting.clear()


def run_program(start: Callable[..., None], program: Any, /, *args: Any, **kwargs: Any) -> None:
    with outermost() as report:
        try:
            return start(program, *args, **kwargs)
        except SystemExit as exit:
            if not (report and hasattr(program, "result")):
                raise
            code = 0 if report.tells_all else exit.code
    sys.exit(code)


def run_runner(run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with outermost() as report:
        result = run(*args, **kwargs)
    # They have been printed, and the caller derives its exit code from them.
    if report and report.tells_all:
        result.failures, result.errors, result.unexpectedSuccesses = [], [], []
    return result


def run_suite(run: Callable[..., Any], suite: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (waiting and args):
        return run(suite, *args, **kwargs)
    report, result = waiting.pop(), args[0]
    Recording(report, select(suite, report.selection)).watch(result)
    result.failfast = suite.failfast = False  # Django's parallel suite has its own.
    returned = run(suite, *args, **kwargs)
    if result.shouldStop:
        report.stop("it was told to stop")
    waiting.append(report)
    return returned


def select(suite: Any, selection: Selection) -> dict[str, list[tuple[str, str]]]:
    """Drops the tests that are not wanted, and lists the others under their class and their module."""
    members: dict[str, list[tuple[str, str]]] = {}

    def keep(test: Any) -> bool:
        if hasattr(test, "_tests"):
            test._tests = [each for each in test if keep(each)]
            return True
        place, kind = locate(test), type(test)
        # A package that did not load may hold the wanted tests.
        if not (selection.has(*place) if place[1] else selection.has_unit(place[0]) or is_package(place[0])):
            return False
        for owner in (kind.__module__, f"{kind.__module__}.{kind.__qualname__}"):
            members.setdefault(owner, []).append(place)
        return True

    keep(suite)
    return members


def is_package(unit: str) -> bool:
    return unit.endswith("__init__.py")


def locate(test: Any) -> tuple[str, str]:
    kind, method = type(test), getattr(test, "_testMethodName", str(test))
    if kind.__module__ == "unittest.loader":
        return file_of_unloaded(method, str(getattr(test, "_exception", ""))), ""
    if hasattr(test, "_dt_test"):
        return os.path.abspath(test._dt_test.filename or "."), test._dt_test.name
    if hasattr(test, "_testFunc"):
        return file_of(test._testFunc.__module__), test.id()
    return file_of(kind.__module__), f"{kind.__name__}::{method}"


def file_of(module: str) -> str:
    file = getattr(sys.modules.get(module), "__file__", None)
    return os.path.abspath(file) if file else module


def file_of_unloaded(module: str, traceback: str) -> str:
    """The loader may give only the last part of the module's name."""
    endings = tuple(os.sep + module.replace(".", os.sep) + end for end in (".py", "/__init__.py"))
    seen = [file for file in re.findall(r'File "(.*)", line', traceback) if file.endswith(endings)]
    importable = [os.path.abspath(folder) + ending for folder in sys.path for ending in endings]
    return next((os.path.abspath(file) for file in seen + importable if os.path.isfile(file)), module)


def label_of(test: Any, subtest: Any) -> str:
    try:
        return str(subtest.id())[len(test.id()) :].strip()
    except Exception:  # A parameter's repr may raise, and unittest asks for it only after a failure.
        return ""


def message_of(error: Any) -> str:
    text = str(error[1])
    # The loader wraps any error in an ImportError, whose text ends with the real one.
    if text.startswith(("Failed to import test module", "Failed to call load_tests")):
        return re.split(r"^  .*\n", text, flags=re.MULTILINE)[-1]
    return f"{error[0].__name__}: {text}"


class Recording:
    def __init__(self, report: Report, members: dict[str, list[tuple[str, str]]]) -> None:
        self.report = report
        self.members = members
        self.test: Any = None
        self.place = ("", "")
        self.outcome = ("skipped", "")
        self.subtests: list[Subtest] = []

    def watch(self, result: Any) -> None:
        listeners: dict[str, Callable[..., None]] = {name: partial(self.add, EVENTS[name]) for name in EVENTS}
        listeners.update(startTest=self.start, stopTest=self.stop, addSubTest=self.add_subtest)
        for name, listener in listeners.items():
            if hasattr(result, name):
                setattr(result, name, wrapped(getattr(result, name), partial(self.tell, listener)))

    @staticmethod
    def tell(listener: Callable[..., None], method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        listener(*args, *kwargs.values())
        return method(*args, **kwargs)

    def start(self, test: Any) -> None:
        self.test, self.place, self.outcome, self.subtests = test, locate(test), ("skipped", ""), []

    def stop(self, test: Any) -> None:
        if self.test is not None:
            self.report.add_test(self.outcome[0], *self.place, self.outcome[1], self.subtests)
        self.test = None

    def add_subtest(self, test: Any, subtest: Any, error: Any) -> None:
        result, message = ("failed", message_of(error)) if error else ("passed", "")
        self.subtests.append(Subtest(label_of(test, subtest), result, message))
        self.add(result, test, error)

    def add(self, result: str, test: Any, detail: Any = None, *_: Any) -> None:
        message = message_of(detail) if result == "failed" else ""
        if self.test is None:
            self.add_outside_test(result, test, message)
        elif self.outcome[0] != "failed" and not (result == "skipped" and hasattr(test, "test_case")):
            self.outcome = (result, message)

    def add_outside_test(self, result: str, test: Any, message: str) -> None:
        """A fixture comes as "setUpClass (module.Class)". Python 3.12.1 also skips without starting."""
        fixture = re.fullmatch(r"(setUp|tearDown)(?:Class|Module) \((.*)\)", str(test))
        if not fixture:
            places = [locate(test)]
        elif fixture[1] == "setUp" and fixture[2] in self.members:
            places = self.members.pop(fixture[2])
        else:
            module = fixture[2] if fixture[2] in sys.modules else fixture[2].rpartition(".")[0]
            places = [(file_of(module), "")]
        for place in places:
            self.report.add(result, *place, message)
