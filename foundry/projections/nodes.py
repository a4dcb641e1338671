"""The nodes of a run's trace: phases, rounds, turns and tool calls, and beside them sessions and processes.

A `start` or `end` is in the milliseconds that the run had worked, so a resume leaves no gap. A name that ends
in `_at` is Unix time. `seq` is that of the event that began the node.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from foundry.events.phase import PhaseFinished
from foundry.events.run import ProcessStarted
from foundry.events.spec import Inherited, Phase
from foundry.events.values import Event, GateResult, Usage
from foundry.projections.documents import CheckStep, Decision, RemovedTest, ToolSpan, TurnStory

SpanStatus = Literal["running", "success", "fail", "stopped"]
_ORDERLY = ("completed", "error")


class TreePair(NamedTuple):
    """The git trees before and after some work."""

    old: str = ""
    new: str = ""


class Span(Struct):
    """An unbroken stretch of work, or of waiting. `end` is None while it is open."""

    start: int
    end: int | None = None
    status: SpanStatus = "running"
    trees: TreePair = TreePair()

    def close(self, now: int, status: SpanStatus) -> None:
        if self.end is None:
            self.end, self.status = now, status

    def until(self, now: int) -> int:
        return now if self.end is None else self.end


class Spend(Struct, frozen=True):
    """A sum that says what it leaves out: spend that is `unpriced`, or a `gap` where some went unreported."""

    reported: Usage | None = None
    unpriced: bool = False
    gap: bool = False

    @staticmethod
    def of(usage: Usage) -> "Spend":
        return Spend(usage, usage.usd is None and bool(usage.tokens or usage.credits))

    def __add__(self, other: "Spend") -> "Spend":
        ours, theirs = self.reported, other.reported
        both = ours + theirs if ours and theirs else ours or theirs
        return Spend(both, self.unpriced or other.unpriced, self.gap or other.gap)

    @property
    def usage(self) -> Usage | None:
        """None if nothing was reported. `usd` is None unless all that was reported has a price."""
        if (usage := self.reported) is None:
            return None
        usd = None if self.unpriced else usage.usd
        return replace(usage, usd=usd, complete=usage.complete and not self.gap)

    @property
    def partial_usd(self) -> float | None:
        """The dollars of the spend that has a price, if some has none."""
        return self.reported.usd if self.reported and self.unpriced else None


class ToolCall(ToolSpan, kw_only=True):
    seq: int
    span: Span


class Turn(TurnStory, kw_only=True):
    """`spend` is by model. A turn that was cut short is `recovered` once its session has told its cost."""

    seq: int
    start: int
    phase: str
    agent: str
    session: str
    calls: list[ToolCall] = []
    model: str | None = None
    spend: dict[str | None, Spend] = {}
    reported: bool = False
    recovered: bool = False

    @property
    def is_attempt(self) -> bool:
        return self.brief.cause != "denied" and not self.brief.interrupted

    @property
    def can_recover(self) -> bool:
        return self.ending not in _ORDERLY and not self.recovered

    @property
    def has_gap(self) -> bool:
        """A prompt opens a gap in the spend. An orderly end with a report closes it, as does a recovery."""
        return self.prompt is not None and not (self.reported if self.ending in _ORDERLY else self.recovered)


class Report(NamedTuple):
    """Spend as an agent told it, at the Unix time `at`."""

    turn: Turn
    model: str | None
    usage: Usage
    at: int


def spend_by_model(turns: Iterable[Turn]) -> dict[str | None, Spend]:
    sums: dict[str | None, Spend] = {}
    for turn in turns:
        for model, spend in turn.spend.items():
            sums[model] = sums[model] + spend if model in sums else spend
        if turn.has_gap:
            sums[turn.model] = sums.get(turn.model, Spend()) + Spend(gap=True)
    return sums


def spend_of(turns: Iterable[Turn]) -> Spend:
    return sum(spend_by_model(turns).values(), Spend())


class Round(Struct):
    """One pass through a phase, with a span for each stretch between resumes. `ordinal` counts the phase's.

    `failed_output` is the file of the command that has just failed, if one has. `doing` is the latest event
    that began something, and `said` the end of what an agent or a command has said since.
    """

    phase: Phase | None = None
    ordinal: int = 0
    started_at: int = 0
    spans: list[Span] = []
    waits: list[Span] = []
    steps: list[Turn | Decision | CheckStep] = []
    turns: dict[int, Turn] = {}
    decisions: dict[str, Decision] = {}
    verdict: PhaseFinished | None = None
    verdict_seq: int = 0
    failed_output: str = ""
    doing: Event | None = None
    said: str = ""
    open_calls: dict[str, ToolCall] = {}

    @property
    def name(self) -> str:
        return self.phase.name if self.phase else "run"

    @property
    def is_open(self) -> bool:
        return bool(self.spans) and self.spans[-1].end is None


class PhaseNode(Struct):
    """`standing` is what gives the phase its status. It is None while the phase is queued."""

    spec: Phase
    rounds: list[Round] = []
    standing: Round | Inherited | None = None
    model: str | None = None
    envelope: dict[str, Any] = {}
    tests_removed: tuple[RemovedTest, ...] = ()
    gates: tuple[GateResult, ...] = ()

    @property
    def spans(self) -> list[Span]:
        return [span for round in self.rounds for span in round.spans]

    @property
    def turns(self) -> list[Turn]:
        return [turn for round in self.rounds for turn in round.turns.values()]

    @property
    def changes(self) -> list[TreePair]:
        return [span.trees for span in self.spans if span.trees.old != span.trees.new]


class Context(Struct):
    used: int
    limit: int | None


class Session(Struct):
    """A row of `dump sessions`. A session that is reloaded keeps its row."""

    seq: int
    id: str
    agent: str
    model: str | None
    phases: list[str] = []
    turns: int = 0
    reloads: int = 0
    last_ending: str | None = None
    context: Context | None = None


class Process(Struct):
    seq: int
    start: ProcessStarted
    started_at: int
    ended_at: int | None = None
    exit_code: int | None = None
