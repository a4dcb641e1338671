"""The documents that `--json` prints. Scripts depend on these fields, so they are only ever added to."""

from typing import Any, Literal, get_args

from msgspec import Struct

from foundry.events.forge import PullRequest
from foundry.events.phase import CommandFinished, CommitAttempted, PhaseFinished
from foundry.events.proof import Proof, TestsRun
from foundry.events.spec import IssueLink, MergePolicy, SandboxKind
from foundry.events.values import COMPLETE, Brief, Cause, Change, DiffStat, GateResult, Outcome, Usage, Value

LiveStatus = Literal["queued", "running", "waiting", "paused"]
RunStatus = LiveStatus | Outcome
PhaseStatus = Literal["queued", "running", "paused", "success", "fail", "skipped"]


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
    Phases with the same `group` run side by side. `failed_output` is the file of a command that failed it.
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
    group: str | None = None
    failed_output: str = ""


class SessionSummary(Value, frozen=True):
    """An agent's conversation. `program` is the builtin harness whose program can open it, if any can.

    `command` does that in a shell, if the run has ended and has its worktree.
    """

    id: str
    agent: str
    harness: str | None = None
    program: str | None = None
    model: str | None = None
    phases: tuple[str, ...] = ()
    command: str | None = None


class RunSummary(Value, frozen=True):
    """Times are Unix milliseconds, and `duration_ms` is counted up to `active_at`.

    `evidence` backs a rejection or failure, and `failed_output` is the file with all that the failing command
    printed. `ending` is the outcome once it is decided, even before the finish. `commit` is the branch's head
    once it has left the base. `merge_detail` says where the work landed, or why it could not. `saved_as` is a
    commit with the work of a removed worktree, if it held any.

    `files` are the changed paths, of which `new_files` were added. `notes` are the agents' own. `proof` is
    None until a test phase has a verdict. `plan_files` are copies of a plan that is not in the commit.

    `cause` says why a run failed or is paused, and a paused one goes on at `resumes_at`. `held` says why a
    queued run will not start when a slot is free. In a chain, the run builds on the run `after`. `rivals` are
    the other attempts of its contest, best first once there is a `rank`, which is 1 for the winner.

    `publish_detail` says why the `pull_request` could not be opened, updated or followed. `builder` is the
    phase that does the work, whose `model` and `harness` these are. `next` is the command to type, or None
    if the run needs nothing. An `imported` run began in another repository.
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
    cause: Cause | None = None
    resumes_at: int | None = None
    held: str = ""
    after: str | None = None
    package: str | None = None
    issue: IssueLink | None = None
    pull_request: PullRequest | None = None
    publishes: bool = False
    publish_detail: str = ""
    builder: str | None = None
    follow_ups: tuple[str, ...] = ()
    attachments: tuple[str, ...] = ()
    merge_fault: Literal["conflict", "red"] | None = None
    rivals: tuple[str, ...] = ()
    rank: int | None = None
    rank_detail: str = ""
    model: str | None = None
    harness: str | None = None
    next: str | None = None
    sessions: tuple[SessionSummary, ...] = ()
    imported: bool = False

    @property
    def live(self) -> bool:
        return self.status in get_args(LiveStatus)

    @property
    def working(self) -> bool:
        """Whether its clock is running."""
        return self.status in ("running", "waiting")

    @property
    def complete(self) -> bool:
        """Every required phase succeeded, and the work is committed."""
        return self.status in COMPLETE

    @property
    def has_committed_work(self) -> bool:
        """A builder that found nothing to do leaves no commit, though a plan may lie in its worktree."""
        return self.complete and self.commit is not None and self.diffstat.files > 0

    @property
    def has_worktree(self) -> bool:
        return self.worktree_created and not self.worktree_removed

    def is_asking(self, phase: str | None) -> bool:
        return any(question.phase == phase for question in self.pending)

    def worked_ms(self, now_ms: int) -> int:
        """A run that is working has gone on since its last event."""
        return self.duration_ms + (max(0, now_ms - self.active_at) if self.working else 0)


class ToolSpan(Struct):
    """`ended_at` and `ok` are None while the call is open."""

    id: str
    name: str
    title: str
    input: str
    started_at: int
    ended_at: int | None = None
    ok: bool | None = None
    output: str = ""


class Decision(Struct, tag_field="type", tag="decision"):
    """A permission request or a question. `allowed` is None while open, and `by` unless it was asked."""

    id: str
    kind: str
    text: str
    allowed: bool | None = None
    reason: str = ""
    by: str | None = None


class TurnStory(Struct, tag_field="type", tag="turn"):
    """`spoken` is what the agent streamed, which is all there is when a turn ends without a reply."""

    brief: Brief
    started_at: int
    ended_at: int | None = None
    prompt: str | None = None
    spoken: list[str] = []
    tools: list[ToolSpan] = []
    decisions: list[Decision] = []
    ending: str | None = None
    detail: str = ""
    reply: str = ""
    changed: tuple[Change, ...] = ()
    undone: tuple[Change, ...] = ()
    saved_as: str | None = None
    envelope: dict[str, Any] | None = None
    envelope_fault: str | None = None
    gates: tuple[GateResult, ...] = ()


CheckStep = CommandFinished | TestsRun | CommitAttempted


class RoundStory(Struct):
    """One pass through the phase, which goes on across a resume. `verdict` is None until it has one."""

    started_at: int
    steps: list[TurnStory | Decision | CheckStep] = []
    verdict: PhaseFinished | None = None


class Story(PhaseSummary, frozen=True):
    """A phase's summary with its rounds. Their times are Unix milliseconds."""

    run: str = ""
    rounds: tuple[RoundStory, ...] = ()


class Spent(Value, frozen=True, kw_only=True):
    """What so many `runs` spent. `usage` and `partial_usd` mean what they do in a run's summary."""

    runs: int = 0
    tokens: int | None = None
    usage: Usage | None = None
    partial_usd: float | None = None


class SpentOnDay(Spent, frozen=True):
    """`day` is a local date, such as 2027-01-31."""

    day: str


class SpentOnModel(Spent, frozen=True):
    model: str | None


class SpentOnOutcome(Spent, frozen=True):
    """`status` is that of the runs now."""

    status: RunStatus


class Damaged(Value, frozen=True):
    run: str
    error: str


class Spending(Value, frozen=True):
    """All that was reported from the Unix millisecond `since` on. Each breakdown adds up to the `total`.

    The spend of the `damaged` runs is left out, which makes the total incomplete.
    """

    since: int
    total: Spent
    days: tuple[SpentOnDay, ...] = ()
    models: tuple[SpentOnModel, ...] = ()
    outcomes: tuple[SpentOnOutcome, ...] = ()
    damaged: tuple[Damaged, ...] = ()


class Requeued(Struct):
    """The runs that were put back in the queue, and why each of the `skipped` could not be."""

    queued: list[str] = []
    skipped: dict[str, str] = {}


class Removed(Struct, frozen=True):
    run: str
    what: tuple[str, ...]
    reason: str
    bytes: int


class Kept(Struct, frozen=True):
    """`discard` is the command that gives it up, if there is one."""

    run: str
    reason: str
    discard: str = ""


class Cleaning(Struct):
    """What a clean did, or in a dry run would do. `errors` has a line for each run that it had to skip."""

    dry_run: bool
    removed: list[Removed] = []
    kept: list[Kept] = []
    errors: list[str] = []
    locks: int = 0
    letters: int = 0
    compacted: bool = False
    freed_bytes: int = 0
