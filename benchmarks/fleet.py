"""A batch on one worker and on eight, a task's cost beside the local queue, and a lost worker.

Temporal's development server, a bare remote and each worker's clone are all on this machine, and each worker
takes one task at a time. A batch is timed from the start of `fleet run` to its exit, with every run imported.

For the scaling, each scripted agent waits and then writes one file. The eight workers share this machine's
cores for everything else, which real ones would not. It is measured once, since it takes minutes. For a
task's cost no agent waits, and `queue -j 1` is timed until its last run has ended.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.measure import Unavailable, medians, require, timed, wait_until
from benchmarks.report import Row, duration
from benchmarks.sandbox import FOUNDRY, Sandbox
from foundry import History
from foundry.testing import Turn, envelope, hang, pause, write
from tests.fleet.install import TEMPORAL
from tests.fleet.server import Server

WORKERS, TASKS, WAIT_S = 8, 8, 30
PIPELINE = ("-p", "one")
SUBMIT = (FOUNDRY, "fleet", "run", "--remote", "origin", *PIPELINE)
REQUESTS = [word for number in range(TASKS) for word in ("-m", f"Task {number}")]
WORK = write("new.txt", "New\n"), envelope()


def batch(box: Sandbox, rounds: int) -> Iterator[Row]:
    if not TEMPORAL.exists():
        raise Unavailable("it needs the server that `python -m tests.fleet.install` installs.")
    box.pipeline("one", 'name = "build"\nagent = "builder"')
    for arguments in (
        ("add", "."),
        ("commit", "-m", "Configure"),
        ("clone", "--bare", ".", "../remote.git"),
        ("remote", "add", "origin", "../remote.git"),
    ):
        box.process("git", *arguments)
    with Server(box.home) as server, ExitStack() as running:
        os.environ["TEMPORAL_ADDRESS"] = server.address
        workers = dict([running.enter_context(_worker(box, 0))])

        box.script(Turn(*WORK))
        fleet, queue = medians(min(rounds, 3), partial(_on_the_fleet, box), partial(_in_the_queue, box))
        more = (fleet - queue) / TASKS
        work = "A task on one worker"
        baseline = f"the queue: {duration(queue / TASKS)}"
        yield Row(work, duration(fleet / TASKS), baseline, f"{more:+.2f} s", "at most +2 s", more <= 2)

        box.script(Turn(pause(WAIT_S), *WORK))
        one = _on_the_fleet(box)
        workers |= (running.enter_context(_worker(box, number)) for number in range(1, WORKERS))
        eight = _on_the_fleet(box)
        work = f"{TASKS} tasks whose agents wait {WAIT_S} s, on {WORKERS} workers"
        baseline, ratio = f"one worker: {duration(one)}", one / eight
        yield Row(work, duration(eight), baseline, f"{ratio:.2f} x as fast", "at least 6.5 x", ratio >= 6.5)

        moved = _moving(box, workers)
        yield Row(
            "A killed worker's task, until another has it", duration(moved), target="30 s", met=moved <= 30
        )


@contextmanager
def _worker(box: Sandbox, number: int) -> Iterator[tuple[Path, subprocess.Popen[bytes]]]:
    clone, log = box.home / f"worker{number}", box.home / f"worker{number}.log"
    box.process("git", "clone", "remote.git", clone, cwd=box.home)
    command = [FOUNDRY, "fleet", "worker", "-j", "1"]
    with log.open("wb") as output, subprocess.Popen(command, cwd=clone, stderr=output) as process:
        try:
            wait_until(lambda: b"Taking tasks" in log.read_bytes(), "a worker")
            yield clone, process
        finally:
            process.terminate()


def _on_the_fleet(box: Sandbox) -> float:
    before = box.history.count()
    seconds = box.process(*SUBMIT, *REQUESTS).seconds
    require(box.history.count() == before + TASKS, "not every run was imported")
    return seconds


def _in_the_queue(box: Sandbox) -> float:
    def work() -> None:
        box.process(FOUNDRY, "queue", "-j", "1", *PIPELINE, *REQUESTS)
        while history.count(live=True):
            time.sleep(0.05)

    history = box.history
    seconds, _ = timed(work)
    require({run.status for run in history.runs(TASKS)} == {"accepted"}, "a queued run was not accepted")
    return seconds


def _moving(box: Sandbox, workers: dict[Path, subprocess.Popen[bytes]]) -> float:
    histories = {clone: History(clone) for clone in workers}

    def busy() -> set[Path]:
        time.sleep(0.1)
        return {clone for clone, history in histories.items() if history.count(live=True)}

    box.script(Turn(hang()))
    box.process(*SUBMIT, "-m", "Wait", "--detach")
    wait_until(busy, "the task to start")
    [lost] = busy()
    workers[lost].kill()
    return timed(lambda: wait_until(lambda: busy() - {lost}, "the task to move"))[0]
