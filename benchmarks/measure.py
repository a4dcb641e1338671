"""Taking samples, and refusing those of work that was not done."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_S = 60


class Failed(Exception):
    """The measured work was not done, so its time means nothing."""


class Unavailable(Exception):
    """This machine lacks something that the benchmark needs."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failed(complaint)


def interleave(rounds: int, *sides: Callable[[], T]) -> list[list[T]]:
    """Each side's samples. Sides take turns, in alternating order, so that drift affects all alike.

    A first round is thrown away. It warms the bytecode and file caches of every side.
    """
    samples: list[list[T]] = [[] for _ in sides]
    turns = list(zip(sides, samples, strict=True))
    for _ in range(rounds + 1):
        for side, taken in turns:
            taken.append(side())
        turns.reverse()
    return [taken[1:] for taken in samples]


def medians(rounds: int, *sides: Callable[[], float]) -> list[float]:
    return [statistics.median(taken) for taken in interleave(rounds, *sides)]


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        require(time.monotonic() < deadline, f"waited {PATIENCE_S} s for {what}")
        time.sleep(0.01)
