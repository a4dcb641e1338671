"""A run as `show --json` prints it. Scripts depend on these fields, so they are only ever added to."""

from typing import Literal

from foundry.events.proof import Proof
from foundry.events.spec import MergePolicy, SandboxKind
from foundry.events.values import COMPLETE, DiffStat, GateResult, Outcome, Usage, Value

RunStatus = Literal["running", "waiting"] | Outcome
PhaseStatus = Literal["queued", "running", "success", "fail", "skipped"]


class Pending(Value, frozen=True):
    """A question that waits for a person."""

    id: str
    phase: str
    kind: Literal["phase", "permission", "question"]
    text: str
    options: tuple[str, ...] = ()


class RemovedTest(Value, frozen=True):
    """A test that an agent says it removed on purpose."""

    test: str
    reason: str


class PhaseSummary(Value, frozen=True):
    """`detail` and `evidence` back the verdict, and `summary` is the agent's own, from its latest envelope.

    `stopped` marks a `fail` that is no verdict, because the run ended first. `reused` marks a phase that a
    fork took over. `partial_usd` is set, and `usage.usd` is not, when only some of the spend has a price.
    """

    name: str
    kind: str = ""
    status: PhaseStatus = "queued"
    attempts: int = 0
    duration_ms: int = 0
    model: str | None = None
    usage: Usage | None = None
    gates: tuple[GateResult, ...] = ()
    agent: str | None = None
    detail: str = ""
    evidence: str = ""
    summary: str = ""
    tests_removed: tuple[RemovedTest, ...] = ()
    partial_usd: float | None = None
    optional: bool = False
    reused: bool = False
    stopped: bool = False


class RunSummary(Value, frozen=True):
    """Times are Unix milliseconds, and `duration_ms` is counted up to `active_at`.

    `evidence` backs a rejection or failure, and `failed_output` is the file with all that the failing command
    printed. `ending` is the outcome once it is decided, even before the finish. `commit` is the branch's head
    once it has left the base. `merge_detail` says where the work landed, or why it could not. `saved_as` is a
    commit with the work of a removed worktree, if it held any.

    `files` are the changed paths, of which `new_files` were added. `notes` are the agents' own. `proof` is
    None until a test phase has a verdict. `plan_files` are copies of a plan that is not in the commit.
    """

    id: str = ""
    status: RunStatus = "running"
    outcome_detail: str = ""
    pipeline: str = ""
    request: str = ""
    branch: str = ""
    worktree: str = ""
    merged: bool = False
    duration_ms: int = 0
    warnings: tuple[str, ...] = ()
    pending: tuple[Pending, ...] = ()
    usage: Usage | None = None
    phases: tuple[PhaseSummary, ...] = ()
    partial_usd: float | None = None
    evidence: str = ""
    ending: Outcome | None = None
    started_at: int = 0
    active_at: int = 0
    parent: str | None = None
    base: str = ""
    base_commit: str = ""
    commit: str | None = None
    diffstat: DiffStat = DiffStat()
    target: str | None = None
    merge_policy: MergePolicy = "ask"
    merge_detail: str = ""
    worktree_created: bool = False
    worktree_removed: bool = False
    discarded: bool = False
    saved_as: str | None = None
    failed_output: str = ""
    files: tuple[str, ...] = ()
    new_files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    proof: Proof | None = None
    plan_files: tuple[str, ...] = ()
    sandbox: SandboxKind = "off"

    @property
    def live(self) -> bool:
        return self.status in ("running", "waiting")

    @property
    def complete(self) -> bool:
        """Every required phase succeeded, and the work is committed."""
        return self.status in COMPLETE

    def worked_ms(self, now_ms: int) -> int:
        """A live run has gone on working since its last event."""
        return self.duration_ms + (max(0, now_ms - self.active_at) if self.live else 0)
