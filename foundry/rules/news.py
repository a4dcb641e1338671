"""What one state machine is told by another, beside the events that are addressed to it.

No machine sees another's state. All of this follows from the log, so a replay tells them the same.
"""

from foundry.events.phase import TurnRequested
from foundry.events.record import AnyEvent
from foundry.events.run import ProcessStarted, RunEnding
from foundry.events.session import TurnEnded
from foundry.events.spec import Phase, RunSpec
from foundry.events.values import Brief, Results, Value
from foundry.rules.budget import Allowance
from foundry.rules.feedback import Loop
from foundry.rules.steps import Announce
from foundry.rules.work import Work


class _News(Value, frozen=True, tag_field="type", tag=True):
    pass


class Conditions(_News, frozen=True):
    """From the run to every round and session, whenever one of these changes.

    `answers` counts the questions that people have answered.
    """

    interactive: bool
    allowance: Allowance
    answers: int = 0
    ending: RunEnding | None = None
    halted: bool = False
    wind_down_failed: bool = False


class RoundAssignment(_News, frozen=True):
    """From the run to a phase: do round `number` on this work.

    `brief` is for an agent's first turn. A `resumed` round keeps its progress, unless its worktree was
    `rebuilt`.
    """

    number: int
    phase: Phase
    work: Work
    conditions: Conditions
    brief: Brief
    loop: Loop
    resumed: bool
    rebuilt: bool


class TurnAssignment(_News, frozen=True):
    """From a phase to its session, with what the run adds for the prompt.

    `red` names the tests that fail on the base. A session is `resumed` if it has had a turn before.
    """

    request: TurnRequested
    spec: RunSpec
    conditions: Conditions
    results: Results
    red: str
    round_tree: str
    resumed: bool


class Reply(_News, frozen=True):
    """From a session to its phase: the turn is over. `written` are the paths that it was allowed to edit.

    The provider has `served` a turn that completed, or in which a tool ran.
    """

    round: int
    turn: int
    end: TurnEnded
    denials: tuple[str, ...]
    written: tuple[str, ...]
    model: str | None
    fell_back: bool
    served: bool


News = AnyEvent | Conditions | RoundAssignment | TurnAssignment | Reply


class Duties(Value, frozen=True):
    """From the run to its supervisor. It is `halting` from its ending to its halt, and `over` when done.

    `vacancies` counts the times that it has made way for the queue.
    """

    halting: bool = False
    over: bool = False
    processes: tuple[ProcessStarted, ...] = ()
    announcements: tuple[Announce, ...] = ()
    vacancies: int = 0
