"""What waiting costs.

A run waits, once for a person and once for a silent agent, while one `watch` follows it through a pipe and
another on a pseudo-terminal. The figure is user and system CPU time over wall time, in windows of 3 seconds.
The run's includes its keepers but not the agent. Linux counts in ticks of 10 ms, so a window resolves 0.3%.
"""

import select
import time
from collections.abc import Iterator
from statistics import median

import psutil

from benchmarks.measure import require, wait_until
from benchmarks.report import Row
from benchmarks.sandbox import FOUNDRY, REQUEST, SCOUT, Sandbox
from foundry.events.run import ProcessStarted, QuestionAsked
from foundry.events.session import PromptSent
from foundry.testing import Turn, hang
from tests.support.terminal import Terminal

WINDOW_S = 3
SETTLE_S = 1


def waiting(box: Sandbox, rounds: int) -> Iterator[Row]:
    box.pipeline("person", 'name = "ship"\nask = "Ship it?"')
    box.pipeline("agent", SCOUT)
    box.script(Turn(hang()))
    for pipeline, whom, sign in (("person", "a person", QuestionAsked), ("agent", "an agent", PromptSent)):
        names = (f"A run waiting for {whom}", "`watch` of that run, piped", "`watch` of that run, on a pty")
        for name, share in zip(names, _shares(box, pipeline, sign, rounds), strict=True):
            yield Row(name, f"{share:.1%} of a core", target="under 1%", met=share < 0.01)


def _shares(box: Sandbox, pipeline: str, sign: type, rounds: int) -> list[float]:
    history = box.history

    def events(kind: type) -> list:
        return [record.event for record in history.events("last") if isinstance(record.event, kind)]

    with box.started("run", REQUEST, "-p", pipeline) as owner:
        wait_until(lambda: history.count(live=True) and events(sign), "the run to wait")
        with (
            box.started("watch", "last") as piped,
            Terminal([str(FOUNDRY), "watch", "last"], box.repo, {"TERM": "xterm-256color"}) as terminal,
        ):
            wait_until(lambda: terminal.screen and select.select([piped.stdout], [], [], 0)[0], "`watch`")
            time.sleep(SETTLE_S)
            run, agents = psutil.Process(owner.pid), {each.pid for each in events(ProcessStarted)}
            keepers = [child for child in run.children(recursive=True) if child.pid not in agents]
            groups = [[run, *keepers], [psutil.Process(piped.pid)], [psutil.Process(terminal.process.pid)]]
            windows = [_window(groups, terminal) for _ in range(rounds)]
            ended = [each.args for each in (owner, piped, terminal.process) if each.poll() is not None]
            require(not ended, f"these ended instead of waiting: {ended}")
    return [median(shares) for shares in zip(*windows, strict=True)]


def _window(groups: list[list[psutil.Process]], terminal: Terminal) -> list[float]:
    def used() -> list[float]:
        return [sum(sum(process.cpu_times()[:2]) for process in group) for group in groups]

    began, before = time.monotonic(), used()
    while (elapsed := time.monotonic() - began) < WINDOW_S:
        # Reading the screen keeps a full terminal from blocking `watch`, which would then look idle.
        require(terminal.screen, "`watch` shows nothing")
        time.sleep(0.1)
    return [(now - then) / elapsed for then, now in zip(before, used(), strict=True)]
