"""Ranges of TCP ports that no two live runs on this machine share."""

import errno
import socket
import zlib

from foundry.errors import FoundryError

PORTS = 10
# Above the ports that servers are known by, and below those that kernels give to clients.
_RANGES = range(20_000, 32_000, 2 * PORTS)


class PortRange:
    """The claim is a socket bound just past the range. It needs no file, and ends with its process."""

    first: int

    def __init__(self, name: str) -> None:
        """A `name` gets the same range each time, if that is free."""
        start = zlib.crc32(name.encode()) % len(_RANGES)
        for first in (*_RANGES[start:], *_RANGES[:start]):
            if claim := _bind(first + PORTS):
                if all(map(_is_free, range(first, first + PORTS))):
                    self.first, self._claim = first, claim
                    return
                claim.close()
        raise FoundryError(f"No {PORTS} ports in a row are free from {_RANGES.start} to {_RANGES.stop}.")

    def release(self) -> None:
        self._claim.close()


def _bind(port: int) -> socket.socket | None:
    """On every address, so that it clashes with a server on any. It never listens."""
    bound = socket.socket()
    try:
        bound.bind(("", port))
    except OSError as error:
        bound.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return bound


def _is_free(port: int) -> bool:
    if bound := _bind(port):
        bound.close()
    return bound is not None
