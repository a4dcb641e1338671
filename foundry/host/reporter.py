"""Reporting processes and progress to the supervisor."""

import itertools

import trio

from foundry.actors.crew import SUPERVISOR, Crew
from foundry.actors.messages import Report
from foundry.events.run import Interim


class Reporter:
    """Waits for each report to be recorded, so that a step's result never overtakes its processes."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._tickets = itertools.count()
        self._unconfirmed: dict[int, trio.Event] = {}
        self._closed = False

    async def report(self, run_id: str, event: Interim) -> None:
        if self._closed:
            return
        ticket = next(self._tickets)
        confirmation = self._unconfirmed[ticket] = trio.Event()
        self._crew.tell(SUPERVISOR, Report(run_id, ticket, event))
        with trio.CancelScope(shield=True):
            await confirmation.wait()

    def confirm(self, ticket: int) -> None:
        self._unconfirmed.pop(ticket).set()

    def close(self) -> None:
        """No confirmation will come any more, so nobody may wait for one."""
        self._closed = True
        for confirmation in self._unconfirmed.values():
            confirmation.set()
