"""Everything that crosses a mailbox. Messages travel encoded, so no two threads share one."""

import msgspec

from foundry.events.record import AnyEvent
from foundry.events.run import Interim, RunEnding
from foundry.events.spec import RunSpec
from foundry.events.values import Value
from foundry.rules.steps import Work
from foundry.rules.supervision import Opening


class _Message(Value, frozen=True, tag_field="message", tag=True):
    pass


class Wake(_Message, frozen=True):
    """Look at the run's state again. The news itself is in the journal."""

    run: str


class StepDone(_Message, frozen=True):
    """What came of a step. A cancelled one may have no events."""

    step_id: int
    events: tuple[AnyEvent, ...]


class TurnWanted(_Message, frozen=True):
    """From a phase to its run, which owns the sessions."""


class Begin(_Message, frozen=True):
    """To the supervisor: sweep, and open `run`, if one is given."""

    run: str | None = None
    opening: Opening | None = None
    embedded: bool = True


class Kill(_Message, frozen=True):
    """To the supervisor: end `run`, or with None, everything that this process opened."""

    run: str | None
    ending: RunEnding


class Report(_Message, frozen=True):
    """To the supervisor: record what a step reports midway, then confirm `ticket`."""

    run: str
    ticket: int
    event: Interim


class ActorCrashed(_Message, frozen=True):
    run: str
    actor: str
    error: str


ToActor = Wake | StepDone | TurnWanted | Begin | Kill | Report | ActorCrashed


class Attach(_Message, frozen=True):
    """This process now owns the run. It is not `opened` when it is only being swept."""

    spec: RunSpec
    lock_fd: int
    opened: bool


class Perform(_Message, frozen=True):
    run: str
    step_id: int
    work: Work
    reply_to: str


class Reported(_Message, frozen=True):
    ticket: int


class AllDone(_Message, frozen=True):
    """No run is left. `refusal` says why the one that was asked for did not open."""

    refusal: str | None = None


class Abort(_Message, frozen=True):
    """Nothing more can be recorded. The host ends all processes, and the next launch sweeps."""

    error: str


ToHost = Attach | Perform | Reported | AllDone | Abort

encode = msgspec.msgpack.encode
decode_for_actor = msgspec.msgpack.Decoder(ToActor).decode
decode_for_host = msgspec.msgpack.Decoder(ToHost).decode
