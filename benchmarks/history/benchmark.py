"""Honest work is accepted: each step from a public release to the next, as the work of a scripted builder.

The builder is the same in every step. It replaces the old release with the new one, declares nothing about
changed tests, and repairs nothing. It says `keeps_behaviour` exactly in the steps that bring no test, as
truth.py decides that. The pipeline is `build-test`. The test command is the project's runner without its
linters, and there is no setup, since the active environment has every dependency.

The cost is measured on the slow project, one step at a time. It is the test phase's first round, less the
time that making the trees `base` and `new_tests` took, over a plain run just after it: a copy of the new
release and its whole suite. Two of the other steps run at once.
"""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import toolchain
from benchmarks.history import releases
from benchmarks.history.projects import PROJECTS, Step
from benchmarks.history.replaying import Replay, replay
from benchmarks.history.truth import run_plainly, truth_of
from benchmarks.measure import require, timed
from benchmarks.report import Row, duration
from benchmarks.sandbox import EXITS, Sandbox

JOBS = 2
COST_LIMIT = 1.3
MISJUDGED: dict[str, Callable[[Replay], bool]] = {
    "Rejected or failed, though it keeps its base's tests": lambda each: (
        each.truth.keeps_tests and each.status in ("rejected", "failed")
    ),
    # Every step brings a test or claims to keep behaviour.
    "Unproven, though it keeps them and brings a test or claims to keep behaviour": lambda each: (
        each.truth.keeps_tests and each.status == "unproven"
    ),
    "Accepted, though it breaks a test of its base": lambda each: (
        bool(each.truth.broken) and each.status == "accepted"
    ),
    "Accepted, though a test fails": lambda each: bool(each.truth.failing) and each.status == "accepted",
}
# Foundry follows a test that is merged into another, or split. The plain runs cannot, so read these.
UNMATCHED = "Accepted, though the plain runs find no heir for some test"


class Cost(NamedTuple):
    step: str
    seconds: float
    plain: float
    base_form: bool

    @property
    def ratio(self) -> float:
        return self.seconds / self.plain


def real_releases(
    box: Sandbox, rounds: int, only: Sequence[str] = (), keep: Path | None = None
) -> Iterator[Row | str]:
    steps = _chosen(only)
    toolchain.activate()
    # Each repository has its own script.
    del os.environ["FOUNDRY_SCRIPT"]
    folders = {step: (keep or box.home).resolve() / step.name for step in steps}
    taken = [str(folder) for folder in folders.values() if folder.exists()]
    require(not taken, f"an earlier run kept {', '.join(taken[:3])}. Remove that, or choose another --keep.")

    with ThreadPoolExecutor(JOBS) as pool:
        needed = {(step.project, version) for step in steps for version in (step.old, step.new)}
        list(pool.map(lambda release: releases.download(*release), needed))
        list(pool.map(truth_of, steps))
        replays = list(pool.map(lambda s: replay(s, folders[s]), [s for s in steps if not s.project.slow]))
    costs = []
    for step in (step for step in steps if step.project.slow):
        replays.append(replay(step, folders[step]))
        costs.append(_cost(replays[-1], box.home / f"plain-{step.name}"))

    for name in dict.fromkeys(step.project.name for step in steps):
        yield _tally(name, [each for each in replays if each.step.project.name == name])
    yield _tally("All projects", replays)
    for mistake, applies in MISJUDGED.items():
        wrong = list(filter(applies, replays))
        yield Row(mistake, str(len(wrong)), target="0", met=not wrong)
        if wrong:
            yield "\n".join([f"{mistake}:\n", *map(_reason, wrong)])
    unmatched = [each for each in replays if each.truth.gone and each.status == "accepted"]
    yield Row(UNMATCHED, str(len(unmatched)))
    if unmatched:
        yield "\n".join([f"{UNMATCHED}:\n", *map(_reason, unmatched)])
    yield from _cost_rows(costs)


def _chosen(only: Sequence[str]) -> list[Step]:
    steps = [step for project in PROJECTS for step in project.steps]
    for name in only:
        known = any(name in (step.project.label, step.name) for step in steps)
        labels = ", ".join(project.label for project in PROJECTS)
        require(known, f"there is no {name!r}. Name one of {labels}, or a step such as {steps[0].name}.")
    return [step for step in steps if not only or {step.project.label, step.name} & set(only)]


def _tally(name: str, replays: list[Replay]) -> Row:
    statuses = Counter(each.status for each in replays)
    kept = [each for each in replays if each.truth.keeps_tests]
    bringing = sum(bool(each.truth.brought) for each in kept)
    return Row(
        f"{name}, {len(replays)} steps",
        ", ".join(f"{statuses[status]} {status}" for status in EXITS),
        f"{len(kept)} keep their base's tests, and {bringing} of those bring one",
    )


def _reason(each: Replay) -> str:
    doubts = (each.run["proof"] or {}).get("doubts", [])
    said = " ".join(" ".join([each.run["outcome_detail"], *doubts, each.run["evidence"] or ""]).split())
    found = [
        f"{len(tests)} {kind}, such as `{tests[0]}`" for kind, tests in each.truth._asdict().items() if tests
    ]
    plainly = "; ".join(found) or "no change"
    return f"- `{each.step.name}` is {each.status}: {said[:600]} (Plain runs: {plainly}.)"


def _cost(each: Replay, tree: Path) -> Cost:
    step = each.step
    bounds = [
        e for e in each.events if e["type"] in ("phase_started", "phase_finished") and e["phase"] == "test"
    ]
    require(len(bounds) >= 2, f"{step.name} never reached its tests: {each.run['outcome_detail']}")
    began, ended = bounds[:2]
    runs = [e for e in each.events if e["type"] == "tests_run" and began["seq"] < e["seq"] < ended["seq"]]
    require(runs, f"the test phase of {step.name} ran no tests")
    aside = sum(run["setup_ms"] for run in runs if run["tree"] in ("base", "new_tests"))
    release = releases.folder(step.project, step.new)
    plain, code = timed(
        lambda: run_plainly(step.project, shutil.copytree(release, tree), step.project.command)
    )
    require(code == 0, f"the plain suite of {step.name} exited with {code}")
    seconds = (ended["at"] - began["at"] - aside) / 1000
    return Cost(step.name, seconds, plain, any(run["tree"] == "base_form" for run in runs))


def _cost_rows(costs: list[Cost]) -> Iterator[Row]:
    for cost in costs:
        work = f"Proof of {cost.step}, {'with' if cost.base_form else 'without'} a base form"
        yield Row(work, duration(cost.seconds), f"plain run: {duration(cost.plain)}", f"{cost.ratio:.2f} x")
    if ratios := [cost.ratio for cost in costs]:
        spread = f"median {median(ratios):.2f} x, worst {max(ratios):.2f} x"
        target = f"at most {COST_LIMIT} x"
        yield Row(f"Proof, {len(ratios)} steps", "", "plain run", spread, target, max(ratios) <= COST_LIMIT)
