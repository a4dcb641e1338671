"""The actors of one launch, by address, and their line to the host."""

import contextlib
import itertools
import threading
from collections.abc import Callable
from typing import Any

import pykka

from foundry.actors.messages import Perform, ToActor, ToHost, encode
from foundry.rules.steps import Work

SUPERVISOR = "supervisor"


class Crew:
    """Every method may be called from any thread, and none but `stop` blocks."""

    def __init__(self, to_host: Callable[[bytes], None]) -> None:
        self._to_host = to_host
        self._actors: dict[str, pykka.ActorRef[Any]] = {}
        self._stopped: list[threading.Event] = []
        self._threads: list[threading.Thread] = []
        self._step_ids = itertools.count(1)
        self._lock = threading.Lock()
        self._stopping = False

    def hire(self, actor: type[pykka.ThreadingActor], address: str, *arguments: object) -> None:
        """Starts an actor at `address`, unless one is alive there."""
        with self._lock:
            current = self._actors.get(address)
            if not self._stopping and not (current and current.is_alive()):
                self._actors[address] = actor.start(self, address, *arguments)
                self._stopped.append(self._actors[address].actor_stopped)

    def enlist_thread(self) -> None:
        """pykka keeps no handle on an actor's thread, so each actor reports its own for `stop` to join."""
        self._threads.append(threading.current_thread())

    def tell(self, address: str, message: ToActor) -> None:
        # A dead actor was dismissed, or has reported its crash to the supervisor.
        if actor := self._actors.get(address):
            with contextlib.suppress(pykka.ActorDeadError):
                actor.tell(encode(message))

    def tell_host(self, message: ToHost) -> None:
        self._to_host(encode(message))

    def perform(self, run: str, work: Work, reply_to: str) -> int:
        """Hands `work` to the host. The returned id comes back in a `StepDone`."""
        step_id = next(self._step_ids)
        self.tell_host(Perform(run, step_id, work, reply_to))
        return step_id

    def dismiss(self, prefix: str) -> None:
        """Stops each actor whose address begins with `prefix`, once it has read its mail."""
        with self._lock:
            for address in [address for address in self._actors if address.startswith(prefix)]:
                self._actors.pop(address).stop(block=False)

    def stop(self) -> None:
        """Returns when no actor's thread is left."""
        with self._lock:
            self._stopping = True
        self.dismiss("")
        for stopped in self._stopped:
            stopped.wait()
        for thread in self._threads:
            thread.join()
