"""Turning signals into a kill, in processes that are Foundry's own. Embedding never does this."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from foundry.events.run import RunEnding

_DETAILS = {
    signal.SIGINT: "stopped with Ctrl-C",
    signal.SIGTERM: "stopped by SIGTERM",
    signal.SIGHUP: "stopped because its terminal closed",
}


@contextmanager
def killed_by_signals(kill: Callable[[RunEnding], None]) -> Iterator[None]:
    previous = {}
    for number in _DETAILS:
        # Under nohup, a hangup is meant to be ignored.
        if (number, signal.getsignal(number)) != (signal.SIGHUP, signal.SIG_IGN):
            previous[number] = signal.signal(
                number, lambda got, _: kill(RunEnding("killed", _DETAILS[signal.Signals(got)], "signal"))
            )
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
