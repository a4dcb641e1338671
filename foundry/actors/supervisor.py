"""The supervisor: the parent of the runs of one launch, who sees to it that each one ends whole.

It holds their locks, kills their process trees, announces, and replaces a run actor that has crashed. At
launch it sweeps: a run whose owner is gone gets an actor, and ends by the same path as any other. It reads
no run's events, and knows of each only its `Duties`.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from foundry.actors import messages
from foundry.actors.base import Actor, HostLine, Ref, save_traceback, stop, tell
from foundry.actors.run_actor import RunActor
from foundry.events.run import StepFailed
from foundry.events.store import Store
from foundry.events.values import Event
from foundry.rules import supervisor
from foundry.rules.news import Duties
from foundry.rules.run import RUN, SUPERVISOR
from foundry.rules.steps import Announce, CancelEffects, Effect, Release, Wait
from foundry.system import locks

# A slow notifier must not hold up a kill, so its effects are apart from the supervisor's others.
_NOTIFIER = "notifier"


@dataclass
class _Ward:
    """A run in the supervisor's care. `duties` are as of the event `seq`."""

    lock: locks.Lock
    opened_with: messages.Open
    actor: Ref
    duties: Duties = field(default_factory=Duties)
    seq: int = 0
    performing: dict[str, Effect] = field(default_factory=dict)
    cancelled: bool = False
    announced: set[Announce] = field(default_factory=set)


class Supervisor(Actor):
    def __init__(self, host: HostLine, store: Store) -> None:
        super().__init__(SUPERVISOR, None)
        self._host, self._store = host, store
        self._wards: dict[str, _Ward] = {}
        self._after_sweep: messages.Begin | None = None
        self._refusal: str | None = None

    def handle(self, message: messages.ToActor) -> None:
        match message:
            case messages.Begin():
                self._begin(message)
            case messages.Kill():
                self._kill(message)
            case messages.DutiesChanged() if ward := self._wards.get(message.run):
                ward.duties, ward.seq = message.duties, message.seq
            case messages.Done():
                self._done(self._wards[message.run], message)
            case messages.Declined():
                if self._wards[message.run].opened_with.opening:
                    self._refusal = message.reason
                self._release(message.run)
            case messages.Crashed() if ward := self._wards.get(message.actor):
                self._run_crashed(message.actor, ward, message)
        for run_id, ward in self._wards.items():
            self._advance(run_id, ward)
        if not self._wards:
            self._tell_host(messages.AllDone(self._refusal))

    def on_crash(self, crashed: messages.Crashed) -> None:
        error = crashed.error
        with suppress(OSError):
            if not crashed.fatal:
                error += (
                    f"\nThe traceback is in {save_traceback(crashed, self._store.root, SUPERVISOR).traceback}"
                )
        self._tell_host(messages.Abort(error))

    def on_stop(self) -> None:
        """The host stops the supervisor last, since a free lock promises that nothing of the run is left."""
        for ward in self._wards.values():
            stop(ward.actor)
            ward.lock.release()

    def _begin(self, begin: messages.Begin) -> None:
        with self._store.open_log() as log:
            unfinished = log.unfinished()
        for run_id in unfinished:
            self._adopt(run_id, messages.Begin())
        if begin.run in self._wards:
            self._after_sweep = begin
        elif begin.run:
            self._adopt(begin.run, begin)

    def _adopt(self, run_id: str, begin: messages.Begin, held: locks.Lock | None = None) -> None:
        if lock := held or locks.claim(self._store.lock_file(run_id)):
            opening = messages.Open(lock.fd, begin.opening, begin.embedded)
            self._wards[run_id] = _Ward(lock, opening, self._spawn(run_id, opening))
        elif begin.opening:
            self._refusal = f"{run_id} is live. Wait for it, or stop it with `foundry kill {run_id}`."

    def _spawn(self, run_id: str, opening: messages.Open) -> Ref:
        actor = RunActor.start(run_id, self.actor_ref, self._host, self._store)
        tell(actor, opening)
        return actor

    def _release(self, run_id: str) -> None:
        ward = self._wards.pop(run_id)
        stop(ward.actor)
        if (begin := self._after_sweep) and begin.run == run_id:
            self._after_sweep = None
            # Claiming it anew could fail: a child that is being forked holds a copy until its exec.
            self._adopt(run_id, begin, ward.lock)
        else:
            ward.lock.release()

    def _kill(self, kill: messages.Kill) -> None:
        if kill.run is None and self._after_sweep:
            self._after_sweep, self._refusal = None, "Stopped before anything had started."
        for run_id, ward in self._wards.items():
            if kill.run in (None, run_id):
                tell(ward.actor, kill)

    def _run_crashed(self, run_id: str, ward: _Ward, crashed: messages.Crashed) -> None:
        if crashed.fatal:
            return self._tell_host(messages.Abort(crashed.error))
        crash = save_traceback(crashed, self._store.run_folder(run_id), RUN)
        if ward.opened_with.crash is None:
            stop(ward.actor)
            ward.opened_with = replace(ward.opened_with, crash=crash)
            ward.actor, ward.duties = self._spawn(run_id, ward.opened_with), Duties()
        else:
            self._give_up(ward, f"{crash.error}\nThe traceback is in {crash.traceback}")
        return None

    def _give_up(self, ward: _Ward, error: str) -> None:
        """A run that is only being swept must not take the others with it."""
        if ward.opened_with.opening:
            self._tell_host(messages.Abort(error))
        ward.duties = Duties(over=True)

    def _done(self, ward: _Ward, done: messages.Done) -> None:
        effect = ward.performing.pop(done.actor)
        if isinstance(effect, Release):
            self._release(done.run)
        elif failures := [event for event in done.events if isinstance(event, StepFailed)]:
            # Asking again would never end. The keepers end the processes when the host closes them.
            self._give_up(ward, f"Could not stop {done.run}: {failures[0].error}")
        elif done.events:
            tell(ward.actor, replace(done, actor=SUPERVISOR))
        ward.cancelled |= isinstance(effect, CancelEffects)

    def _advance(self, run_id: str, ward: _Ward) -> None:
        due = [each for each in ward.duties.announcements if each not in ward.announced]
        if due and _NOTIFIER not in ward.performing:
            ward.announced.add(due[0])
            self._perform(run_id, ward, _NOTIFIER, due[0])
        step = supervisor.next_step(ward.duties, ward.cancelled)
        if SUPERVISOR in ward.performing or isinstance(step, Wait):
            return
        if isinstance(step, Event):
            tell(ward.actor, messages.Propose(SUPERVISOR, ward.seq, step))
        elif not (isinstance(step, Release) and ward.performing):
            self._perform(run_id, ward, SUPERVISOR, step)

    def _perform(self, run_id: str, ward: _Ward, actor: str, effect: Effect) -> None:
        ward.performing[actor] = effect
        self._tell_host(messages.Perform(run_id, actor, effect))

    def _tell_host(self, message: messages.ToHost) -> None:
        self._host(messages.encode(message), self.actor_ref)
