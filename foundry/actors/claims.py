"""The run locks that one launch holds. A run is live for as long as its lock is held."""

from foundry.events.store import Store
from foundry.system import locks


class Claims:
    """The supervisor's alone while it lives. The host releases what is left, should it crash."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: dict[str, locks.Lock] = {}

    def claim(self, run_id: str) -> bool:
        if lock := self._held.get(run_id) or locks.claim(self._store.lock_file(run_id)):
            self._held[run_id] = lock
        return lock is not None

    def descriptor(self, run_id: str) -> int:
        return self._held[run_id].fd

    def release(self, run_id: str) -> None:
        self._held.pop(run_id).release()

    def release_all(self) -> None:
        for run_id in list(self._held):
            self.release(run_id)
