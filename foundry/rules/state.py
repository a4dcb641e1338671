"""All that the rules know of a run. `evolve` folds it from events, and nothing changes it in place.

A run has one phase under way at a time, so it has one `Round`, which has one `Turn`.
"""

from typing import Any

from foundry.events.phase import CommandFinished, CommitAttempted, PhaseFinished, WritesChecked
from foundry.events.proof import Findings, TestsJudged, TestsRun
from foundry.events.run import (
    Merged,
    MergeRefused,
    ProcessRole,
    ProcessStarted,
    QuestionAnswered,
    QuestionAsked,
    RunEnding,
    RunFinished,
    RunOwned,
)
from foundry.events.session import AgentAsked, FellBack, PermissionRequested, RequestDecided, TurnEnded
from foundry.events.spec import Budget, CommandPhase, Phase, Price, RunSpec
from foundry.events.values import Brief, Checkpoint, Exchange, GateResult, Results, Usage, Value
from foundry.rules.steps import Announce


class Turn(Value, frozen=True):
    """One prompt and its reply, then the judgement of both. Fields fill in from top to bottom."""

    agent: str
    brief: Brief
    before: Checkpoint
    sent: bool = False
    open_tools: tuple[str, ...] = ()
    requests: tuple[PermissionRequested | AgentAsked, ...] = ()
    decisions: tuple[RequestDecided, ...] = ()
    denials: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    usage: Usage | None = None
    # The latest news is the report that broke the budget, with no tool at work: likely that of the reply.
    finishing: bool = False
    # A person has resumed the run since, so the spend that this turn did not report stops it no more.
    excused: bool = False
    end: TurnEnded | None = None
    writes: WritesChecked | None = None
    envelope: dict[str, Any] | None = None
    fault: str | None = None
    gates: tuple[GateResult, ...] | None = None

    @property
    def over(self) -> bool:
        return self.end is not None and not self.open_tools


class Round(Value, frozen=True):
    """One pass through a phase. Each has its own retry budgets."""

    phase: Phase
    start: Checkpoint
    feedback: str | None = None
    turn: Turn | None = None
    envelope_faults: int = 0
    gate_faults: int = 0
    deaths: int = 0
    # The cause of the first death since a turn was last completed.
    first_death: str = ""
    protocol_faults: int = 0
    denied_turns: int = 0
    command: CommandFinished | None = None
    verdict: TestsJudged | None = None
    plan_aside: bool = False
    answer: QuestionAnswered | None = None
    finish: PhaseFinished | None = None


class Session(Value, frozen=True):
    """`briefed` holds the phases whose task the agent has had; `counted` is its recorded spend.

    `earlier` and `fallback` belong to the agent, and outlast a session that cannot be reloaded.
    """

    id: str | None = None
    open: bool = False
    briefed: frozenset[str] = frozenset()
    counted: Usage = Usage()
    model: str | None = None
    single_turn: bool = False
    earlier: tuple[Exchange, ...] = ()
    fallback: FellBack | None = None


class Loop(Value, frozen=True):
    """How often a phase has sent feedback, and the last it sent, about which tree."""

    count: int = 0
    tree: str = ""
    evidence: str = ""


class CommitProgress(Value, frozen=True):
    attempt: CommitAttempted | None = None
    setbacks: int = 0
    failed_check: CommandFinished | TestsJudged | None = None


class Run(Value, frozen=True):
    spec: RunSpec
    budget: Budget
    interactive: bool
    checkpoint: Checkpoint

    # Before the first phase. `missing` is keyed by what was looked for.
    missing: dict[str, tuple[str, ...]] = {}
    worktree_exists: bool = False
    worktree_ready: bool = False
    setup: CommandFinished | None = None

    # The pipeline. `position` is the index of the round's phase, or of the next phase if there is no round.
    position: int = 0
    round: Round | None = None
    rounds_started: int = 0
    feedback: str | None = None
    results: Results = {}
    # The latest envelope of each phase, with the claims of its earlier ones.
    envelopes: Results = {}
    first_starts: dict[str, Checkpoint] = {}
    loops: dict[str, Loop] = {}
    # The real paths that agents were allowed to write with an edit tool.
    written: frozenset[str] = frozenset()

    # Checks that passed on content which has changed since. A commit waits for them.
    checks_due: tuple[CommandPhase, ...] = ()
    # The role of a command whose files have not been looked at since it started.
    unsettled: ProcessRole | None = None
    commit: CommitProgress = CommitProgress()
    sealed: bool = False
    # The advice for a write that the sandbox has refused since the round began.
    refused: str = ""

    # The base's tests as they were before any agent, and the runs of the proof that is under way.
    baseline: TestsRun | None = None
    tests_run: tuple[TestsRun, ...] = ()
    findings: Findings = Findings()

    sessions: dict[str, Session] = {}
    # As the agents reported it. `to_price` is the part that came without dollars, by model.
    spent: Usage = Usage()
    to_price: dict[str | None, Usage] = {}
    prices: dict[str, Price] = {}
    processes: dict[int, ProcessStarted] = {}
    owner: RunOwned | None = None
    question: QuestionAsked | None = None
    answers: int = 0
    unannounced: Announce | None = None

    ending: RunEnding | None = None
    halted: bool = False
    wind_down_failed: bool = False
    finish: RunFinished | None = None

    merge: Merged | MergeRefused | None = None
    merge_wanted: bool = False
    discard_wanted: bool = False
    removal_due: bool = False
    removed: bool = False

    @property
    def turn(self) -> Turn | None:
        return self.round.turn if self.round else None

    @property
    def upcoming(self) -> int:
        """The index of the phase that starts next."""
        return self.position + (self.round is not None)
