"""The actor of a run, and the only writer of its events.

It puts all that happens in order, appends it to the log, and then tells each event's owner. A child's
proposal counts only if that child has heard all its news, so no decision outlives a kill or a spent budget.
"""

from collections.abc import Sequence

from foundry.actors import messages
from foundry.actors.base import Actor, HostLine, Ref, save_traceback, stop, tell
from foundry.actors.droid_actor import DroidActor
from foundry.actors.phase_actor import PhaseActor
from foundry.errors import LogError
from foundry.events.log import Log
from foundry.events.phase import PhaseFinished
from foundry.events.record import AnyEvent, Record
from foundry.events.run import RunEnding, RunOwned
from foundry.events.store import Store
from foundry.events.values import Event
from foundry.rules import machines, supervisor
from foundry.rules import run as run_rules
from foundry.rules.news import Duties, News, RoundAssignment, TurnAssignment
from foundry.rules.run import RUN, SUPERVISOR, Run
from foundry.rules.steps import CancelEffects, Effect, Wait
from foundry.system.clock import now_ms
from foundry.system.process import pids


class RunActor(Actor):
    """Its name is the run's id."""

    def __init__(self, run_id: str, parent: Ref, host: HostLine, store: Store) -> None:
        super().__init__(run_id, parent)
        self._host, self._store = host, store
        self._log: Log | None = None
        self._run: Run | None = None
        self._seq = 0
        self._duties = Duties()
        self._children: dict[str, Ref] = {}
        # By actor: the last event that it has been told of, its latest proposal, and if that is under way.
        self._told: dict[str, int] = {}
        self._proposals: dict[str, messages.Propose] = {}
        self._performing: set[str] = set()

    def handle(self, message: messages.ToActor) -> None:
        match message:
            case messages.Open():
                self._open(message)
            case _ if self._run is None:
                return
            case messages.Propose():
                self._proposals[message.actor] = message
                self._consider(message.actor)
            case messages.Done():
                self._performing.discard(message.actor)
                self._record(message.actor, message.events)
                self._consider(message.actor)
            case messages.Report():
                self._record(SUPERVISOR, [message.event])
            case messages.Replied():
                self._run = run_rules.evolve(self._run, message.reply)
                self._post({name: [news] for name, news in machines.to_round(self._run, message.reply)})
            case messages.Kill():
                self._kill(message.ending)
            case messages.Crashed():
                self._child_crashed(message)
        self._advance()
        # Last, so that the supervisor knows of a process before the effect that started it is done.
        if isinstance(message, messages.Report):
            self._tell_host(messages.Reported(message.ticket))

    def on_stop(self) -> None:
        for child in self._children.values():
            stop(child)
        if self._log:
            self._log.close()

    def _advance(self) -> None:
        """Takes the run's own steps, which wait for its children's effects, and keeps the supervisor told."""
        while self._run and not self._performing:
            if isinstance(step := run_rules.next_step(self._run), Wait):
                break
            self._take(RUN, step)
        if self._run and (duties := run_rules.duties_of(self._run)) != self._duties:
            self._duties = duties
            self._told[SUPERVISOR] = self._seq
            self.tell_parent(messages.DutiesChanged(self.name, self._seq, duties))

    def _consider(self, actor: str) -> None:
        """A proposal stands until its actor has news, so an effect that brought none is performed again."""
        proposal = self._proposals.get(actor)
        if proposal and proposal.seq == self._told[actor] and actor not in self._performing:
            self._take(actor, proposal.step)

    def _take(self, actor: str, step: AnyEvent | Effect) -> None:
        if isinstance(step, Event):
            self._record(actor, [step])
        else:
            self._performing.add(actor)
            self._tell_host(messages.Perform(self.name, actor, step))

    def _record(self, actor: str, events: Sequence[AnyEvent]) -> None:
        """Appends `events` together. The state is adopted afterwards, so it is always what a replay gives."""
        assert self._log
        run, records, now = self._run, [], now_ms()
        mail: dict[str, list[News]] = {}
        for seq, event in enumerate(events, self._seq + 1):
            run, deliveries = machines.deliver(run, event)
            for name, news in deliveries:
                mail.setdefault(name, []).append(news)
            records.append(Record(self.name, seq, now, actor, event))
        if records:
            self._log.append(records)
        self._run, self._seq = run, self._seq + len(records)
        self._post(mail)

    def _post(self, mail: dict[str, list[News]]) -> None:
        absent = []
        for name, news in mail.items():
            self._told[name] = self._seq
            if isinstance(news[0], PhaseFinished):
                stop(self._children.pop(name))
            elif name in self._children or _is_first_assignment(news[0]):
                tell(self._child(name), messages.Recorded(self._seq, tuple(news)))
            else:
                absent.append(name)
        self._rebuild(absent)

    def _rebuild(self, names: list[str]) -> None:
        """A child that has a past but no actor, as after a crash or in a resume, is rebuilt from the log."""
        assert self._run and self._log
        if names := [name for name in names if not run_rules.is_lost(self._run, name)]:
            replayed = machines.replay(self._log.read(self.name))
            for name in names:
                state = replayed.rounds.get(name) or replayed.sessions[name]
                tell(self._child(name), messages.Recorded(self._seq, state=state))

    def _child(self, name: str) -> Ref:
        if name not in self._children:
            kind = PhaseActor if name.startswith("phase:") else DroidActor
            self._children[name] = kind.start(name, self.actor_ref)
        return self._children[name]

    def _child_crashed(self, crashed: messages.Crashed) -> None:
        assert self._run
        if child := self._children.pop(crashed.actor, None):
            stop(child)
        crash = save_traceback(crashed, self._store.run_folder(self.name), crashed.actor)
        self._record(RUN, run_rules.after_crash(self._run, crash))
        if child and crashed.actor not in self._children:
            self._told[crashed.actor] = self._seq
            self._rebuild([crashed.actor])

    def _kill(self, ending: RunEnding) -> None:
        assert self._run
        if self._run.ending is None or self._run.pauses.pausing:
            self._record(SUPERVISOR, [ending])
        elif self._run.is_asked and SUPERVISOR not in self._performing:
            # The run keeps its outcome. Only what was asked of it afterwards stops.
            self._take(SUPERVISOR, CancelEffects())

    def _open(self, message: messages.Open) -> None:
        log = self._log = self._store.open_log()
        try:
            history = log.read(self.name)
            run = machines.replay(history).run if history else None
        except LogError as error:
            # `list` and `show` report a damaged run. It must not keep the others from starting.
            return self.tell_parent(messages.Declined(self.name, str(error)))
        kills = {key: each for key, each in log.inbox(self.name).items() if isinstance(each, RunEnding)}
        events: list[AnyEvent]
        if message.crash and run:
            events = run_rules.after_crash(run, message.crash)
        elif message.opening:
            if refusal := run and supervisor.refusal(run, message.opening):
                return self.tell_parent(messages.Declined(self.name, refusal))
            # A kill that was meant for an earlier owner must not end this one.
            for key in kills:
                log.drop_message(key)
            events = [message.opening, RunOwned(*pids.describe_self(), message.embedded, str(log.path))]
        elif run and not run.finish and run.queue_state != "queued" and not _lives_elsewhere(run, log):
            events = [supervisor.sweep_ending(run, kills.values(), log.why_abandoned(self.name))]
        else:
            return self.tell_parent(messages.Declined(self.name, f"{self.name} needs no sweep."))
        self._run, self._seq = run, len(history)
        self._record(SUPERVISOR, events)
        assert self._run
        opened = message.opening is not None
        return self._tell_host(messages.Attach(self._run.spec, message.lock_fd, opened))

    def _tell_host(self, message: messages.ToHost) -> None:
        self._host(messages.encode(message), self.actor_ref)


def _is_first_assignment(news: News) -> bool:
    return isinstance(news, RoundAssignment | TurnAssignment) and not news.resumed


def _lives_elsewhere(run: Run, log: Log) -> bool:
    """In a copy of a repository every lock is free, though the original's runs may be going on."""
    owner = run.owner
    return bool(owner and owner.log != str(log.path) and pids.identity(owner.pid) == owner.identity)
