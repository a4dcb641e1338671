"""Checks of different runs go side by side, but may want the same port. So a red one is tried again alone.

The members of a group are meant to run together, so they are no company to each other.
"""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import trio

from foundry.events.run import CheckQueued
from foundry.host.context import RunContext
from foundry.system import locks

T = TypeVar("T")

POLL_S = 0.05
# A wait that is shorter than this is not worth telling of.
PATIENCE_S = 1.0


async def run_check(
    context: RunContext,
    attempt: Callable[[], Awaitable[T]],
    worth_repeating: Callable[[T], bool],
    *,
    alone: bool = False,
) -> T:
    async with _slot(context, alone) as had_company:
        outcome = await attempt()
        if not (had_company() and worth_repeating(outcome)):
            return outcome
    async with _slot(context, alone=True):
        return await attempt()


@asynccontextmanager
async def holding(context: RunContext, path: Path, *, shared: bool = False) -> AsyncIterator[locks.Lock]:
    lock = await _await_lock(context, path, shared)
    try:
        yield lock
    finally:
        lock.release()


@asynccontextmanager
async def _slot(context: RunContext, alone: bool) -> AsyncIterator[Callable[[], bool]]:
    """Gives a function that says whether a check of another run has been going at any time since."""
    path = context.store.lock_file("checks")
    # One who waits to be alone keeps the door shut, or a stream of newcomers would starve it.
    async with holding(context, context.store.lock_file("checks-door")):
        if first := locks.try_once(path):
            os.ftruncate(first.fd, 0)
            first.release()
        lock = await _await_lock(context, path, shared=not alone)
        # The file lists the runs that have come in since nobody was there.
        os.pwrite(lock.fd, f"{context.spec.id}\n".encode(), os.fstat(lock.fd).st_size)
    try:
        yield lambda: not alone and set(path.read_bytes().split()) != {context.spec.id.encode()}
    finally:
        lock.release()


async def _await_lock(context: RunContext, path: Path, shared: bool) -> locks.Lock:
    tell_at: float | None = trio.current_time() + PATIENCE_S
    while (lock := locks.try_once(path, shared=shared)) is None:
        await trio.sleep(POLL_S)
        if tell_at is not None and trio.current_time() > tell_at:
            tell_at = None
            await context.report(CheckQueued())
    return lock
