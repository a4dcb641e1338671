"""The interface that each agent protocol implements, and `launch`, which picks one."""

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import NamedTuple, Protocol

from foundry.events.record import AnyEvent
from foundry.events.run import Warned
from foundry.events.session import RequestDecided
from foundry.events.spec import Autonomy, Harness, WireProtocol
from foundry.events.values import Exchange, Usage, Value
from foundry.harness.jsonrpc import Refused

# Each has a `launch` like the one below. A run imports only those that it uses.
_MODULES: dict[WireProtocol, str] = {"droid": "droid", "droid-oneshot": "droid.oneshot", "acp": "acp"}


class SessionSetup(Value, frozen=True):
    """With `session_id`, that session is reloaded, and `counted` is its spend that the log already has.

    `autonomy` (None for a read-only agent) and `earlier` serve a protocol that cannot ask or remember.
    `attachments` is the folder of the run's attached files, which the agent must be able to read. `checkout`
    is the user's, for which `cwd` stands in.
    """

    cwd: str
    system: str = ""
    model: str | None = None
    effort: str | None = None
    session_id: str | None = None
    counted: Usage = Usage()
    autonomy: Autonomy | None = None
    earlier: tuple[Exchange, ...] = ()
    agent: str = ""
    confined: bool = False
    attachments: str | None = None
    checkout: str | None = None


class Image(NamedTuple):
    media_type: str
    data: bytes

    @property
    def base64(self) -> str:
        return b64encode(self.data).decode()


def unseen_images(by: str | None, fix: str) -> Warned:
    return Warned(f"{by} is not known to take images, so the agent has only their paths. {fix}")


class Wire(Protocol):
    """One connection to one agent process, without I/O.

    The host writes `outgoing()` to the agent after each call. A new wire has queued its opening
    frames, and they lead to `SessionOpened`, or to `TurnEnded` if no session can be had.
    """

    # Whether the agent has confirmed `close`, after which its process has nothing more to do.
    closed: bool

    @property
    def stall(self) -> Refused | None:
        """While the agent sleeps on a failed model call for a time that it has not stated, why that failed.

        Each failure is a new object. If one lasts, the host calls `give_up`.
        """

    def outgoing(self) -> bytes:
        """Takes the bytes that are waiting to be sent."""

    def receive(self, line: bytes) -> list[AnyEvent]:
        """Folds one line from the agent into events. Whatever the line holds, this does not raise."""

    def overhear(self, line: bytes) -> list[AnyEvent]:
        """As `receive`, for a line of the agent's stderr."""

    def give_up(self) -> list[AnyEvent]:
        """Ends the turn on its `stall`."""

    def prompt(self, text: str, images: Sequence[Image] = ()) -> list[AnyEvent]:
        """Begins a turn, which ends in one `TurnEnded`. Returns a warning if the images cannot go along."""

    def reply(self, decision: RequestDecided) -> None:
        """Settles a `PermissionRequested` or `AgentAsked`. One that is settled already is ignored."""

    def close(self) -> None:
        """Asks the agent to stop any turn and exit."""


class SingleTurn(NamedTuple):
    """For a process that reads one prompt to the end of its input, and is silent until it has the result.

    `opening` stands in for the news that it does not send, and `preamble` goes before the prompt.
    """

    opening: tuple[AnyEvent, ...]
    preamble: str


class Launch(NamedTuple):
    """`env` is added to the agent's environment. It may edit `stamped_files` as it opens a session.

    If no session opens, `second_try` may give another way to start the agent.
    """

    argv: tuple[str, ...]
    env: dict[str, str]
    wire: Wire
    single_turn: SingleTurn | None = None
    stamped_files: tuple[str, ...] = ()
    second_try: Callable[[], "Launch | None"] = lambda: None


def launch(harness: Harness, setup: SessionSetup, environ: Mapping[str, str]) -> Launch:
    """How to start one new process of `harness`, which would otherwise get `environ`."""
    module = import_module(f"foundry.harness.{_MODULES[harness.protocol]}")
    planned: Launch = module.launch(harness, setup, environ)
    return planned
