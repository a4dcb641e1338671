"""Reading a run while it is being written."""

from foundry.events.integrity import Integrity
from foundry.events.log import Log
from foundry.events.record import Record
from foundry.events.store import Store
from foundry.events.upcast import Upcaster
from foundry.projections import fold
from foundry.projections.documents import RunSummary
from foundry.projections.summary import Summary, abandoned
from foundry.system.locks import is_held

POLL_S = 0.1


class Follower:
    """A cursor into one run. `summary` is as of the last `poll`, and a run with no owner has ended."""

    def __init__(self, store: Store, log: Log, run_id: str) -> None:
        self.run_id = run_id
        self.seq = 0
        self.summary = RunSummary()
        self._lock_file = store.lock_file(run_id)
        self._log = log
        self._upcaster = Upcaster()
        self._integrity = Integrity()
        self._projection = Summary()

    def poll(self) -> list[Record]:
        """The records that are new since the last call."""
        records = self._read()
        if self.summary.live and self.summary.status != "queued" and not is_held(self._lock_file):
            # The owner may have finished between the read and the probe.
            if late := self._read():
                return records + late + self.poll()
            self.summary = abandoned(self.summary, self._log.why_abandoned(self.run_id))
        return records

    def _read(self) -> list[Record]:
        records = self._log.stored(self.run_id, self.seq, self._upcaster)
        self._integrity.check(records)
        if records:
            self.summary = fold(self._projection, records)
            self.seq = records[-1].seq
        return records


def live_runs(store: Store, log: Log) -> list[str]:
    """Those that are unfinished, and whose lock is held."""
    return [run_id for run_id in log.unfinished() if is_held(store.lock_file(run_id))]
