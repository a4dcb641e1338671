"""An event with its place in a run."""

from typing import get_args

from foundry.events import forge, phase, proof, queue, run, session
from foundry.events.values import Event, Value

AnyEvent = (
    run.RunStarted
    | run.RunResumed
    | run.RunImported
    | run.RunOwned
    | run.RunEnding
    | run.RunHalted
    | run.RunFinished
    | run.StepFailed
    | run.ActorCrashed
    | run.Warned
    | run.WriteRefused
    | run.ProgramsChecked
    | run.WorktreeReady
    | run.BaseTakenIn
    | run.CommandSettled
    | run.FilesChanged
    | run.CheckQueued
    | run.MergeRequested
    | run.MergeProgressed
    | run.Merged
    | run.MergeRefused
    | run.DiscardRequested
    | run.TrialRequested
    | run.RivalsTried
    | run.RivalsRanked
    | run.WorktreeRemoved
    | run.ProcessStarted
    | run.ProcessEnded
    | run.QuestionAsked
    | run.QuestionAnswered
    | run.Notified
    | queue.RunQueued
    | queue.RunDequeued
    | queue.RunPausing
    | queue.RunPaused
    | queue.RunWoken
    | forge.BranchPushed
    | forge.Published
    | forge.PublishRefused
    | forge.PullRequestSeen
    | forge.RepairReported
    | phase.PhaseStarted
    | phase.PhaseFinished
    | phase.FeedbackSent
    | phase.TurnRequested
    | phase.WritesChecked
    | phase.EnvelopeParsed
    | phase.EnvelopeRefused
    | phase.GatesRun
    | phase.PlanSetAside
    | phase.CommandFinished
    | phase.CommitAttempted
    | proof.TestsRun
    | proof.TestsJudged
    | session.SessionOpened
    | session.FellBack
    | session.SessionDropped
    | session.PromptSent
    | session.AgentSpoke
    | session.ToolStarted
    | session.ToolFinished
    | session.UsageReported
    | session.ContextReported
    | session.PermissionRequested
    | session.AgentAsked
    | session.RequestDecided
    | session.TurnEnded
)


class Record(Value, frozen=True):
    """`seq` counts a run's events from 1, and `at` is Unix time in milliseconds.

    `actor` asked for it: `supervisor`, `run`, `phase:NAME` or `droid:SESSION`.
    """

    run: str
    seq: int
    at: int
    actor: str
    event: AnyEvent


def kinds_of(base: type[Event]) -> set[type[Event]]:
    """For the paths that every event takes, where a lookup is quicker than `isinstance`."""
    return {kind for kind in get_args(AnyEvent) if issubclass(kind, base)}


def tag_of(event: Event) -> str:
    return str(event.__struct_config__.tag)
