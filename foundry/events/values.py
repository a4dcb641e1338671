"""Small values that several events share."""

import shlex
from typing import Any, Literal, Self

import msgspec

Outcome = Literal["accepted", "unproven", "rejected", "failed", "killed"]
# Every required phase succeeded, and the work is committed.
COMPLETE: tuple[Outcome, ...] = ("accepted", "unproven")

# Why an agent's provider refused a turn. The first three pass with time, and the next two need a person.
ProviderCause = Literal["rate_limit", "quota", "outage", "auth", "billing", "conversation"]
PASSING: tuple[ProviderCause, ...] = ("rate_limit", "quota", "outage")
Cause = (
    ProviderCause
    | Literal["agent", "budget", "program", "setup", "base", "sandbox", "config", "crash", "signal", "error"]
)
# The run's process was ended from outside, which says nothing of its work.
INTERRUPTED: tuple[Cause, ...] = ("crash", "signal")

# What stands in for a secret.
MASKED = "[masked]"

# A string runs in sh; a tuple is argv.
Command = str | tuple[str, ...]

# What each finished phase hands on, by phase name: an envelope, or the like for other kinds of phase.
Results = dict[str, dict[str, Any]]


def command_line(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def argv_of(command: Command) -> tuple[str, ...]:
    return ("sh", "-c", command) if isinstance(command, str) else tuple(command)


def as_configured(argv: tuple[str, ...]) -> str:
    """A process's command, less the shell that a string is run by."""
    return argv[2] if len(argv) == 3 and argv[:2] == ("sh", "-c") else command_line(argv)


class Value(msgspec.Struct, frozen=True, gc=False):
    """Immutable data that msgspec can encode. It cannot be part of a cycle, so the collector skips it."""


class Addressed(Value, frozen=True, kw_only=True):
    """`round` counts a run's rounds from 1, and `turn` a round's turns. 0 means that it is in none."""

    round: int = 0
    turn: int = 0


class Event(Addressed, frozen=True, tag_field="type"):
    """A fact about a run. Tags are pinned, and a field added later needs a default."""


class Observation(Event, frozen=True):
    """No rule foretells it, so it may come at any time."""


class RoundEvent(Event, frozen=True):
    """The state machine of its round hears of it."""


class SessionEvent(Event, frozen=True):
    """The state machine of its session hears of it."""


class AgentOutput(SessionEvent, frozen=True):
    """It comes from an agent, at any time during a turn."""


class DiffStat(Value, frozen=True):
    files: int = 0
    added: int = 0
    removed: int = 0


class Checkpoint(Value, frozen=True):
    """A worktree's content as a git tree, the commit its branch was on, and its distance from the base."""

    tree: str
    head: str
    stat: DiffStat = DiffStat()


class Change(Value, frozen=True):
    """One changed path. Bytes of the name that are not UTF-8 appear as backslash escapes."""

    path: str
    kind: Literal["added", "modified", "deleted"]


class Leak(Value, frozen=True):
    """Where the work holds the secret of the setting `name`. The value itself is never recorded.

    In a file it lies from `start` to `end` of `blob`, so that a diff can hide it later, in any environment.
    """

    where: str
    name: str
    line: int | None = None
    blob: str = ""
    start: int = 0
    end: int = 0

    def __str__(self) -> str:
        place = f"{self.where}, line {self.line}," if self.line else self.where
        return f"{place} holds a secret" + (f" ({self.name})" if self.name else "")


class Check(Value, frozen=True):
    """A gate's evidence about one item."""

    item: str
    ok: bool
    note: str = ""


class GateResult(Value, frozen=True):
    """`exit_code` is that of the gate's command, if it has one and that did not time out."""

    gate: str
    passed: bool
    checks: tuple[Check, ...]
    exit_code: int | None = None


class Usage(Value, frozen=True):
    """Spend. `input_tokens` excludes cached tokens. None means unreported, which is not zero."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    credits: float | None = None
    usd: float | None = None
    complete: bool = True

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            other.credits if self.credits is None else _plus(self.credits, other.credits),
            other.usd if self.usd is None else _plus(self.usd, other.usd),
            self.complete and other.complete,
        )


def _plus(left: float, right: float | None) -> float:
    # Rounding keeps binary noise, as in 0.30000000000000004, out of sums of money.
    return round(left + right, 10) if right else left


class Refusal(Value, frozen=True):
    """A provider turned a turn down at the Unix time `at`. It may have said when to try again, either way.

    With `conversation` it will never take this session again, as when that has outgrown the model.
    """

    cause: ProviderCause
    resets_at: int | None = None
    retry_after_s: float | None = None
    at: int = 0


class Action(Value, frozen=True):
    """One thing that an agent asks leave to do.

    `subject` is the path of a read or write, the command line of a command, and a title otherwise.
    """

    kind: Literal["read", "write", "command", "other"]
    subject: str
    rated_high: bool = False
    cwd: str | None = None


# The first five begin a round, and the others are corrections within it.
BriefCause = Literal[
    "task",
    "feedback",
    "follow_up",
    "repair",
    "checks",
    "envelope",
    "boundary",
    "secret",
    "markers",
    "gates",
    "denied",
]


class Brief(Value, frozen=True):
    """Why an agent is given a turn, and what it must be told. The wording is left to the prompts.

    `evidence` is the envelope's fault, a secret's place, the failed checks, the reasons for denials, or a
    later phase's feedback. `said` is a person's follow-up. `interrupted` marks a brief that is given again
    after its turn was cut short.
    """

    cause: BriefCause
    evidence: str = ""
    undone: tuple[Change, ...] = ()
    interrupted: bool = False
    said: str = ""


class Exchange(Value, frozen=True):
    """A turn that an agent completed: why it was given, and the reply."""

    phase: str
    brief: Brief
    reply: str


# How test runners, compilers and linters mark a failure. A count of none, as in "# fail 0", is no mark.
FAILURE = (
    r"^\s*(not ok\b|E {3}|[\u2715\u2716\u2717\u25cf\u00d7] |panic:|\d+\) )|\b(FAIL|FAILED|FAILURE|ERROR)\b"
    r"|(Error|Exception|\berror)( ?\[\w+\]| TS\d+)?:|\bpanicked at\b"
)
