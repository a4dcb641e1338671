"""Blocking calls from trio, without its own workers, which linger for ten seconds."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar, TypeVarTuple

import trio

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def in_thread(call: Callable[[*Arguments], T], *arguments: *Arguments, abandon: bool = False) -> T:
    """The thread is gone when this returns. A cancellation waits for it, unless it may `abandon` it."""
    await trio.lowlevel.checkpoint_if_cancelled()
    token, done = trio.lowlevel.current_trio_token(), trio.Event()
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    thread = threading.Thread(target=work, name="foundry-worker", daemon=abandon)
    thread.start()
    with trio.CancelScope(shield=not abandon):
        await done.wait()
    thread.join()
    return outcome.result()
