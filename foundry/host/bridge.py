"""The one way from the actors' threads into trio."""

import contextlib
import math
from typing import Self

import trio

from foundry.actors.messages import ToHost, decode_for_host


class Bridge:
    """Create it inside trio. Messages arrive in the order in which they were sent."""

    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        # Unbounded, so that no actor ever blocks. Each has one step out at most, so it stays short.
        self._sender, self._receiver = trio.open_memory_channel[bytes](math.inf)

    def send(self, message: bytes) -> None:
        """From any thread. Once the bridge or trio has closed, nobody is listening and nothing is sent."""
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._deliver, message)

    def close(self) -> None:
        self._sender.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ToHost:
        return decode_for_host(await anext(self._receiver))

    def _deliver(self, message: bytes) -> None:
        with contextlib.suppress(trio.ClosedResourceError):
            self._sender.send_nowait(message)
