"""The supervisor: the parent of the runs of one launch, who sees to it that each one ends whole.

It holds their locks, kills their process trees, announces, starts the queue's next run when one of them makes
way, and replaces a run actor that has crashed. At launch it sweeps: a run whose owner is gone gets an actor,
and ends by the same path as any other. It reads no run's events, and knows of each only its `Duties`.
"""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from foundry.actors import messages
from foundry.actors.base import Actor, HostLine, Ref, save_traceback, stop, tell
from foundry.actors.run_actor import RunActor
from foundry.events.run import StepFailed
from foundry.events.store import Store
from foundry.events.values import Event
from foundry.rules import supervisor
from foundry.rules.news import Duties
from foundry.rules.run import RUN, SUPERVISOR, crash_detail
from foundry.rules.steps import Announce, CancelEffects, Effect, Release, StartNext, Wait
from foundry.system import locks

# A slow notifier must not hold up a kill, nor a stuck kill a release, so each effect has a lane.
_NOTIFIER, _QUEUE, _RELEASE = "notifier", "queue", "release"


class _Supervised(Struct):
    """A run in the supervisor's care. `duties` are as of the event `seq`."""

    id: str
    lock: locks.Lock
    opened_with: messages.Open
    actor: Ref
    duties: Duties = Duties()
    seq: int = 0
    performing: dict[str, Effect] = {}
    cancelled: bool = False
    vacancies_filled: int = 0
    announced: set[Announce] = set()


class Supervisor(Actor):
    def __init__(self, host: HostLine, store: Store) -> None:
        super().__init__(SUPERVISOR, None)
        self._host, self._store = host, store
        self._runs: dict[str, _Supervised] = {}
        self._after_sweep: messages.Begin | None = None
        self._refusal: str | None = None

    def handle(self, message: messages.ToActor) -> None:
        match message:
            case messages.Begin():
                self._begin(message)
            case messages.Kill():
                self._kill(message)
            case messages.DutiesChanged() if run := self._runs.get(message.run):
                run.duties, run.seq = message.duties, message.seq
                # A run that pauses is halted more than once.
                run.cancelled &= run.duties.halting
            case messages.Done(actor=actor) if actor == _RELEASE:
                self._release(message.run)
            case messages.Done() if run := self._runs.get(message.run):
                self._done(run, message)
            case messages.Declined():
                if self._runs[message.run].opened_with.opening:
                    self._refusal = message.reason
                self._release(message.run)
            case messages.Crashed() if run := self._runs.get(message.actor):
                self._run_crashed(run, message)
        for run in self._runs.values():
            if _RELEASE not in run.performing:
                self._advance(run)
        if not self._runs:
            self._tell_host(messages.AllDone(self._refusal))

    def on_crash(self, crashed: messages.Crashed) -> None:
        error = crashed.error
        with suppress(OSError):
            if not crashed.fatal:
                error = crash_detail(save_traceback(crashed, self._store.root, SUPERVISOR))
        self._tell_host(messages.Abort(error))

    def on_stop(self) -> None:
        """The host stops the supervisor last, since a free lock promises that nothing of the run is left."""
        for run in self._runs.values():
            stop(run.actor)
            run.lock.release()

    def _begin(self, begin: messages.Begin) -> None:
        with self._store.open_log() as log:
            unfinished = log.unfinished()
        for run_id in unfinished:
            self._adopt(run_id, messages.Begin())
        if begin.run in self._runs:
            self._after_sweep = begin
        elif begin.run:
            self._adopt(begin.run, begin)

    def _adopt(self, run_id: str, begin: messages.Begin, held: locks.Lock | None = None) -> None:
        if lock := held or locks.claim(self._store.lock_file(run_id)):
            opening = messages.Open(lock.fd, begin.opening, begin.embedded)
            self._runs[run_id] = _Supervised(run_id, lock, opening, self._spawn(run_id, opening))
        elif begin.opening:
            self._refusal = f"{run_id} is live. Wait for it, or stop it with `foundry kill {run_id}`."

    def _spawn(self, run_id: str, opening: messages.Open) -> Ref:
        actor = RunActor.start(run_id, self.actor_ref, self._host, self._store)
        tell(actor, opening)
        return actor

    def _release(self, run_id: str) -> None:
        run = self._runs.pop(run_id)
        stop(run.actor)
        if (begin := self._after_sweep) and begin.run == run_id:
            self._after_sweep = None
            # Claiming it anew could fail: a child that is being forked holds a copy until its exec.
            self._adopt(run_id, begin, run.lock)
        else:
            run.lock.release()

    def _kill(self, kill: messages.Kill) -> None:
        if kill.run is None and self._after_sweep:
            self._after_sweep, self._refusal = None, "Stopped before anything had started."
        for run_id, run in self._runs.items():
            if kill.run in (None, run_id):
                tell(run.actor, kill)

    def _run_crashed(self, run: _Supervised, crashed: messages.Crashed) -> None:
        if crashed.fatal:
            return self._tell_host(messages.Abort(crashed.error))
        crash = save_traceback(crashed, self._store.run_folder(run.id), RUN)
        if run.opened_with.crash is None:
            stop(run.actor)
            run.opened_with = replace(run.opened_with, crash=crash)
            run.actor = self._spawn(run.id, run.opened_with)
            run.duties = Duties()
        else:
            self._give_up(run, crash_detail(crash))
        return None

    def _give_up(self, run: _Supervised, error: str) -> None:
        """A run that is only being swept must not take the others with it."""
        if run.opened_with.opening:
            self._tell_host(messages.Abort(error))
        elif _RELEASE not in run.performing:
            self._perform(run, _RELEASE, Release())

    def _done(self, run: _Supervised, done: messages.Done) -> None:
        effect = run.performing.pop(done.actor, None)
        if failures := [event for event in done.events if isinstance(event, StepFailed)]:
            # Asking again would never end. The keepers end the processes when the host closes them.
            self._give_up(run, f"Could not stop {done.run}: {failures[0].error}")
        elif done.events:
            tell(run.actor, replace(done, actor=SUPERVISOR))
        run.cancelled |= isinstance(effect, CancelEffects)

    def _advance(self, run: _Supervised) -> None:
        due = [each for each in run.duties.announcements if each not in run.announced]
        if due and _NOTIFIER not in run.performing:
            run.announced.add(due[0])
            self._perform(run, _NOTIFIER, due[0])
        is_due = run.duties.vacancies > run.vacancies_filled and supervisor.drives_the_queue(
            run.opened_with.opening
        )
        if is_due and _QUEUE not in run.performing:
            run.vacancies_filled = run.duties.vacancies
            self._perform(run, _QUEUE, StartNext())
        step = supervisor.next_step(run.duties, run.cancelled)
        if SUPERVISOR in run.performing or isinstance(step, Wait):
            return
        if isinstance(step, Event):
            tell(run.actor, messages.Propose(SUPERVISOR, run.seq, step))
        elif not isinstance(step, Release):
            self._perform(run, SUPERVISOR, step)
        elif not run.performing:
            self._perform(run, _RELEASE, step)

    def _perform(self, run: _Supervised, actor: str, effect: Effect) -> None:
        run.performing[actor] = effect
        self._tell_host(messages.Perform(run.id, actor, effect))

    def _tell_host(self, message: messages.ToHost) -> None:
        self._host(messages.encode(message), self.actor_ref)
