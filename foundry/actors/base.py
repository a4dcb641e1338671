"""What all actors have in common: encoded mail, and a crash that goes to the parent.

Every method of an actor runs on that actor's own thread. The functions here may be called from any.
"""

import contextlib
import queue
import threading
import traceback
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import pykka

from foundry.actors.messages import Crashed, Propose, ToActor, decode_for_actor, encode
from foundry.errors import LogError, describe
from foundry.events.integrity import Damage
from foundry.events.run import ActorCrashed
from foundry.rules.steps import Step, Wait
from foundry.system.clock import now_ms
from foundry.text import encodable, printable

Ref: TypeAlias = "pykka.ActorRef[Any]"
# Takes an encoded message to the host, with the actor that sends it.
HostLine = Callable[[bytes, Ref], None]


class Actor(pykka.ThreadingActor):
    """One that has crashed ignores its mail, until its parent stops it."""

    def __init__(self, name: str, parent: "Ref | None") -> None:
        super().__init__()
        self.name = name
        self._parent = parent
        self._has_crashed = False

    @abstractmethod
    def handle(self, message: ToActor) -> None: ...

    def on_receive(self, message: bytes | None) -> threading.Thread | None:
        if message is None:
            return threading.current_thread()
        try:
            if not self._has_crashed:
                self.handle(decode_for_actor(message))
        # pykka would stop the actor, and with it the children that the parent has yet to deal with.
        except Exception as error:
            self._has_crashed = True
            fatal = isinstance(error, LogError) and not isinstance(error, Damage)
            trace = encodable(traceback.format_exc())
            self.on_crash(Crashed(self.name, describe(error), trace, fatal))
        return None

    def on_crash(self, crashed: Crashed) -> None:
        self.tell_parent(crashed)

    def tell_parent(self, message: ToActor) -> None:
        assert self._parent, "only the supervisor has no parent"
        tell(self._parent, message)

    def propose(self, seq: int, step: Step) -> None:
        """The run drops a proposal that later news has overtaken, and that news brings the next."""
        if not isinstance(step, Wait):
            self.tell_parent(Propose(self.name, seq, step))

    @staticmethod
    def _create_actor_inbox() -> Any:
        return queue.SimpleQueue()  # Written in C, and so quicker to wake than pykka's own.


def tell(actor: Ref, message: ToActor) -> None:
    # Whoever stopped that actor has taken over from it.
    with contextlib.suppress(pykka.ActorDeadError):
        actor.tell(encode(message))


def stop(actor: Ref) -> None:
    """Returns when the actor has read its mail, and its thread and its children's are gone."""
    thread = actor.ask(None)  # pykka keeps no handle on it.
    actor.stop(block=False)
    thread.join()


def save_traceback(crashed: Crashed, folder: Path, name: str) -> ActorCrashed:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / f"crash-{now_ms()}.txt"
    with path.open("a", encoding="utf-8") as file:
        file.write(f"The actor {name} crashed.\n{crashed.traceback}")
    return ActorCrashed(name, crashed.error, printable(str(path)))
