"""How long a run has worked, without the time that it lay dead.

The clock runs from `run_started` or `run_resumed` until `run_ending`. A crash leaves no event, but the first
thing that its sweep records is `run_ending(failed)`, so the gap before that event is never counted. A live
run loses nothing by this: it records a failure's cause and its ending in the same moment.
"""

from foundry.events.record import Record
from foundry.events.run import RunEnding, RunResumed, RunStarted


class RunClock:
    """`ms` is the time worked, as of the Unix time `at`."""

    def __init__(self) -> None:
        self.ms = 0
        self.at = 0
        self._running = False

    def tick(self, record: Record) -> None:
        event = record.event
        kind = type(event)
        if kind is RunStarted or kind is RunResumed:
            self._running, self.at = True, record.at
        elif self._running:
            if isinstance(event, RunEnding):
                self._running = False
                if event.status == "failed":
                    return
            # The system's clock can be set back.
            if record.at > self.at:
                self.ms += record.at - self.at
            self.at = record.at
