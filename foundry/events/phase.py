"""Events about phases. `phase` is None where the run itself acts: setup, and the commit at acceptance."""

from typing import Any, Literal

from foundry.events.values import Brief, Change, Checkpoint, Command, Event, GateResult, Leak, RoundEvent


class PhaseStarted(Event, frozen=True, tag="phase_started"):
    """A phase began a round: its first, one after feedback, or, if `resumed`, the rest of a stopped one."""

    phase: str
    checkpoint: Checkpoint
    resumed: bool = False


class PhaseFinished(RoundEvent, frozen=True, tag="phase_finished"):
    """A round ended. `evidence` backs a failure. `stopped` means that the run ended before a verdict."""

    phase: str
    status: Literal["success", "fail"]
    detail: str = ""
    evidence: str = ""
    stopped: bool = False


class FeedbackSent(Event, frozen=True, tag="feedback_sent"):
    """A failed phase's evidence goes back to an earlier agent phase, and the run goes on from there.

    `also` names the other members of its group whose failures the evidence holds.
    """

    phase: str
    to: str
    evidence: str
    also: tuple[str, ...] = ()


class TurnRequested(RoundEvent, frozen=True, tag="turn_requested"):
    """A phase wants a turn from its agent. The turn's writes are judged against `checkpoint`."""

    phase: str
    agent: str
    brief: Brief
    checkpoint: Checkpoint


class WritesChecked(RoundEvent, frozen=True, tag="writes_checked"):
    """A turn's changes were judged: `changed` stay, `undone` were put back and are kept at `saved_as`.

    `outside` names files of the user's checkout that changed meanwhile, if the agent could write there.
    They are left alone. `leaks` are the secrets in files that the agent may write, or None if they were not
    looked for. `markers` are the files that still hold conflict markers, once the base has been taken in.
    """

    phase: str
    checkpoint: Checkpoint
    changed: tuple[Change, ...] = ()
    undone: tuple[Change, ...] = ()
    saved_as: str | None = None
    outside: tuple[str, ...] = ()
    leaks: tuple[Leak, ...] | None = None
    markers: tuple[str, ...] = ()


class EnvelopeParsed(RoundEvent, frozen=True, tag="envelope_parsed"):
    """The reply ended in a valid envelope, given here with its defaults filled in."""

    phase: str
    envelope: dict[str, Any]


class EnvelopeRefused(RoundEvent, frozen=True, tag="envelope_refused"):
    """The reply's last envelope was missing or broken."""

    phase: str
    fault: str


class GatesRun(RoundEvent, frozen=True, tag="gates_run"):
    """Every gate of the phase gave its evidence."""

    phase: str
    results: tuple[GateResult, ...]
    checkpoint: Checkpoint


class PlanSetAside(Event, frozen=True, tag="plan_set_aside"):
    """A planner's files stay in the worktree for the agents, but out of the commit. `folder` has copies."""

    paths: tuple[str, ...]
    folder: str
    checkpoint: Checkpoint


class CommandFinished(RoundEvent, frozen=True, tag="command_finished"):
    """A command ended: setup, a phase's own, or a recheck of phase `name` before a commit.

    `exit_code` is None after a timeout. `excerpt` is a bounded part of the file `output`. If it ran in a
    `clean` checkout and that could not be set up, `command` is the one that failed. `rewrote` names the first
    tracked files that a member of a group changed, which fails it.
    """

    phase: str | None
    purpose: Literal["setup", "phase", "recheck"]
    name: str
    command: Command
    exit_code: int | None
    excerpt: str
    output: str
    duration_ms: int
    checkpoint: Checkpoint
    clean: bool = False
    rewrote: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.rewrote


class CommitAttempted(RoundEvent, frozen=True, tag="commit_attempted"):
    """`rewritten`: a hook changed files. `drifted`: they had changed since the last checkpoint.

    Either way nothing is committed until the checks have run again. `refused`: git or a hook said no, or
    there are `leaks` or conflict `markers`.
    """

    phase: str | None
    outcome: Literal["committed", "nothing", "rewritten", "drifted", "refused"]
    checkpoint: Checkpoint
    message: str = ""
    excerpt: str = ""
    leaks: tuple[Leak, ...] = ()
    markers: tuple[str, ...] = ()
