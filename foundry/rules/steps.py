"""What the rules can answer when asked for the next step.

An event is a decision, which the actor records. `Work` goes to the host, and comes back as events.
`Wait` names the actor whose move it is.
"""

from typing import Any, Literal

from foundry.events.proof import Red, Row, Tree
from foundry.events.record import AnyEvent
from foundry.events.run import ProcessStarted, ProgramsOf
from foundry.events.session import FellBack, RequestDecided
from foundry.events.spec import CommandPhase, Gate, Occasion
from foundry.events.values import Brief, Checkpoint, Command, Exchange, Results, Usage, Value


class Wait(Value, frozen=True):
    on: Literal["supervisor", "run", "phase", "droid"]


class _Work(Value, frozen=True, tag_field="step", tag=True):
    """Work runs at least once, so each kind is safe to repeat."""


class FindPrograms(_Work, frozen=True):
    """Looks for the programs that the phases from `position` on will need."""

    of: ProgramsOf
    position: int


class PrepareWorktree(_Work, frozen=True):
    start: Checkpoint | None


class RunCommand(_Work, frozen=True):
    """`sandbox` is the phase's key, and None for setup."""

    phase: str | None
    purpose: Literal["setup", "phase", "recheck"]
    name: str
    command: Command
    results: Results
    timeout_s: float | None = None
    leaves_work: bool = False
    sandbox: bool | None = None


class RunCheck(_Work, frozen=True):
    """Runs a named command in a clean checkout of `checkpoint`, after the `earlier` ones."""

    phase: str | None
    purpose: Literal["phase", "recheck"]
    check: CommandPhase
    earlier: tuple[CommandPhase, ...]
    checkpoint: Checkpoint
    results: Results


class RunTests(_Work, frozen=True):
    """One run of the proof of `checkpoint`: on `tree`, the tests that have one of `rows`, or all."""

    phase: str | None
    check: CommandPhase
    earlier: tuple[CommandPhase, ...]
    checkpoint: Checkpoint
    results: Results
    tree: Tree
    rows: tuple[Row, ...] | None = None
    alone: bool = False
    excuses: tuple[tuple[str, str], ...] = ()
    reds: tuple[Red, ...] = ()


class SetPlanAside(_Work, frozen=True):
    """Keeps those of `artifacts` that are new since `before` out of the commit."""

    artifacts: tuple[str, ...]
    before: Checkpoint


class SettleCommand(_Work, frozen=True):
    """Accounts for the files of a command that was cut short."""

    leaves_work: bool = False


class BeginTurn(_Work, frozen=True):
    phase: str
    agent: str
    brief: Brief


class OpenSession(_Work, frozen=True):
    phase: str
    agent: str
    session_id: str | None
    counted: Usage
    earlier: tuple[Exchange, ...] = ()
    fallback: FellBack | None = None


class SendPrompt(_Work, frozen=True):
    """`briefed` means that this session already knows the phase's task. `red` fail on the base."""

    phase: str
    agent: str
    brief: Brief
    briefed: bool
    results: Results
    tree: str
    red: str = ""


class Listen(_Work, frozen=True):
    """Delivers `decisions`, then waits for the agent's next news."""

    agent: str
    decisions: tuple[RequestDecided, ...]


class CheckWrites(_Work, frozen=True):
    phase: str
    agent: str
    before: Checkpoint
    written: tuple[str, ...]


class RunGates(_Work, frozen=True):
    phase: str
    gates: tuple[Gate, ...]
    envelope: dict[str, Any]
    results: Results
    phase_start: Checkpoint
    round_start: Checkpoint
    now: Checkpoint


class Commit(_Work, frozen=True):
    """Commits `checked`, and nothing else."""

    phase: str | None
    message: str
    checked: Checkpoint


class AwaitAnswer(_Work, frozen=True):
    """Comes back early if `agent`, who is waiting too, reports spend."""

    question: str
    timeout_s: float | None
    agent: str | None = None


class Merge(_Work, frozen=True):
    """Lands the branch. Anything but `accepted` on an unmoved base must first pass `checks`."""

    accepted: Checkpoint
    checks: tuple[CommandPhase, ...]
    results: Results
    automatic: bool


class RemoveWorktree(_Work, frozen=True):
    save: bool


class CancelWork(_Work, frozen=True):
    """Cancels the run's steps, and lets its agents report their last spend."""


class KillTrees(_Work, frozen=True):
    processes: tuple[ProcessStarted, ...]


class Announce(_Work, frozen=True):
    occasion: Occasion
    question: str | None = None


class Release(_Work, frozen=True):
    """Closes what the host holds for the run, so that its lock can go."""


Work = (
    FindPrograms
    | PrepareWorktree
    | RunCommand
    | RunCheck
    | RunTests
    | SetPlanAside
    | SettleCommand
    | BeginTurn
    | OpenSession
    | SendPrompt
    | Listen
    | CheckWrites
    | RunGates
    | Commit
    | AwaitAnswer
    | Merge
    | RemoveWorktree
    | CancelWork
    | KillTrees
    | Announce
    | Release
)

Step = AnyEvent | Work | Wait
