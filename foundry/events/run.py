"""Events about a run as a whole: its start and end, its worktree, its processes and its people."""

from typing import Literal

from msgspec.structs import replace

from foundry.events.spec import (
    Agent,
    Attachment,
    Base,
    Budget,
    Occasion,
    Place,
    Plan,
    Price,
    ProofSettings,
    RunSpec,
    Sandbox,
    Settings,
)
from foundry.events.values import Brief, Cause, Change, Checkpoint, Event, Observation, Outcome, Value

OWNER_GONE = "the process that drove this run is gone: it crashed, was killed, or the machine stopped"

MergeFault = Literal["conflict", "red"]
ProgramsOf = Literal["agents", "commands"]
ProcessRole = Literal["agent", "setup", "command", "check", "run", "gate", "hook", "merge", "notify", "push"]


class RunStarted(Event, frozen=True, tag="run_started"):
    """The first event, with everything that the run resolved."""

    spec: RunSpec


class RunResumed(Event, frozen=True, tag="run_resumed"):
    """A person continued a run that had ended. With a `brief`, it goes on from the agent's phase `to`.

    `prices` add to the plan's, for earlier spend too, and `attachments` to the run's. `proof` is given to a
    run that began without one. `sandbox` and `provider_wait_s` are as they are configured now. `agents` and
    `base` take the place of those that the run had. `answers` names what it takes up from a pull request.
    An imported run gets the `plan` that its pipeline has here.
    """

    budget: Budget
    interactive: bool
    prices: dict[str, Price] = {}
    proof: ProofSettings | None = None
    sandbox: Sandbox | None = None
    provider_wait_s: float | None = None
    to: str | None = None
    brief: Brief | None = None
    agents: dict[str, Agent] = {}
    attachments: tuple[Attachment, ...] = ()
    base: Base | None = None
    answers: tuple[str, ...] = ()
    plan: Plan | None = None

    def applied_to(self, spec: RunSpec) -> RunSpec:
        spec = replace(spec, plan=self.plan or spec.plan)
        settings, said = spec.plan.settings, self.brief.said if self.brief else ""
        wait_s = settings.provider_wait_s if self.provider_wait_s is None else self.provider_wait_s
        spec = spec.on(self.base).with_settings(
            sandbox=self.sandbox or settings.sandbox, provider_wait_s=wait_s
        )
        return replace(
            spec,
            plan=replace(spec.plan, agents=spec.plan.agents | self.agents),
            attachments=spec.attachments + self.attachments,
            follow_ups=spec.follow_ups + (said,) * bool(said),
        )


class RunImported(Event, frozen=True, tag="run_imported"):
    """The events before this one were recorded in another repository.

    Here the run has `place` and `settings`, and its files are in `folder`. `checkpoint` is its last, less any
    file that held a secret, and `worktree` is what its worktree here began with.
    """

    place: Place
    settings: Settings
    folder: str
    checkpoint: Checkpoint
    worktree: Checkpoint | None

    def applied_to(self, spec: RunSpec) -> RunSpec:
        plan = replace(spec.plan, settings=self.settings)
        return replace(spec, place=self.place, plan=plan, contest=None, publish=False, untrusted=False)


class RunOwned(Observation, frozen=True, tag="run_owned"):
    """This process drives the run. It is `embedded` if it is some other program that uses Foundry.

    `log` is the file that it writes to, which tells a copy of the log from the original.
    """

    pid: int
    identity: str
    embedded: bool
    log: str = ""


class RunEnding(Event, frozen=True, tag="run_ending"):
    """The outcome is decided. From here on the run only winds down. `cause` tells scripts why it stopped."""

    status: Outcome
    detail: str
    cause: Cause | None = None


class RunHalted(Event, frozen=True, tag="run_halted"):
    """The supervisor has cancelled the run's work, and none of its processes is left."""


class RunFinished(Event, frozen=True, tag="run_finished"):
    """The one finish, from which status, banner and notification all follow."""

    status: Outcome
    detail: str
    cause: Cause | None = None


class StepFailed(Observation, frozen=True, tag="step_failed"):
    """A step could not be carried out, or an actor cannot go on. The run fails, and can be resumed."""

    step: str
    error: str


class ActorCrashed(Observation, frozen=True, tag="actor_crashed"):
    """The actor `name` met a bug in Foundry, and is rebuilt from its events. `traceback` is a file."""

    name: str
    error: str
    traceback: str


class Warned(Observation, frozen=True, tag="warned"):
    """Something that a person should know, and that changes no outcome."""

    text: str


class WriteRefused(Observation, frozen=True, tag="write_refused"):
    """A program's output shows that the sandbox refused it a write. `path` is empty if it named none."""

    path: str
    advice: str


class ProgramsChecked(Event, frozen=True, tag="programs_checked"):
    """The agents' or the commands' programs were looked for, before any token was spent."""

    of: ProgramsOf
    missing: tuple[str, ...] = ()


class WorktreeReady(Event, frozen=True, tag="worktree_ready"):
    """The worktree exists, with its submodules and copied files. A resume finds it not `created`."""

    checkpoint: Checkpoint
    created: bool = True


class BaseTakenIn(Event, frozen=True, tag="base_taken_in"):
    """For a repair, the base as it is now was merged into the worktree. `conflicts` are left to the agent."""

    checkpoint: Checkpoint
    conflicts: tuple[str, ...] = ()


class CommandSettled(Event, frozen=True, tag="command_settled"):
    """A command was cut short, and its files were taken for debris or for work, as if it had ended."""

    checkpoint: Checkpoint


class FilesChanged(Observation, frozen=True, tag="files_changed"):
    """The run's content moved. These are the first 5,000 paths in which it now differs from the base."""

    changes: tuple[Change, ...]


class CheckQueued(Observation, frozen=True, tag="check_queued"):
    """A check waits until those of other runs are out of its way."""


class MergeRequested(Event, frozen=True, tag="merge_requested"):
    """A person asked to land a run, perhaps `only` as that commit. `sandbox` is as it is configured now.

    Imported work must first pass the checks of the `plan` that its pipeline has here.
    """

    sandbox: Sandbox | None = None
    only: str | None = None
    plan: Plan | None = None


class MergeProgressed(Observation, frozen=True, tag="merge_progressed"):
    """A merge waits its turn, combines with the branch `subject`, or checks with the command `subject`."""

    stage: Literal["queued", "combining", "checking"]
    subject: str = ""


class Merged(Event, frozen=True, tag="merged"):
    """The work landed: `target` now holds `commit`, which was made for the merge if `combined`.

    If it landed `on_forge`, the local branch may not have it yet.
    """

    target: str
    commit: str
    combined: bool = False
    on_forge: bool = False


class MergeRefused(Event, frozen=True, tag="merge_refused"):
    """The work could not land, and the repository is as it was.

    An agent can repair a `conflict`, or a combined result that is `red`.
    """

    reason: str
    fault: MergeFault | None = None


class DiscardRequested(Event, frozen=True, tag="discard_requested"):
    """A person asked to remove the run's worktree and branch."""


class RivalTests(Value, frozen=True):
    """The work of the rival `run`, and those of its tests that fail without it."""

    run: str
    commit: str
    tests: tuple[str, ...]


class TrialRequested(Event, frozen=True, tag="trial_requested"):
    """All attempts of a contest have ended, and this one's work is to be tried on the others' new tests."""

    rivals: tuple[RivalTests, ...]


class RivalsTried(Event, frozen=True, tag="rivals_tried"):
    """The work passes all the new tests of these rivals."""

    passed: tuple[str, ...]


class RivalsRanked(Event, frozen=True, tag="rivals_ranked"):
    """The attempts of the run's contest, the winner first. `why` says what put it ahead of the second."""

    ranking: tuple[str, ...]
    why: str


class WorktreeRemoved(Event, frozen=True, tag="worktree_removed"):
    """The worktree and branch are gone. `saved_as` is a commit that holds any work that had not landed."""

    saved_as: str | None = None


class ProcessStarted(Observation, frozen=True, tag="process_started"):
    """A process began. `identity` tells it from a later one with its pid; `output` is the file it fills."""

    pid: int
    identity: str
    command: tuple[str, ...]
    role: ProcessRole
    phase: str | None = None
    output: str | None = None


class ProcessEnded(Observation, frozen=True, tag="process_ended"):
    """A process and all that it started are gone. A negative code is a signal, and None is unknown."""

    pid: int
    exit_code: int | None = None


# What a step reports while it is still under way.
Interim = ProcessStarted | ProcessEnded | MergeProgressed | CheckQueued | WriteRefused


class QuestionAsked(Event, frozen=True, tag="question_asked"):
    """The run needs a person: for an `ask` phase, a permission, or the agent's own question."""

    id: str
    phase: str
    kind: Literal["phase", "permission", "question"]
    text: str
    options: tuple[str, ...] = ()


class QuestionAnswered(Event, frozen=True, tag="question_answered"):
    """A person answered, or nobody could."""

    id: str
    approved: bool
    text: str = ""
    by: Literal["person", "timeout"] = "person"


class Notified(Observation, frozen=True, tag="notified"):
    """The notifiers ran. `errors` names those that did not work, and `question` the one that needs input."""

    occasion: Occasion
    errors: tuple[str, ...] = ()
    question: str | None = None
