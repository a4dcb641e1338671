"""What a step really does to its tests, from plain runs of the runner. Nothing of Foundry's is used.

Four suites are run: each release's own, and each release's tests on the other's code. In those, the paths in
the project's `tests` are exchanged whole, and everything else stays with the code, runner settings included.

A step *keeps its base's tests* if none is broken, failing or gone:

- Broken: it passed in the old release, and in its old form does not pass on the new code.
- Failing: it fails in the new release, and did not in the old one.
- Gone: its definition (its id without a `[row]`) has fewer passing rows in the new release than in the old,
  so rows may be renumbered. A definition with none left has not gone if it has an heir: a definition that is
  new, passes as many rows, is no other's heir, and has the same name (moved) or a like body (renamed). A body
  is the lines indented under the name, and two are alike if difflib matches 80% of their words and signs.

A step *brings a test* if some test passes in the new release, and fails, does not load or never ends on
the old code.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from hashlib import sha256
from itertools import product, takewhile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from benchmarks import toolchain
from benchmarks.history import releases
from benchmarks.history.projects import Project, Step
from benchmarks.measure import require

ALIKE = 0.8
PATIENCE_S, SLOW_PATIENCE_S = 30, 120
JUNIT = {
    "pytest": ("pytest", "--continue-on-collection-errors --junitxml={}"),
    "mocha": ("mocha", "--reporter xunit --reporter-option output={}"),
    "node:test": ("--test", "--test-reporter=junit --test-reporter-destination={}"),
}

# `passed`, `failed` or `skipped`, by `SCOPE::NAME[ROW]`.
Results = dict[str, str]


class Truth(NamedTuple):
    broken: list[str]
    failing: list[str]
    gone: list[str]
    brought: list[str]

    @property
    def keeps_tests(self) -> bool:
        return not (self.broken or self.failing or self.gone)


def truth_of(step: Step) -> Truth:
    project, old, new = step
    before, after = results(project, old, old), results(project, new, new)
    old_on_new, new_on_old = results(project, new, old), results(project, old, new)
    # A test that is merely missing, such as a new doctest in the source, has not failed to load.
    unloaded = not new_on_old or any(
        new_on_old[test] == "failed" for test in new_on_old.keys() - after.keys()
    )
    missing = "failed" if unloaded else "skipped"
    return Truth(
        broken=[test for test in _passed(before) if old_on_new.get(test) != "passed"],
        failing=[test for test in after if after[test] == "failed" and before.get(test) != "failed"],
        gone=list(_gone(step, before, after)),
        brought=[test for test in _passed(after) if new_on_old.get(test, missing) == "failed"],
    )


def results(project: Project, code: str, tests: str) -> Results:
    """One release's tests on another's code, or on its own."""
    key = sha256(repr((project.command, project.tests)).encode()).hexdigest()[:8]
    cached = toolchain.FOLDER / "results" / project.label / f"{tests}-on-{code}-{key}.json"
    if not cached.exists():
        found = _run(project, code, tests)
        require(code != tests or _passed(found), f"no test of {project.name} {code} passes")
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
            partial = Path(scratch, "results.json")
            partial.write_text(json.dumps(found, indent=0))
            partial.rename(cached)
    return json.loads(cached.read_text())


def run_plainly(project: Project, tree: Path, command: str) -> int:
    """The exit code. The command is ended in time, since a new test may hang on the old code."""
    env = os.environ | {"CI": "true", "PYTHONPATH": str(tree / "src")}
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, shell=True, cwd=tree, env=env, process_group=0, **quiet) as process:
        try:
            process.wait(SLOW_PATIENCE_S if project.slow else PATIENCE_S)
        except subprocess.TimeoutExpired:
            pass
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode


def _run(project: Project, code: str, tests: str) -> Results:
    # Outside this repository, where pytest would find its settings.
    with tempfile.TemporaryDirectory() as scratch:
        tree, report = Path(scratch, "tree"), Path(scratch, "junit.xml")
        shutil.copytree(releases.folder(project, code), tree)
        for path in project.tests:
            source = releases.folder(project, tests) / path
            if source.is_dir():
                shutil.rmtree(tree / path)
                shutil.copytree(source, tree / path)
            else:
                shutil.copy(source, tree / path)
        word, options = JUNIT[project.runner]
        run_plainly(project, tree, project.command.replace(word, f"{word} {options.format(report)}", 1))
        # A runner that is stopped, or cannot load the tests, may write no report.
        return _read(report, tree) if report.exists() and report.stat().st_size else {}


def _read(report: Path, tree: Path) -> Results:
    found: Results = {}
    seen: Counter[str] = Counter()
    # node:test names a file that has no test of its own by its whole path.
    for suite in ElementTree.fromstring(report.read_bytes().replace(bytes(tree.resolve()), b".")).iter():
        for case in suite.findall("testcase"):
            test = f"{suite.get('name', '')}/{case.get('classname')}::{case.get('name')}"
            seen[test] += 1
            tags = {child.tag for child in case}
            result = "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
            # JavaScript tests may share a title, and then count as rows.
            found[test if seen[test] == 1 else f"{test}[{seen[test]}]"] = result
    return found


def _passed(results: Results) -> list[str]:
    return [test for test, result in results.items() if result == "passed"]


def _gone(step: Step, before: Results, after: Results) -> Iterator[str]:
    had, has = (
        Counter(re.sub(r"(?s)\[.*\]$", "", test) for test in _passed(side)) for side in (before, after)
    )
    heirs = [definition for definition in has if definition not in had]
    for definition, rows in had.items():
        if definition in has:
            if has[definition] < rows:
                yield definition
        elif heir := next((h for h in heirs if has[h] >= rows and _is_heir(step, definition, h)), None):
            heirs.remove(heir)
        else:
            yield definition


def _is_heir(step: Step, definition: str, heir: str) -> bool:
    old, new = definition.partition("::")[2], heir.partition("::")[2]
    pairs = product(_bodies(step.project, step.old, old), _bodies(step.project, step.new, new))
    return old == new or any(SequenceMatcher(None, *pair, autojunk=False).ratio() >= ALIKE for pair in pairs)


def _bodies(project: Project, version: str, name: str) -> Iterator[list[str]]:
    """The words and signs of each test with that name."""
    heading = re.compile(
        rf"""^([ \t]*)(def {re.escape(name)}\(|\S.*\((['"`]){re.escape(name)}\3).*\n""", re.M
    )
    for path in project.tests:
        top = releases.folder(project, version) / path
        for file in (each for each in (top, *top.rglob("*")) if each.suffix in (".py", ".js")):
            text = file.read_text(errors="replace")
            for found in heading.finditer(text):
                inside = re.compile(rf"\s*$|{found[1]}[ \t)]").match
                yield re.findall(r"\w+|\S", "\n".join(takewhile(inside, text[found.end() :].splitlines())))
