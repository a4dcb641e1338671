"""The keys of each file and table. None is a key that was left out; nested tables are read in their turn."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from foundry.events.spec import (
    DEFAULT_PROMPT,
    DEFAULT_RETRIES,
    Autonomy,
    EnvelopeKind,
    MergePolicy,
    SandboxMode,
    WireProtocol,
)
from foundry.events.values import Command

MAX_JOBS = 256
ForgeKind = Literal["github", "gitea"]

# The upper bounds keep out TOML's inf and nan, and integers that the log cannot hold.
Count = Annotated[int, Meta(ge=0, le=1_000_000)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]
Name = Annotated[str, Meta(min_length=1)]
# A bare number gets this far so that it can be refused with advice about units.
Duration = str | int | float


class ConfigFile(Struct):
    base: Name | None = None
    branch: Name | None = None
    merge: MergePolicy | None = None
    harness: Name | None = None
    model: Name | None = None
    autonomy: Autonomy | None = None
    allow: tuple[str, ...] | None = None
    protected: tuple[str, ...] | None = None
    copy: tuple[Name, ...] | None = None
    beside: tuple[Name, ...] | None = None
    setup: Command | None = None
    worktrees: Name | None = None
    envelope_retries: Count | None = None
    idle_timeout: Duration | None = None
    answer_timeout: Duration | None = None
    provider_wait: Duration | None = None
    retention: Duration | None = None
    jobs: Annotated[int, Meta(gt=0, le=MAX_JOBS)] | None = None
    budget_tokens: Annotated[int, Meta(gt=0, le=10**15)] | None = None
    budget_usd: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    commit_plan: bool | None = None
    sandbox: SandboxMode | None = None
    writable: tuple[Name, ...] | None = None
    pass_env: tuple[Name, ...] | None = None
    commands: dict[str, Any] = {}
    harnesses: dict[str, Any] = {}
    prices: dict[str, Any] = {}
    notify: dict[str, Any] = {}
    proof: dict[str, Any] = {}
    forge: dict[str, Any] = {}
    fleet: dict[str, Any] = {}


class HarnessTable(Struct):
    protocol: WireProtocol | None = None
    command: Command | None = None


class PriceTable(Struct):
    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class NotifyTable(Struct):
    accepted: bool = True
    unproven: bool = True
    rejected: bool = True
    failed: bool = True
    killed: bool = True
    needs_input: bool = True
    desktop: bool = True
    command: Command | None = None


class ProofTable(Struct):
    new_test: bool = True
    serial: bool = False
    junit: Name | None = None


class ForgeTable(Struct):
    kind: Literal["github", "gitea", "forgejo"] | None = None
    url: Name | None = None
    remote: Name | None = None
    poll: Duration | None = None
    repairs: Count | None = None


class ForgeSettings(Struct, frozen=True):
    """[forge], over all layers. `is_users` says that `url` is from the user's own file."""

    kind: ForgeKind | None = None
    url: str | None = None
    is_users: bool = False
    remote: str | None = None
    poll_s: float = 15
    repairs: int = 5


class FleetTable(Struct):
    remote: Name | None = None
    queue: Name | None = None


class AgentFile(Struct):
    envelope: EnvelopeKind
    purpose: str = ""
    writes: tuple[str, ...] | None = None
    system: str = ""
    prompt: Name = DEFAULT_PROMPT
    harness: Name | None = None
    model: Name | None = None
    effort: Name | None = None
    fields: dict[str, Any] = {}


class PipelineFile(Struct):
    description: str = ""
    commit_feedback_to: str | None = None
    phase: list[Any] = []


class PhaseTable(Struct):
    name: str
    agent: str | None = None
    run: Command | None = None
    command: str | None = None
    commit: str | None = None
    ask: str | None = None
    gates: list[Any] = []
    retries: Count = DEFAULT_RETRIES
    may_decline: bool = False
    timeout: Duration | None = None
    recheck: bool = True
    optional: bool = False
    sandbox: bool = True
    group: Name | None = None
    feedback_to: str | None = None
    feedback_retries: Count = DEFAULT_RETRIES


class GateTable(Struct):
    gate: str
    run: Command | None = None
    timeout: Duration | None = None
    recheck: bool | None = None
