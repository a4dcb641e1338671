"""One run's events and the state folded from them, shared by its actors."""

import threading
from collections.abc import Sequence

import msgspec

from foundry.events.log import Log, decode_event
from foundry.events.record import AnyEvent, Record
from foundry.rules.evolve import evolve, fold_run
from foundry.rules.state import Run
from foundry.system.clock import now_ms


class Journal:
    """Hold `lock` from reading the state to recording the decision, or a kill could slip in between."""

    def __init__(self, log: Log, run_id: str) -> None:
        self.run_id = run_id
        self.lock = threading.RLock()
        self._log = log
        history = log.read(run_id)
        self._state = fold_run(history) if history else None
        self._seq = history[-1].seq if history else 0

    @property
    def is_empty(self) -> bool:
        return self._state is None

    @property
    def state(self) -> Run:
        assert self._state is not None, "a run's actors start after its first event"
        return self._state

    def record(self, actor: str, events: Sequence[AnyEvent]) -> None:
        """Appends `events` together. The state is adopted last, so it is always what a replay would give."""
        if not events:
            return
        with self.lock:
            state, now = self._state, now_ms()
            records = []
            for seq, event in enumerate(events, self._seq + 1):
                # msgspec encodes values that it cannot decode, such as NaN, and those must not be stored.
                stored = decode_event(msgspec.json.encode(event))
                state = evolve(state, stored)
                records.append(Record(self.run_id, seq, now, actor, stored))
            self._log.append(records)
            self._state, self._seq = state, records[-1].seq
