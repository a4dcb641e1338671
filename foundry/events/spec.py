"""What a run resolved before it began. Its first event freezes all of this."""

from typing import Any, Literal

from msgspec.structs import replace

from foundry.events.proof import Findings
from foundry.events.values import Checkpoint, Command, Value

EnvelopeKind = Literal["generic", "plan", "build", "document", "scout", "review"]
WireProtocol = Literal["droid", "droid-oneshot", "acp"]
Autonomy = Literal["low", "medium", "high"]
MergePolicy = Literal["ask", "auto", "never"]
SandboxMode = Literal["auto", "require", "off"]
SandboxKind = Literal["landlock", "seatbelt", "off"]
Detectable = Literal["setup", "test"]
Occasion = Literal["accepted", "unproven", "rejected", "failed", "killed", "needs_input"]


DEFAULT_PROMPT = "{{ request }}"
DEFAULT_RETRIES = 2


class Harness(Value, frozen=True):
    """How to start an agent program. `install` tells a person how to get it.

    `reports_usd` says whether it reports dollars by itself, and is None where that is not known.
    """

    name: str
    protocol: WireProtocol
    command: tuple[str, ...]
    install: str = ""
    reports_usd: bool | None = None


class Agent(Value, frozen=True):
    """`writes` holds gitignore patterns: empty is read-only, None is anywhere not protected.

    `fields` maps each extra envelope field to the name of its type.
    """

    name: str
    envelope: EnvelopeKind
    harness: Harness
    writes: tuple[str, ...] | None = None
    system: str = ""
    prompt: str = DEFAULT_PROMPT
    model: str | None = None
    effort: str | None = None
    fields: dict[str, str] = {}


class Gate(Value, frozen=True):
    """A gate by name. The other fields belong to `command_passes`."""

    gate: str
    run: Command | None = None
    timeout_s: float | None = None
    recheck: bool = True


class _Phase(Value, frozen=True, kw_only=True, tag_field="kind"):
    name: str
    optional: bool = False
    feedback_to: str | None = None
    feedback_retries: int = DEFAULT_RETRIES
    sandbox: bool = True
    group: str | None = None


class AgentPhase(_Phase, frozen=True, kw_only=True, tag="agent"):
    """With `may_decline`, an agent that finds nothing to do ends the run."""

    agent: str
    gates: tuple[Gate, ...] = ()
    retries: int = DEFAULT_RETRIES
    may_decline: bool = False

    @property
    def session(self) -> str:
        """An agent's phases share one session, except that each member of a group has its own."""
        return f"{self.agent}/{self.name}" if self.group else self.agent


class CommandPhase(_Phase, frozen=True, kw_only=True, tag="command"):
    """`named` is the entry of [commands] that this runs, in a clean checkout.

    Without one it runs in the worktree, and the files that it leaves are work.
    """

    command: Command
    named: str | None = None
    timeout_s: float | None = None
    recheck: bool = True


class CommitPhase(_Phase, frozen=True, kw_only=True, tag="commit"):
    message: str


class AskPhase(_Phase, frozen=True, kw_only=True, tag="ask"):
    question: str
    timeout_s: float | None = None


Phase = AgentPhase | CommandPhase | CommitPhase | AskPhase


class Price(Value, frozen=True):
    """Dollars per million tokens. Spend with cached tokens has no price unless their rates are given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


class Budget(Value, frozen=True):
    tokens: int | None = None
    usd: float | None = None


class Notify(Value, frozen=True):
    on: tuple[Occasion, ...] = ()
    desktop: bool = False
    command: Command | None = None


class ProofSettings(Value, frozen=True):
    """The keys of [proof]. A command that was `detected` is detected again in each clean checkout."""

    new_test: bool = True
    serial: bool = False
    junit: str | None = None
    detected: tuple[Detectable, ...] = ()


class Commands(Value, frozen=True):
    """A setup and a test command as configured, but for those that are `detected` in each tree."""

    setup: Command | None = None
    test: Command | None = None
    detected: tuple[Detectable, ...] = ()


class Package(Value, frozen=True):
    """The part of a repository that a run was started in. `root` judges a change that reaches outside it."""

    folder: str
    own: Commands
    root: Commands


class Sandbox(Value, frozen=True):
    """The keys `sandbox`, `writable` and `pass_env`. `by` confines, or `why_not` says why nothing could."""

    mode: SandboxMode = "auto"
    writable: tuple[str, ...] = ()
    by: SandboxKind = "off"
    why_not: str = ""
    pass_env: tuple[str, ...] = ()

    @property
    def warnings(self) -> tuple[str, ...]:
        advice = 'Agents and commands can write wherever you can. Set `sandbox = "off"` to accept that.'
        return (f"There is no sandbox, because {self.why_not}. {advice}",) if self.why_not else ()


class Settings(Value, frozen=True):
    """Without `proof`, a run judged its tests by their exit code alone.

    Without `sandbox`, its agents shared the repository's git folder.
    """

    merge: MergePolicy = "ask"
    autonomy: Autonomy = "medium"
    allow: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    setup: Command | None = None
    commands: dict[str, Command] = {}
    envelope_retries: int = 3
    idle_timeout_s: float = 1200
    answer_timeout_s: float = 600
    budget: Budget = Budget()
    prices: dict[str, Price] = {}
    notify: Notify = Notify()
    proof: ProofSettings | None = None
    commit_plan: bool = True
    sandbox: Sandbox | None = None
    provider_wait_s: float = 0
    beside: tuple[str, ...] = ()
    package: Package | None = None

    @property
    def package_folder(self) -> str:
        """Empty for a run that is about the whole repository."""
        return self.package.folder if self.package else ""


class Plan(Value, frozen=True):
    """A pipeline with everything that it names looked up.

    `commit_feedback_to` is the phase that hears why the commit at the run's end was refused.
    """

    pipeline: str
    phases: tuple[Phase, ...]
    agents: dict[str, Agent] = {}
    settings: Settings = Settings()
    commit_feedback_to: str | None = None

    def phase(self, name: str) -> Phase:
        return self.phases[self.position(name)]

    def position(self, name: str) -> int:
        return [phase.name for phase in self.phases].index(name)

    def stage(self, position: int) -> range:
        """The positions of the phases that run together with this one: its group, or itself."""
        group = self.phases[position].group
        members = [n for n, phase in enumerate(self.phases) if phase.group == group] if group else [position]
        return range(members[0], members[-1] + 1)

    def before(self, name: str) -> tuple[Phase, ...]:
        """The phases that are over when that one starts."""
        return self.phases[: self.stage(self.position(name)).start]

    def agent_phases_from(self, position: int) -> list[AgentPhase]:
        """Those that a run may yet come to, by feedback too."""
        for index, phase in reversed(list(enumerate(self.phases))):
            if index >= position and phase.feedback_to:
                position = min(position, len(self.before(phase.feedback_to)))
        return [phase for phase in self.phases[position:] if isinstance(phase, AgentPhase)]

    def gates_from(self, position: int) -> set[str]:
        """The names of the gates that those need. A command is no registered gate."""
        return {
            gate.gate
            for phase in self.agent_phases_from(position)
            for gate in phase.gates
            if gate.run is None
        }

    def is_exempt(self, name: str | None) -> bool:
        """Whether that phase runs outside the sandbox."""
        return any(phase.name == name and not phase.sandbox for phase in self.phases)

    def envelope_of(self, phase: Phase) -> EnvelopeKind | None:
        return self.agents[phase.agent].envelope if isinstance(phase, AgentPhase) else None

    @property
    def builder(self) -> AgentPhase | None:
        """The last phase with a `build` envelope, or else the last whose agent may write."""
        agents = [phase for phase in self.phases if isinstance(phase, AgentPhase)]
        builders = [phase for phase in agents if self.envelope_of(phase) == "build"]
        writers = [phase for phase in agents if self.agents[phase.agent].writes != ()]
        return next(reversed(builders or writers), None)


class Base(Value, frozen=True):
    """What a run's work is measured from. `target` is the local branch that a merge lands on, if any.

    In a chain, `commit` is the unmerged work of the run `after`. If the base was moved during the run,
    `joins` is the commit that the run's branch was on then, and the next commit merges the two.
    """

    ref: str
    commit: str
    target: str | None
    after: str | None = None
    joins: str | None = None


class Place(Value, frozen=True):
    """Where a run happens. Paths are absolute, with symlinks resolved.

    Only `folder`, where the run was started, is relative to the checkout.
    """

    checkout: str
    worktree: str
    branch: str
    base: Base
    home: str = ""
    temp_dirs: tuple[str, ...] = ()
    folder: str = ""


class Inherited(Value, frozen=True):
    """A phase that a fork takes over from its parent.

    Gates measure its changes from `start`, its first. A fork from it begins at `restart`, if there is one.
    """

    phase: str
    succeeded: bool
    start: Checkpoint
    result: dict[str, Any]
    restart: Checkpoint | None = None


class Fork(Value, frozen=True):
    """`checks_due` had passed in the parent, but on other content than `checkpoint`."""

    parent: str
    phase: str
    checkpoint: Checkpoint
    inherited: tuple[Inherited, ...] = ()
    note: str = ""
    checks_due: tuple[CommandPhase, ...] = ()
    findings: Findings = Findings()


class Attachment(Value, frozen=True):
    """A file for the agents, of which the run keeps a copy. `source` is where that was taken from."""

    name: str
    media_type: str
    source: str

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")


class Rival(Value, frozen=True):
    """One attempt of a contest, with the plan's agents on its own harness and model."""

    id: str
    agents: dict[str, Agent]


class Contest(Value, frozen=True):
    """Rival attempts at one request. The first makes the plan, and the others fork from it at `phase`."""

    phase: str
    rivals: tuple[Rival, ...]


class IssueLink(Value, frozen=True):
    """The issue that a request came from. `repository` is "owner/name"."""

    number: int
    url: str
    repository: str


class RunSpec(Value, frozen=True):
    """`interactive` is false under --no-input or CI, where every question is an immediate no.

    `follow_ups` are what a person has added to the request since. With `publish`, finished work goes to a
    pull request. An `untrusted` run is another machine's request, and nothing of it leaves the sandbox.
    """

    id: str
    request: str
    plan: Plan
    place: Place
    interactive: bool = True
    warnings: tuple[str, ...] = ()
    fork: Fork | None = None
    attachments: tuple[Attachment, ...] = ()
    follow_ups: tuple[str, ...] = ()
    contest: Contest | None = None
    issue: IssueLink | None = None
    publish: bool = False
    untrusted: bool = False

    def with_settings(self, **changes: object) -> "RunSpec":
        return replace(self, plan=replace(self.plan, settings=replace(self.plan.settings, **changes)))

    def on(self, base: Base | None) -> "RunSpec":
        return replace(self, place=replace(self.place, base=base)) if base else self
