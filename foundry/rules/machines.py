"""How a run's state machines are connected: which of them hears of an event, and what it hears.

A live run has each machine in an actor of its own, and its run actor posts what `deliver` returns.
`Machines` holds them all in one place, for whoever replays a log.
"""

from collections.abc import Iterable

from foundry.errors import LogError, describe
from foundry.events import phase as phases
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events.integrity import damage_at
from foundry.events.record import AnyEvent, Record, kinds_of
from foundry.events.values import Brief, RoundEvent, SessionEvent
from foundry.rules import phase, session
from foundry.rules import run as run_rules
from foundry.rules.news import News, Reply, RoundAssignment, TurnAssignment
from foundry.rules.proof import red_on_base
from foundry.rules.run import RUN, Run
from foundry.rules.steps import Step

# The name of an actor, and what it is told.
Mail = list[tuple[str, News]]

_FOR_THE_SESSION = kinds_of(SessionEvent)
_FOR_THE_ROUND = kinds_of(RoundEvent) | {sessions.FellBack, sessions.SessionDropped, sessions.UsageReported}
_FOR_WHOEVER_ASKED = {runs.QuestionAnswered, runs.QuestionAsked}
# Most events of a long run are in these two sets, which the run's own machine skips.
_FOR_PEOPLE = {sessions.AgentSpoke, sessions.ContextReported}
_ONLY_FOR_THE_SESSION = _FOR_THE_SESSION - _FOR_THE_ROUND - {sessions.SessionOpened}


def deliver(before: Run | None, event: AnyEvent) -> tuple[Run, Mail]:
    """The run after `event`, and the mail for its rounds and sessions."""
    kind = type(event)
    if before and kind in _FOR_PEOPLE:
        return before, []
    if before and kind in _ONLY_FOR_THE_SESSION:
        return before, [(before.rounds[event.round].droid, event)]
    run, mail = run_rules.evolve(before, event), Mail()
    if before is None:
        return run, mail
    if kind in _FOR_THE_SESSION or (kind in _FOR_WHOEVER_ASKED and event.turn):
        mail.append((run.rounds[event.round].droid, event))
    if kind in _FOR_THE_ROUND or (kind in _FOR_WHOEVER_ASKED and not event.turn):
        mail += to_round(before, event)
    if type(event) is phases.PhaseStarted:
        mail.append((run.rounds[event.round].actor, _round_assignment(before, run, event)))
    elif type(event) is phases.TurnRequested:
        mail.append((run.rounds[event.round].droid, _turn_assignment(before, run, event)))
    elif type(event) is runs.RunImported:
        rounds = (run.rounds[each.number].actor for each in run.stage.values())
        mail += [(name, event) for name in (*rounds, *run.droids)]
    if run.conditions is not before.conditions:
        mail += [(name, run.conditions) for name in (*(each.actor for each in run.running), *run.droids)]
    return run, mail


def to_round(run: Run, news: AnyEvent | Reply) -> Mail:
    """Only while it is under way. Spend can come later, and the run's own checks are in no round."""
    for progress in run.stage.values():
        if progress.number == news.round and progress.finish is None:
            return [(run.rounds[news.round].actor, news)]
    return []


def _round_assignment(before: Run, run: Run, event: phases.PhaseStarted) -> RoundAssignment:
    sent = before.handback
    return RoundAssignment(
        number=event.round,
        phase=run.rounds[event.round].phase,
        work=run.work,
        conditions=run.conditions,
        brief=sent.brief if sent and sent.to == event.phase else Brief("task"),
        loop=run_rules.loop_of(run, event.phase),
        resumed=event.resumed,
        rebuilt=run.stage[event.phase].worktree_rebuilt,
    )


def _turn_assignment(before: Run, run: Run, event: phases.TurnRequested) -> TurnAssignment:
    return TurnAssignment(
        request=event,
        spec=run.spec,
        conditions=run.conditions,
        results=run.work.results,
        red=red_on_base(run.baseline),
        round_tree=run.stage[event.phase].start_tree,
        resumed=run.rounds[event.round].droid in before.droids,
    )


class Machines:
    """The state of a run, and by actor's name that of each phase's latest round and of each session."""

    def __init__(self, first: AnyEvent) -> None:
        self.run, _ = deliver(None, first)
        self.rounds: dict[str, phase.Round] = {}
        self.sessions: dict[str, session.Session] = {}

    def apply(self, event: AnyEvent) -> None:
        self.run, mail = deliver(self.run, event)
        for name, news in mail:
            if name.startswith("phase:"):
                self.rounds[name] = phase.evolve(self.rounds.get(name), news)
                continue
            self.sessions[name] = state = session.evolve(self.sessions.get(name), news)
            if state.turn.end and (reply := session.reply_of(state)):
                self.run = run_rules.evolve(self.run, reply)
                # Straight to the round, since one that was stopped needs its reply when it is resumed.
                owner = self.run.rounds[reply.round].actor
                if self.rounds[owner].number == reply.round:
                    self.rounds[owner] = phase.evolve(self.rounds[owner], reply)

    def next_steps(self) -> dict[str, Step]:
        """By actor's name: the run, the rounds of its current stage, and its sessions."""
        stage = (self.run.rounds[each.number].actor for each in self.run.stage.values())
        return (
            {RUN: run_rules.next_step(self.run)}
            | {name: phase.next_step(self.rounds[name]) for name in stage}
            | {name: session.next_step(state) for name, state in self.sessions.items()}
        )


def replay(records: Iterable[Record]) -> Machines:
    """Raises `LogError` unless the records fit together."""
    machines = None
    for record in records:
        try:
            if machines is None:
                machines = Machines(record.event)
            else:
                machines.apply(record.event)
        except Exception as error:  # Whatever one run has stored, it must not stop the others.
            fault = f"it does not fit the events before it ({describe(error)})"
            raise damage_at(record.run, record.seq, fault, ()) from error
    if machines is None:
        raise LogError("The run has no events.")
    return machines
