"""Two blocking calls at once, for those that mostly wait for git."""

import threading
from collections.abc import Callable
from contextvars import copy_context
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def both(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """Returns or raises only when both are over. Of two errors, that of `first` is raised.

    `second` gets a thread, which shares the caller's cancellation. An executor is slow to import.
    """
    results: list[B] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            results.append(second())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=copy_context().run, args=(work,), name="foundry-worker")
    thread.start()
    try:
        result = first()
    finally:
        thread.join()
    if errors:
        raise errors[0]
    return result, results[0]
