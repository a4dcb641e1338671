"""Killing a run whose agent floods it.

The scripted agent streams floods of 100,000 text frames back to back, so that the kill lands in one however
fast they are read. The clock runs from the start of the `foundry kill` process until it has returned and the
run's owner and every descendant (the keepers and the agent) are gone. The baseline is the same with an agent
that is silent.
"""

import time
from collections.abc import Iterator

import psutil

from benchmarks.measure import medians, require, wait_until
from benchmarks.report import Row, times
from benchmarks.sandbox import FOUNDRY, REQUEST, SCOUT, Sandbox
from foundry.testing import Turn, envelope, flood, hang, sneak
from foundry.testing.steps import Step

BUILD_UP_S = 0.3


def during_flood(box: Sandbox, rounds: int) -> Iterator[Row]:
    box.pipeline("flood", SCOUT)
    loud, quiet = medians(rounds, lambda: _kill(box, *[flood(100_000)] * 100), lambda: _kill(box, hang()))
    row = times("Kill during a flood of 100,000 frames", loud, "silent agent", quiet)
    yield row._replace(target="within 3 s", met=loud <= 3)


def _kill(box: Sandbox, *steps: Step) -> float:
    begun = box.home / ".cache/begun"
    begun.unlink(missing_ok=True)
    box.script(Turn(sneak(f"touch '{begun}'"), *steps, envelope()))
    with box.started("run", REQUEST, "-p", "flood") as owner:
        wait_until(begun.exists, "the agent to begin")
        time.sleep(BUILD_UP_S)
        family = psutil.Process(owner.pid).children(recursive=True)
        require(family, "the run had no processes to kill")
        began = time.perf_counter()
        box.process(FOUNDRY, "kill", "last")
        wait_until(lambda: owner.poll() is not None and all(map(_is_gone, family)), "the processes to end")
        seconds = time.perf_counter() - began
    status = box.history.summary().status
    require(status == "killed", f"the run ended as {status}")
    return seconds


def _is_gone(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
