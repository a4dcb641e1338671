"""The supervisor: it owns the runs of one launch, and sees to it that each one ends whole.

It holds their locks, keeps the registry of their processes, kills the trees, restarts crashed actors
for the wind-down, and announces. At launch it sweeps: a run whose owner is gone is adopted, and ends
by the same path as any other.
"""

from dataclasses import dataclass, field

from foundry.actors.base import Actor
from foundry.actors.claims import Claims
from foundry.actors.crew import SUPERVISOR, Crew
from foundry.actors.journal import Journal
from foundry.actors.messages import (
    Abort,
    ActorCrashed,
    AllDone,
    Attach,
    Begin,
    Kill,
    Report,
    Reported,
    StepDone,
    ToActor,
    Wake,
)
from foundry.actors.run_actor import RunActor
from foundry.errors import FoundryError, LogError
from foundry.events.log import Log
from foundry.events.record import AnyEvent
from foundry.events.run import RunEnding, RunFinished, RunOwned, StepFailed
from foundry.rules import supervision
from foundry.rules.steps import Announce, CancelWork, Release, Wait, Work
from foundry.system.process import pids

# Past this many crashes, the wind-down itself is taken to be broken, and the run is finished without it.
CRASHES_TOLERATED = 2


@dataclass
class _Ward:
    """A run in the supervisor's care, with the steps that are out for it."""

    journal: Journal
    steps: dict[int, Work] = field(default_factory=dict)
    work_cancelled: bool = False
    crashes: int = 0


class Supervisor(Actor):
    def __init__(self, crew: Crew, address: str, log: Log, claims: Claims) -> None:
        super().__init__(crew, address)
        self._log = log
        self._claims = claims
        self._wards: dict[str, _Ward] = {}
        self._after_sweep: Begin | None = None
        self._refusal: str | None = None

    def handle(self, message: ToActor) -> None:
        match message:
            case Begin():
                self._begin(message)
            case Kill():
                self._kill(message)
            case Report():
                self._wards[message.run].journal.record(SUPERVISOR, [message.event])
                self.crew.tell_host(Reported(message.ticket))
            case ActorCrashed() if ward := self._wards.get(message.run):
                ward.crashes += 1
                self._record(ward, StepFailed(message.actor, message.error))
            case StepDone():
                self._step_done(message)
        for ward in list(self._wards.values()):
            self._advance(ward)
        if not self._wards:
            self.crew.tell_host(AllDone(self._refusal))

    def report_crash(self, error: str) -> None:
        self.crew.tell_host(Abort(error))

    def _begin(self, begin: Begin) -> None:
        for run_id in self._log.unfinished():
            self._sweep(run_id)
        if begin.run in self._wards:
            self._after_sweep = begin
        else:
            self._open(begin)

    def _sweep(self, run_id: str) -> None:
        if not self._claims.claim(run_id):
            return
        try:
            journal = Journal(self._log, run_id)
        except LogError:
            # `list` and `show` report a damaged run. It must not keep the others from starting.
            journal = None
        # It may have finished between the query and the claim.
        if journal is None or journal.is_empty or journal.state.finish or self._lives_elsewhere(journal):
            self._claims.release(run_id)
        else:
            kills = self._kills_posted(run_id).values()
            self._adopt(journal, [supervision.sweep_ending(journal.state, kills)], opened=False)

    def _lives_elsewhere(self, journal: Journal) -> bool:
        """In a copy of a repository every lock is free, though the original's runs may be going on."""
        owner = journal.state.owner
        if owner is None or owner.log == str(self._log.path):
            return False
        return pids.identity(owner.pid) == owner.identity

    def _open(self, begin: Begin) -> None:
        if begin.run is None or begin.opening is None:
            return
        if not self._claims.claim(begin.run):
            self._refusal = f"{begin.run} is live. Wait for it, or stop it with `foundry kill {begin.run}`."
            return
        journal = Journal(self._log, begin.run)
        self._refusal = None if journal.is_empty else supervision.refusal(journal.state, begin.opening)
        if self._refusal:
            self._claims.release(begin.run)
            return
        # A kill that was meant for an earlier owner must not end this one.
        for message_id in self._kills_posted(begin.run):
            self._log.drop_message(message_id)
        owner = RunOwned(*pids.describe_self(), begin.embedded, str(self._log.path))
        self._adopt(journal, [begin.opening, owner], opened=True)

    def _kills_posted(self, run_id: str) -> dict[int, RunEnding]:
        return {key: kill for key, kill in self._log.inbox(run_id).items() if isinstance(kill, RunEnding)}

    def _adopt(self, journal: Journal, events: list[AnyEvent], opened: bool) -> None:
        journal.record(SUPERVISOR, events)
        ward = self._wards[journal.run_id] = _Ward(journal)
        self.crew.tell_host(Attach(journal.state.spec, self._claims.descriptor(journal.run_id), opened))
        self._record(ward)

    def _kill(self, kill: Kill) -> None:
        if kill.run is None and self._after_sweep:
            self._after_sweep, self._refusal = None, "Stopped before anything had started."
        for run_id, ward in self._wards.items():
            with ward.journal.lock:
                run = ward.journal.state
                if kill.run not in (None, run_id):
                    continue
                if run.ending is None:
                    self._record(ward, kill.ending)
                elif (run.merge_wanted or run.discard_wanted) and not ward.steps:
                    # The run keeps its outcome. Only the merge or discard that a person asked for stops.
                    self._perform(ward, CancelWork())

    def _step_done(self, done: StepDone) -> None:
        ward = next(ward for ward in self._wards.values() if done.step_id in ward.steps)
        work, run_id = ward.steps.pop(done.step_id), ward.journal.run_id
        for event in done.events:
            if isinstance(event, StepFailed):
                # Asking again would never end. The keepers end the processes when the host closes them.
                raise FoundryError(f"Could not stop {run_id}: {event.error}")
        ward.journal.record(SUPERVISOR, done.events)
        ward.work_cancelled |= isinstance(work, CancelWork)
        if isinstance(work, Release):
            self.crew.dismiss(run_id)
            del self._wards[run_id]
            self._claims.release(run_id)
            if self._after_sweep and self._after_sweep.run == run_id:
                begin, self._after_sweep = self._after_sweep, None
                self._open(begin)

    def _advance(self, ward: _Ward) -> None:
        # A slow notifier must not hold up a kill, so announcing goes on beside the other steps.
        idle = all(isinstance(work, Announce) for work in ward.steps.values())
        announcing = any(isinstance(work, Announce) for work in ward.steps.values())
        with ward.journal.lock:
            run = ward.journal.state
            if idle:
                step = supervision.next_step(run, ward.work_cancelled)
                if isinstance(step, Work):
                    if not (announcing and isinstance(step, Release)):
                        self._perform(ward, step)
                elif not isinstance(step, Wait):
                    self._record(ward, step)
            run = ward.journal.state
            if ward.crashes > CRASHES_TOLERATED and run.ending and run.halted and not run.finish:
                self._record(ward, RunFinished(run.ending.status, run.ending.detail))
            if (announcement := ward.journal.state.unannounced) and not announcing:
                self._perform(ward, announcement)

    def _perform(self, ward: _Ward, work: Work) -> None:
        ward.steps[self.crew.perform(ward.journal.run_id, work, self.address)] = work

    def _record(self, ward: _Ward, *events: AnyEvent) -> None:
        """Records `events` and wakes the run's actor, which is a new one if the last has crashed."""
        run_id = ward.journal.run_id
        ward.journal.record(SUPERVISOR, events)
        if ward.crashes <= CRASHES_TOLERATED:
            self.crew.hire(RunActor, run_id, ward.journal)
            self.crew.tell(run_id, Wake(run_id))
