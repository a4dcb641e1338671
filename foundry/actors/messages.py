"""Everything that crosses a mailbox. Messages travel encoded, so no two threads share one."""

import msgspec

from foundry.events.record import AnyEvent
from foundry.events.run import ActorCrashed, Interim, RunEnding
from foundry.events.spec import RunSpec
from foundry.events.values import Value
from foundry.rules.news import Duties, News, Reply
from foundry.rules.phase import Round
from foundry.rules.session import Session
from foundry.rules.steps import Effect
from foundry.rules.supervisor import Opening


class _Message(Value, frozen=True, tag_field="message", tag=True):
    pass


class Begin(_Message, frozen=True):
    """Host to supervisor: sweep, and open `run`, if one is given."""

    run: str | None = None
    opening: Opening | None = None
    embedded: bool = True


class Kill(_Message, frozen=True):
    """Host to supervisor, and on to the run: end `run`, or with None, all that this process opened."""

    run: str | None
    ending: RunEnding


class Open(_Message, frozen=True):
    """Supervisor to run: go on from the log. With neither an `opening` nor a `crash`, this is a sweep."""

    lock_fd: int
    opening: Opening | None = None
    embedded: bool = True
    crash: ActorCrashed | None = None


class Declined(_Message, frozen=True):
    """Run to supervisor: it cannot be opened, or needs no sweep."""

    run: str
    reason: str


class DutiesChanged(_Message, frozen=True):
    """Run to supervisor, as of the event `seq`."""

    run: str
    seq: int
    duties: Duties


class Recorded(_Message, frozen=True):
    """Run to child: its news up to the event `seq`. A child that is rebuilt gets its `state` instead."""

    seq: int
    news: tuple[News, ...] = ()
    state: Round | Session | None = None


class Propose(_Message, frozen=True):
    """To the run: the next step of `actor`, who has heard the news up to the event `seq`."""

    actor: str
    seq: int
    step: AnyEvent | Effect


class Replied(_Message, frozen=True):
    """Session to run, for the phase that asked for the turn."""

    reply: Reply


class Crashed(_Message, frozen=True):
    """To the parent of `actor`. It is `fatal` if nothing more can be recorded."""

    actor: str
    error: str
    traceback: str
    fatal: bool


class Done(_Message, frozen=True):
    """From the host: what came of the effect that `actor` wanted. A cancelled one may have no events."""

    run: str
    actor: str
    events: tuple[AnyEvent, ...]


class Report(_Message, frozen=True):
    """Host to run: record what an effect reports midway, then confirm `ticket`."""

    ticket: int
    event: Interim


class Attach(_Message, frozen=True):
    """Run to host: this process owns the run, and I write it. It is not `opened` if it is being swept."""

    spec: RunSpec
    lock_fd: int
    opened: bool


class Perform(_Message, frozen=True):
    """To the host, which answers with `Done`."""

    run: str
    actor: str
    effect: Effect


class Reported(_Message, frozen=True):
    """Run to host."""

    ticket: int


class AllDone(_Message, frozen=True):
    """Supervisor to host: no run is left. `refusal` says why the one that was asked for did not open."""

    refusal: str | None = None


class Abort(_Message, frozen=True):
    """Supervisor to host: end all processes, and leave the runs to the next launch's sweep."""

    error: str


ToActor = (
    Begin | Kill | Open | Declined | DutiesChanged | Recorded | Propose | Replied | Crashed | Done | Report
)
ToHost = Attach | Perform | Reported | AllDone | Abort

encode = msgspec.msgpack.encode
decode_for_actor = msgspec.msgpack.Decoder(ToActor).decode
decode_for_host = msgspec.msgpack.Decoder(ToHost).decode
