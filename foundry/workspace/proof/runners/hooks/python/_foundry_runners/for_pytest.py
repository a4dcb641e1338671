"""Reports pytest's results. The plugins are registered by hand, so no setting can lose or trip over them."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from functools import wraps
from typing import Any

from pluggy import HookimplMarker  # pytest has already imported it.

from .report import Report, Selection, Subtest, claim

hookimpl = HookimplMarker("pytest")

STOPS = {2: "it was interrupted", 3: "it had an internal error", 4: "its arguments or settings were refused"}


def hook(module: Any) -> None:
    waiting: list[object] = []
    get_config = module.get_config

    @wraps(get_config)
    def get_config_with_plugins(*args: Any, **kwargs: Any) -> Any:
        config = get_config(*args, **kwargs)
        if not waiting and "PYTEST_XDIST_WORKER" in os.environ:
            waiting.append(Steering(None))
        while waiting:
            config.pluginmanager.register(waiting.pop())
        return config

    def recorded(main: Callable[..., int]) -> Callable[..., int]:
        @wraps(main)
        def run(*args: Any, **kwargs: Any) -> int:
            with claim("pytest") as report:
                if not report:
                    return main(*args, **kwargs)
                recording = Recording(report)
                waiting[:] = [recording, Steering(report.selection)]
                code = main(*args, **kwargs)
                waiting.clear()
                if code in STOPS and not recording.conftest_failed:
                    report.stop(STOPS[code])
                return module.ExitCode.OK if report.tells_all else code

        return run

    module.get_config = get_config_with_plugins
    # In recent versions the command line goes around `main`.
    entry = "_main" if hasattr(module, "_main") else "main"
    setattr(module, entry, recorded(getattr(module, entry)))


def locate(node: Any) -> tuple[str, str]:
    """A node's own id will not do: it depends on the root folder, and xdist may add to it."""
    from pytest import File

    chain = node.listchain()
    files = [index for index, each in enumerate(chain) if isinstance(each, File)]
    below = chain[files[-1] + 1 :] if files else []
    path = node.path if hasattr(node, "path") else node.fspath
    return str(path), "::".join(each.name for each in below if each.name != "()")


def message_of(report: Any) -> str:
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.message)
    lines = str(report.longrepr).splitlines()
    errors = [line[4:] for line in lines if line.startswith("E   ") and line[4:5].strip()]
    return "\n".join(errors[-1:] or lines)


class Steering:
    """Works where the tests are collected and run, which with xdist is in each worker."""

    def __init__(self, selection: Selection | None) -> None:
        self.selection = selection or Selection(None)
        self.is_outermost = selection is not None

    @hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        given = getattr(config, "workerinput", {})
        if "foundry_only" in given:
            self.selection = Selection(given["foundry_only"])
        elif not self.is_outermost:
            config.pluginmanager.unregister(self)
            return
        vars(config.option).update(maxfail=0, continue_on_collection_errors=True)
        vars(config.option).update(stepwise=False, stepwise_skip=False, stepwise_reset=False)

    @hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["foundry_only"] = self.selection.only

    @hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        from pytest import File

        unit, _ = place = locate(collector)
        # pytest refuses an argument that names a test which it then does not find.
        is_named = any("::" in str(argument) for argument in collector.config.args)
        is_file = isinstance(collector, File) and not unit.endswith("__init__.py")
        if is_file and not is_named and not self.selection.has_unit(unit):
            collector.collect = list
        (yield).get_result().foundry_place = place

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self.selection.only is not None:
            items[:] = [item for item in items if self.selection.has(*locate(item))]

    @hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any) -> Generator[None, Any, None]:
        (yield).get_result().foundry_place = locate(item)


class Recording:
    """Works where the reports arrive. A test has several: setup, subtests, call and teardown."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.root = ""
        self.conftest_failed = False
        self.running: dict[str, tuple[str, str, str, str]] = {}
        self.subtests: dict[str, list[Subtest]] = {}

    @hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self) -> Generator[None, Any, None]:
        failure = (yield).excinfo
        if failure and failure[0].__name__ == "ConftestImportFailure":
            cause = failure[1].__cause__ or failure[1].__context__
            self.report.add("failed", str(failure[1].path), "", f"{type(cause).__name__}: {cause}")
            self.conftest_failed = True

    def pytest_sessionstart(self, session: Any) -> None:
        self.root = locate(session)[0]

    def pytest_collectreport(self, report: Any) -> None:
        unit, name = self.place_of(report)
        if report.failed:
            self.report.add("failed", unit, "", message_of(report))
        elif report.skipped and not name:
            self.report.add("skipped", unit)

    def pytest_runtest_logreport(self, report: Any) -> None:
        test, is_subtest = report.nodeid, hasattr(report, "context")
        if is_subtest:
            label, message = report.head_line[len(report.location[2]) :].strip(), message_of(report)
            self.subtests.setdefault(test, []).append(Subtest(label, report.outcome, message * report.failed))
        if report.outcome == "rerun":
            self.running.pop(test, None)
            self.subtests.pop(test, None)
        elif report.failed:
            if self.running.get(test, [""])[0] != "failed":
                self.running[test] = ("failed", *self.place_of(report), message_of(report))
        elif not is_subtest and (report.skipped or report.when == "call"):
            result = "skipped" if report.skipped or hasattr(report, "wasxfail") else "passed"
            self.running.setdefault(test, (result, *self.place_of(report), ""))
        # The report of a worker's crash has none of the usual phases.
        if report.when not in ("setup", "call") and test in self.running:
            self.report.add_test(*self.running.pop(test), self.subtests.pop(test, []))

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self.report.stop(f"it was interrupted by {excinfo.value!r}")

    def pytest_sessionfinish(self, session: Any) -> None:
        for outcome in self.running.values():
            self.report.add(*outcome)
        if cause := session.shouldfail or session.shouldstop:
            self.report.stop(str(cause))

    def place_of(self, report: Any) -> tuple[str, str]:
        path, _, name = report.nodeid.partition("::")
        unit, name = getattr(report, "foundry_place", (os.path.join(self.root, path), name))
        return unit, name
