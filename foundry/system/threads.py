"""Blocking calls from trio, without its own workers, which linger for ten seconds."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar, TypeVarTuple

import trio

from foundry.system.process import cancellable

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def in_thread(call: Callable[[*Arguments], T], *arguments: *Arguments, abandon: bool = False) -> T:
    """The thread is gone when this returns. A cancellation waits for it, unless it may `abandon` it.

    A git that keeps the cancellation waiting is ended, and `call` sees it fail.
    """
    await trio.lowlevel.checkpoint_if_cancelled()
    token, done = trio.lowlevel.current_trio_token(), trio.Event()
    outcome: Future[T] = Future()
    cancellation = cancellable.Cancellation()

    def work() -> None:
        cancellable.cancellation.set(cancellation)
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    thread = threading.Thread(target=work, name="foundry-worker", daemon=abandon)
    thread.start()
    try:
        await done.wait()
    except trio.Cancelled:
        cancellation.wanted = True
        if abandon:
            raise
        with trio.CancelScope(shield=True):
            await done.wait()
        # What the call did in spite of the cancellation must be reported. The next checkpoint raises it anew.
        if cancellation.used and outcome.exception():
            thread.join()
            raise
    thread.join()
    return outcome.result()
