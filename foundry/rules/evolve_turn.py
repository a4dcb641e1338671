"""How the events of an agent's turn change a run's state."""

from msgspec.structs import replace

from foundry.events import phase as phases
from foundry.events import session as sessions
from foundry.events.record import AnyEvent
from foundry.events.values import Exchange, Usage
from foundry.rules.budget import overspent
from foundry.rules.checks import changed_by_a_phase, changed_from_outside
from foundry.rules.commands import NOT_FOUND, gate_not_found
from foundry.rules.excuses import with_earlier_claims
from foundry.rules.leaks import in_message
from foundry.rules.permissions import written_paths
from foundry.rules.state import Round, Run, Session, Turn

EXCHANGES_KEPT = 4


def evolve_turn(run: Run, event: AnyEvent) -> Run | None:
    """None if `event` is not part of a turn."""
    prompted = run.turn.agent if run.turn and run.turn.sent else None
    if isinstance(event, sessions.UsageReported) and event.late_from and event.late_from != prompted:
        return _charged(run, event.late_from, event)
    if run.round is None:
        return None
    if isinstance(event, phases.TurnRequested):
        return _requested(run, run.round, event)
    if run.round.turn is None:
        return None
    return _talking(run, run.round, run.round.turn, event) or _judging(run, run.round, run.round.turn, event)


def resumed_round(round: Round) -> Round:
    """Keeps the round's progress, less whatever had stopped the run."""
    turn = round.turn
    if turn and (turn.end is None or turn.end.ending != "completed"):
        turn = replace(turn, end=sessions.TurnEnded("interrupted"), open_tools=())
    if turn and gate_not_found(round.phase, turn.gates or ()):
        turn = replace(turn, gates=None)
    if turn:
        turn = replace(turn, excused=True)
    command = None if round.command and round.command.exit_code == NOT_FOUND else round.command
    verdict = None if round.verdict and round.verdict.outcome in ("unjudged", "base_red") else round.verdict
    round = replace(round, turn=turn, command=command, verdict=verdict, finish=None)
    return replace(round, deaths=0, first_death="", protocol_faults=0)


def rebuilt_round(round: Round) -> Round:
    """The work of a turn whose writes were never checked went with the worktree, so its reply is void."""
    if round.turn is None or round.turn.writes:
        return round
    return replace(round, turn=replace(round.turn, end=sessions.TurnEnded("interrupted")))


def _requested(run: Run, round: Round, event: phases.TurnRequested) -> Run:
    after_denial = event.brief.cause == "denied" and not event.brief.interrupted
    turn = Turn(event.agent, event.brief, event.checkpoint)
    return replace(
        changed_from_outside(run, event.checkpoint),
        round=replace(round, turn=turn, denied_turns=round.denied_turns + after_denial),
        sessions={event.agent: Session()} | run.sessions,
    )


def _talking(run: Run, round: Round, turn: Turn, event: AnyEvent) -> Run | None:
    match event:
        case sessions.ToolStarted():
            return _with(run, round, replace(turn, open_tools=(*turn.open_tools, event.id), finishing=False))
        case sessions.ToolFinished():
            still_open = tuple(tool for tool in turn.open_tools if tool != event.id)
            return _with(run, round, replace(turn, open_tools=still_open))
        case sessions.UsageReported():
            return _spent(run, round, turn, event)
        case sessions.PermissionRequested() | sessions.AgentAsked():
            # The host heard this request after it had delivered the earlier decisions.
            return _with(run, round, replace(turn, requests=(*turn.requests, event), decisions=()))
        case sessions.RequestDecided():
            return _with(run, replace(round, answer=None), _decided(run, turn, event))
        case sessions.SessionOpened():
            return _with_session(run, turn, _opened(run.sessions[turn.agent], event))
        case sessions.FellBack():
            run = _with_session(run, turn, replace(run.sessions[turn.agent], fallback=event))
            return replace(run, round=replace(round, deaths=0, first_death="", protocol_faults=0))
        case sessions.PromptSent():
            return _with(run, round, replace(turn, sent=True))
        case sessions.TurnEnded():
            return _ended(run, round, turn, event)
    return None


def _judging(run: Run, round: Round, turn: Turn, event: AnyEvent) -> Run | None:
    match event:
        case phases.WritesChecked():
            # A secret stays where it is, so it counts only once the agent has had its whole turn.
            leaked = event.leaks and turn.end and turn.end.ending == "completed"
            round = replace(round, gate_faults=round.gate_faults + bool(event.undone or leaked))
            run = replace(changed_by_a_phase(run, event.checkpoint), written=run.written.union(turn.written))
            if event.changed and run.spec.plan.envelope_of(round.phase) == "build":
                run = replace(run, findings=replace(run.findings, built=True))
            return _with(run, round, replace(turn, writes=event))
        case phases.EnvelopeParsed():
            envelope = with_earlier_claims(event.envelope, run.envelopes.get(event.phase, {}))
            run = replace(run, envelopes=run.envelopes | {event.phase: envelope})
            if event.envelope.get("keeps_behaviour") and not envelope["keeps_behaviour"]:
                run = replace(run, findings=replace(run.findings, claimed_late=True))
            turn = replace(turn, envelope=envelope)
            return _with(run, replace(round, gate_faults=round.gate_faults + bool(in_message(turn))), turn)
        case phases.EnvelopeRefused():
            round = replace(round, envelope_faults=round.envelope_faults + 1)
            return _with(run, round, replace(turn, fault=event.fault))
        case phases.GatesRun():
            failed = not all(result.passed for result in event.results)
            if failed and not gate_not_found(round.phase, event.results):
                round = replace(round, gate_faults=round.gate_faults + 1)
            run = replace(changed_by_a_phase(run, event.checkpoint), unsettled=None)
            return _with(run, round, replace(turn, gates=event.results))
    return None


def _opened(known: Session, event: sessions.SessionOpened) -> Session:
    kept = known if event.reloaded else Session(earlier=known.earlier, fallback=known.fallback)
    return replace(kept, id=event.session_id, open=True, model=event.model, single_turn=event.single_turn)


def _spent(run: Run, round: Round, turn: Turn, event: sessions.UsageReported) -> Run:
    turn = replace(turn, finishing=not overspent(run) and not turn.open_tools)
    if not event.recovered:
        turn = replace(turn, usage=turn.usage + event.usage if turn.usage else event.usage)
    return _with(_charged(run, turn.agent, event), round, turn)


def _charged(run: Run, agent: str, event: sessions.UsageReported) -> Run:
    usage, session = event.usage, run.sessions[agent]
    if usage.usd is None and usage.tokens:
        model = event.model or session.model
        run = replace(run, to_price=run.to_price | {model: run.to_price.get(model, Usage()) + usage})
    session = replace(session, counted=session.counted + usage)
    return replace(run, spent=run.spent + usage, sessions=run.sessions | {agent: session})


def _decided(run: Run, turn: Turn, decision: sessions.RequestDecided) -> Turn:
    for request in turn.requests:
        if request.id == decision.id and isinstance(request, sessions.PermissionRequested):
            if decision.allowed:
                paths = written_paths(request, run.spec.place)
                turn = replace(turn, written=turn.written + tuple(p for p in paths if p not in turn.written))
            else:
                turn = replace(turn, denials=(*turn.denials, decision.reason))
    waiting = tuple(request for request in turn.requests if request.id != decision.id)
    return replace(turn, requests=waiting, decisions=(*turn.decisions, decision))


def _ended(run: Run, round: Round, turn: Turn, event: sessions.TurnEnded) -> Run:
    session = run.sessions[turn.agent]
    if event.ending == "completed":
        exchange = Exchange(round.phase.name, turn.brief, event.reply)
        session = replace(
            session,
            open=session.open and not session.single_turn,
            briefed=session.briefed | {round.phase.name},
            earlier=(*session.earlier, exchange)[-EXCHANGES_KEPT:],
        )
        round = replace(round, first_death="")
    else:
        session = replace(session, open=False)
    if event.ending == "died":
        round = replace(round, deaths=round.deaths + 1, first_death=round.first_death or event.detail)
    round = replace(round, answer=None, protocol_faults=round.protocol_faults + event.protocol_fault)
    return _with(_with_session(run, turn, session), round, replace(turn, end=event, requests=()))


def _with(run: Run, round: Round, turn: Turn) -> Run:
    return replace(run, round=replace(round, turn=turn))


def _with_session(run: Run, turn: Turn, session: Session) -> Run:
    return replace(run, sessions=run.sessions | {turn.agent: session})
