"""All that a report tells of a run beyond its summary, in one pass over the records."""

from foundry.events import phase, proof, run
from foundry.events.record import Record
from foundry.events.values import Value
from foundry.projections.report_lanes import Lane, Lanes
from foundry.projections.story import PhaseStory, RoundStory

OwnStep = phase.CommandFinished | proof.TestsRun | phase.CommitAttempted
MergeStep = run.MergeProgressed | run.Merged | run.MergeRefused


class Account(Value, frozen=True):
    """`closing` is what the run itself checked and committed after its last phase."""

    lanes: tuple[Lane, ...]
    setup: tuple[phase.CommandFinished, ...]
    baseline: tuple[proof.TestsRun, ...]
    rounds: dict[str, tuple[RoundStory, ...]]
    closing: tuple[OwnStep, ...]
    merge: tuple[MergeStep, ...]


class RunAccount:
    """Folds a run into its `Account`."""

    def __init__(self) -> None:
        self._lanes = Lanes()
        self._stories: dict[str, PhaseStory] = {}
        self._current: PhaseStory | None = None
        self._setup: list[phase.CommandFinished] = []
        self._baseline: list[proof.TestsRun] = []
        self._closing: list[OwnStep] = []
        self._merge: list[MergeStep] = []

    def apply(self, record: Record) -> None:
        self._lanes.apply(record)
        match event := record.event:
            case run.RunStarted():
                self._stories = {each.name: PhaseStory(each.name) for each in event.spec.plan.phases}
                for story in self._stories.values():
                    story.apply(record)
            case phase.PhaseStarted():
                self._current = self._stories[event.phase]
            case phase.CommandFinished(purpose="setup"):
                self._setup.append(event)
                return
            case phase.CommitAttempted(phase=None, outcome="nothing"):
                return
            case proof.TestsRun(phase=None) if self._current is None:
                self._baseline.append(event)
                return
            case (
                phase.CommandFinished(phase=None)
                | proof.TestsRun(phase=None)
                | phase.CommitAttempted(phase=None)
            ):
                self._closing.append(event)
                return
            case run.MergeProgressed() | run.Merged() | run.MergeRefused():
                self._merge.append(event)
        # A story's rounds need only its own records, and a pipeline may have hundreds of phases.
        if self._current is not None:
            self._current.apply(record)

    def result(self) -> Account:
        rounds = {name: story.result().rounds for name, story in self._stories.items()}
        return Account(
            self._lanes.result(),
            tuple(self._setup),
            tuple(self._baseline),
            rounds,
            tuple(self._closing),
            tuple(self._merge),
        )
