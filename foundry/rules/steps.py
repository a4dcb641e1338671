"""What a state machine can answer when it is asked for its next step.

An event is a decision, and is recorded. An `Effect` is performed by the host, and comes back as events.
`Wait` names the machine whose move it is.
"""

from typing import Any, Literal

from msgspec.structs import replace

from foundry.events.proof import Red, Row, Tree
from foundry.events.record import AnyEvent
from foundry.events.run import ProcessStarted, ProgramsOf, RivalTests
from foundry.events.session import FellBack, RequestDecided
from foundry.events.spec import CommandPhase, Gate, Occasion
from foundry.events.values import Addressed, Brief, Checkpoint, Command, Exchange, Results, Usage, Value


class Wait(Value, frozen=True):
    on: Literal["supervisor", "run", "phase", "droid"]


class _Effect(Addressed, frozen=True, tag_field="type", tag=True):
    """An effect is performed at least once, so each kind is safe to repeat. Its events get its address."""


class FindPrograms(_Effect, frozen=True):
    """Looks for the programs that the phases from `position` on will need."""

    of: ProgramsOf
    position: int


class PrepareWorktree(_Effect, frozen=True):
    """First undoes whatever a group's agents wrote since `unchecked`."""

    start: Checkpoint | None
    unchecked: Checkpoint | None


class TakeInBase(_Effect, frozen=True):
    """Merges the run's new base into its worktree, in a commit with this message."""

    message: str


class RunCommand(_Effect, frozen=True):
    """Only a phase's own command leaves work. `sandbox` is the phase's key, and None for setup."""

    phase: str | None
    purpose: Literal["setup", "phase", "recheck"]
    name: str
    command: Command
    results: Results
    timeout_s: float | None = None
    sandbox: bool | None = None


class InCheckout(_Effect, frozen=True):
    """Runs `check` in a clean checkout, after the `earlier` commands, to judge `checkpoint`."""

    phase: str | None
    check: CommandPhase
    earlier: tuple[CommandPhase, ...]
    checkpoint: Checkpoint
    results: Results


class RunCheck(InCheckout, frozen=True):
    purpose: Literal["phase", "recheck"]


class RunTests(InCheckout, frozen=True):
    """One run of the proof: on `tree`, the tests that have one of `rows`, or all."""

    tree: Tree
    rows: tuple[Row, ...] | None = None
    alone: bool = False
    excuses: tuple[tuple[str, str], ...] = ()
    reds: tuple[Red, ...] = ()


class SetPlanAside(_Effect, frozen=True):
    """Keeps those of `artifacts` that are new since `before` out of the commit."""

    artifacts: tuple[str, ...]
    before: Checkpoint


class SettleCommand(_Effect, frozen=True):
    """Accounts for the files of a command that was cut short."""

    leaves_work: bool = False


class BeginTurn(_Effect, frozen=True):
    phase: str
    brief: Brief


class OpenSession(_Effect, frozen=True):
    phase: str
    session_id: str | None
    counted: Usage
    earlier: tuple[Exchange, ...] = ()
    fallback: FellBack | None = None


class SendPrompt(_Effect, frozen=True):
    """`briefed` means that this session already knows the phase's task. `red` fail on the base.

    The session has had the run's first `attached` attachments.
    """

    phase: str
    brief: Brief
    briefed: bool
    results: Results
    tree: str
    red: str = ""
    attached: int = 0


class Listen(_Effect, frozen=True):
    """Delivers `decisions`, then waits for the agent's next news."""

    phase: str
    decisions: tuple[RequestDecided, ...]


class CheckWrites(_Effect, frozen=True):
    phase: str
    before: Checkpoint
    written: tuple[str, ...]


class RunGates(_Effect, frozen=True):
    phase: str
    gates: tuple[Gate, ...]
    envelope: dict[str, Any]
    results: Results
    phase_start: Checkpoint
    round_start: Checkpoint
    now: Checkpoint


class Commit(_Effect, frozen=True):
    """Commits `checked`, and nothing else. With `amend`, that takes the place of its head."""

    phase: str | None
    message: str
    checked: Checkpoint
    amend: bool = False


class AwaitAnswer(_Effect, frozen=True):
    """Comes back early if the phase's agent, who is waiting too, reports spend."""

    phase: str
    question: str
    timeout_s: float | None


class AwaitReset(_Effect, frozen=True):
    """Waits until the Unix time `until` or for `wait_ms`, whichever comes first, or for a person."""

    until: int
    wait_ms: int


class TryRivals(_Effect, frozen=True):
    """Runs the new tests of each rival on `checkpoint`, by the command of `check`."""

    rivals: tuple[RivalTests, ...]
    check: CommandPhase
    earlier: tuple[CommandPhase, ...]
    checkpoint: Checkpoint
    results: Results


class Merge(_Effect, frozen=True):
    """Lands the branch. It must first pass `checks`, unless it was `accepted` here, on an unmoved base."""

    accepted: Checkpoint
    checks: tuple[CommandPhase, ...]
    results: Results
    automatic: bool
    only: str | None = None
    imported: bool = False


class RemoveWorktree(_Effect, frozen=True):
    save: bool


class CancelEffects(_Effect, frozen=True):
    """Cancels the run's effects, and lets its agents report their last spend."""


class KillTrees(_Effect, frozen=True):
    processes: tuple[ProcessStarted, ...]


class Announce(_Effect, frozen=True):
    occasion: Occasion
    question: str | None = None


class StartNext(_Effect, frozen=True):
    """Starts the queued runs that have a slot now."""


class Release(_Effect, frozen=True):
    """Closes what the host holds for the run, so that its lock can go."""


Effect = (
    FindPrograms
    | PrepareWorktree
    | TakeInBase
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
    | AwaitReset
    | TryRivals
    | Merge
    | RemoveWorktree
    | CancelEffects
    | KillTrees
    | Announce
    | StartNext
    | Release
)

Step = AnyEvent | Effect | Wait


def addressed(step: Step, round: int, turn: int) -> Step:
    return step if isinstance(step, Wait) else replace(step, round=round, turn=turn)
