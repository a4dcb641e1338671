"""Checks of different runs go side by side, but may want the same port. So a red one is tried again alone."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import trio

from foundry.events.run import CheckQueued
from foundry.host.site import Site
from foundry.system import locks

T = TypeVar("T")

POLL_S = 0.05
# A wait that is shorter than this is not worth telling of.
PATIENCE_S = 1.0


async def run_check(
    site: Site,
    attempt: Callable[[], Awaitable[T]],
    worth_repeating: Callable[[T], bool],
    *,
    alone: bool = False,
) -> T:
    async with _slot(site, alone) as had_company:
        outcome = await attempt()
        if not (had_company() and worth_repeating(outcome)):
            return outcome
    async with _slot(site, alone=True):
        return await attempt()


@asynccontextmanager
async def holding(site: Site, path: Path, *, shared: bool = False) -> AsyncIterator[locks.Lock]:
    lock = await _await_lock(site, path, shared)
    try:
        yield lock
    finally:
        lock.release()


@asynccontextmanager
async def _slot(site: Site, alone: bool) -> AsyncIterator[Callable[[], bool]]:
    """Gives a function that says whether another check has been going at any time since."""
    path = site.store.lock_file("checks")
    # One who waits to be alone keeps the door shut, or a stream of newcomers would starve it.
    async with holding(site, site.store.lock_file("checks-door")):
        if first := locks.try_once(path):
            os.ftruncate(first.fd, 0)
            first.release()
        lock = await _await_lock(site, path, shared=not alone)
        # The file's size counts those who have come in since nobody was there.
        os.ftruncate(lock.fd, os.fstat(lock.fd).st_size + 1)
    try:
        yield lambda: not alone and os.fstat(lock.fd).st_size > 1
    finally:
        lock.release()


async def _await_lock(site: Site, path: Path, shared: bool) -> locks.Lock:
    tell_at: float | None = trio.current_time() + PATIENCE_S
    while (lock := locks.try_once(path, shared=shared)) is None:
        await trio.sleep(POLL_S)
        if tell_at is not None and trio.current_time() > tell_at:
            tell_at = None
            await site.report(CheckQueued())
    return lock
