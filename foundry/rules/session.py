"""The state machine of an agent's session.

- One session serves an agent for the whole run. Each member of a group has its own.
- It opens at its first turn, and is reloaded if its process has gone. A new conversation takes its place if
  the provider refuses the old one, if the harness is changed, or if the run is imported.
- Each request of the agent is decided here, by the permission policy or by a person.
- A turn is over when it has ended and its tool calls are closed. The phase then gets the `Reply`.
"""

from typing import Literal

from msgspec.structs import replace

from foundry.events import session as sessions
from foundry.events.run import QuestionAnswered, QuestionAsked, RunEnding, RunImported
from foundry.events.session import AgentAsked, PermissionRequested, RequestDecided, TurnEnded
from foundry.events.spec import Agent
from foundry.events.values import Exchange, Usage, Value
from foundry.rules import permissions
from foundry.rules.news import Conditions, News, Reply, TurnAssignment
from foundry.rules.questions import NOBODY_ANSWERED, NOBODY_TO_ASK, ask
from foundry.rules.steps import AwaitAnswer, Listen, OpenSession, SendPrompt, Step, Wait, addressed

EXCHANGES_KEPT = 4


class Turn(Value, frozen=True):
    """One prompt, and what the agent does until it replies."""

    assignment: TurnAssignment
    sent: bool = False
    attached: int = 0
    open_tools: tuple[str, ...] = ()
    requests: tuple[PermissionRequested | AgentAsked, ...] = ()
    question: QuestionAsked | None = None
    answer: QuestionAnswered | None = None
    # Those that the agent has yet to hear.
    decisions: tuple[RequestDecided, ...] = ()
    denials: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    # The latest news is the report that broke the budget, with no tool at work: likely that of the reply.
    finishing: bool = False
    used_tools: bool = False
    end: TurnEnded | None = None

    @property
    def over(self) -> bool:
        return self.end is not None and not self.open_tools


class Session(Value, frozen=True, tag=True):
    """`briefed` holds the phases whose task the agent has had, and `counted` is its recorded spend.

    It has had the run's first `attached` attachments. `earlier` and `fallback` outlast
    a conversation that cannot be reloaded.
    """

    turn: Turn
    conditions: Conditions
    id: str | None = None
    open: bool = False
    model: str | None = None
    single_turn: bool = False
    briefed: tuple[str, ...] = ()
    attached: int = 0
    counted: Usage = Usage()
    earlier: tuple[Exchange, ...] = ()
    fallback: sessions.FellBack | None = None


def evolve(session: Session | None, news: News) -> Session:
    if isinstance(news, TurnAssignment):
        # No harness can reload the conversation of another.
        if session and _harness_of(session.turn.assignment) == _harness_of(news):
            return replace(session, turn=Turn(news))
        return Session(Turn(news), news.conditions)
    assert session, "a session begins with a turn"
    match news:
        case sessions.ToolStarted():
            open_tools = (*session.turn.open_tools, news.id)
            turn = replace(session.turn, open_tools=open_tools, finishing=False, used_tools=True)
            return replace(session, turn=turn)
        case sessions.ToolFinished():
            still_open = tuple([tool for tool in session.turn.open_tools if tool != news.id])
            return replace(session, turn=replace(session.turn, open_tools=still_open))
        case sessions.UsageReported():
            finishing = not (session.conditions.allowance.overspent or session.turn.open_tools)
            turn = replace(session.turn, finishing=finishing)
            return replace(session, turn=turn, counted=session.counted + news.usage)
        case Conditions():
            return _under(session, news)
        case sessions.SessionOpened():
            session = session if news.reloaded else replace(session, briefed=(), attached=0, counted=Usage())
            return replace(
                session, id=news.session_id, open=True, model=news.model, single_turn=news.single_turn
            )
        case sessions.FellBack():
            return replace(session, fallback=news)
        case sessions.SessionDropped():
            return replace(session, id=None, earlier=(), counted=Usage())
        case RunImported():
            return replace(session, id=None, open=False, counted=Usage(), fallback=None)
        case sessions.PromptSent():
            return replace(session, turn=replace(session.turn, sent=True, attached=news.attached))
        case TurnEnded():
            return _ended(session, news)
    return replace(session, turn=_evolve_turn(session.turn, news))


def _harness_of(given: TurnAssignment) -> str:
    return given.spec.plan.agents[given.request.agent].harness.name


def _evolve_turn(turn: Turn, news: News) -> Turn:
    match news:
        case PermissionRequested() | AgentAsked():
            # The host heard this request after it had delivered the earlier decisions.
            return replace(turn, requests=(*turn.requests, news), decisions=())
        case QuestionAsked():
            return replace(turn, question=news)
        case QuestionAnswered():
            return replace(turn, question=None, answer=news)
        case RequestDecided():
            return _decided(turn, news)
    return turn


def _under(session: Session, conditions: Conditions) -> Session:
    turn = session.turn
    # A run that could not wind down has left its turn open, and is now resumed.
    if session.conditions.ending and not conditions.ending:
        turn = replace(turn, end=turn.end or TurnEnded("interrupted"), open_tools=())
    return replace(session, turn=turn, conditions=conditions, open=session.open and not conditions.halted)


def _decided(turn: Turn, decision: RequestDecided) -> Turn:
    for request in turn.requests:
        if request.id == decision.id and isinstance(request, PermissionRequested):
            if decision.allowed:
                paths = permissions.written_paths(request, turn.assignment.spec.place)
                turn = replace(turn, written=turn.written + tuple(p for p in paths if p not in turn.written))
            else:
                turn = replace(turn, denials=(*turn.denials, decision.reason))
    waiting = tuple(request for request in turn.requests if request.id != decision.id)
    return replace(turn, requests=waiting, answer=None, decisions=(*turn.decisions, decision))


def _ended(session: Session, end: TurnEnded) -> Session:
    request = session.turn.assignment.request
    session = replace(session, turn=replace(session.turn, end=end, requests=(), question=None))
    if end.ending != "completed":
        return replace(session, open=False)
    return replace(
        session,
        open=session.open and not session.single_turn,
        attached=session.turn.attached,
        briefed=tuple(dict.fromkeys((*session.briefed, request.phase))),
        earlier=(*session.earlier, Exchange(request.phase, request.brief, end.reply))[-EXCHANGES_KEPT:],
    )


def reply_of(session: Session) -> Reply | None:
    turn, request = session.turn, session.turn.assignment.request
    if turn.end is None or turn.open_tools:
        return None
    fell_back, served = session.fallback is not None, turn.used_tools or turn.end.ending == "completed"
    return Reply(
        request.round, request.turn, turn.end, turn.denials, turn.written, session.model, fell_back, served
    )


def next_step(session: Session) -> Step:
    request = session.turn.assignment.request
    return addressed(_next_step(session, session.turn, session.conditions), request.round, request.turn)


def _next_step(session: Session, turn: Turn, conditions: Conditions) -> Step:
    if turn.over:
        return Wait("phase")
    if conditions.ending and not conditions.halted:
        return Wait("supervisor")
    if conditions.ending or turn.end:
        if turn.open_tools:
            return sessions.ToolFinished(turn.open_tools[0], ok=False, output=sessions.CALL_ABANDONED)
        return TurnEnded("interrupted")

    given, allowance = turn.assignment, conditions.allowance
    phase, agent = given.request.phase, given.spec.plan.agents[given.request.agent]
    if not session.open:
        return OpenSession(phase, session.id, session.counted, session.earlier, session.fallback)
    if not turn.sent:
        briefed, tree = phase in session.briefed, given.request.checkpoint.tree
        prompt = SendPrompt(
            phase, given.request.brief, briefed, given.results, tree, given.red, session.attached
        )
        return allowance.before_prompt(agent, session.model) or prompt
    if ending := _out_of_budget(session, agent):
        return ending
    match turn.requests:
        case (PermissionRequested() as request, *_):
            return _decide_permission(session, agent, request)
        case (AgentAsked() as question, *_):
            return _decide_question(session, question)
    return Listen(phase, turn.decisions)


def _out_of_budget(session: Session, agent: Agent) -> RunEnding | None:
    turn, allowance = session.turn, session.conditions.allowance
    if allowance.overspent:
        # Cutting off a reply that is already paid for would only make a resume pay for it again.
        return None if turn.finishing and not turn.requests else allowance.overspent
    # An agent that may report dollars has until the end of its turn to do so.
    goes_on = turn.open_tools or turn.requests
    return allowance.unpriced if goes_on and agent.harness.reports_usd is False else None


def _decide_permission(session: Session, agent: Agent, request: PermissionRequested) -> Step:
    given, answer = session.turn.assignment, session.turn.answer
    # The members of a group share one git folder, so leave for one would be leave for all.
    is_member = given.spec.plan.phase(given.request.phase).group
    if is_member and permissions.pushes(request.actions, given.spec.place):
        return RequestDecided(request.id, False, "An agent in a group may not push or publish.")
    verdict = permissions.judge(request, agent, given.spec)
    if verdict.decision != "ask":
        return RequestDecided(request.id, verdict.decision == "allow", verdict.reason)
    if not session.conditions.interactive:
        return RequestDecided(request.id, False, f"{verdict.reason} It was refused: {NOBODY_TO_ASK}.")
    if answer is None:
        return _ask(session, "permission", f"{permissions.describe(request.actions)}\n{verdict.reason}")
    if answer.by == "timeout":
        return RequestDecided(request.id, False, f"{verdict.reason} It was refused: {NOBODY_ANSWERED}.")
    said = "A person approved it." if answer.approved else f"{verdict.reason} A person refused it."
    return RequestDecided(request.id, answer.approved, f"{said} {answer.text}".rstrip())


def _decide_question(session: Session, question: AgentAsked) -> Step:
    if not session.conditions.interactive:
        return RequestDecided(question.id, False, NOBODY_TO_ASK)
    if (answer := session.turn.answer) is None:
        return _ask(session, "question", question.text, question.options)
    if answer.by == "timeout":
        return RequestDecided(question.id, False, NOBODY_ANSWERED)
    # A person's no is an answer too, which the agent must not take for nobody being there.
    said = (answer.text or "Yes.") if answer.approved else f"No. {answer.text}".rstrip()
    return RequestDecided(question.id, True, said)


def _ask(
    session: Session, kind: Literal["permission", "question"], text: str, options: tuple[str, ...] = ()
) -> Step:
    given, phase = session.turn.assignment, session.turn.assignment.request.phase
    if question := session.turn.question:
        return AwaitAnswer(phase, question.id, given.spec.plan.settings.answer_timeout_s)
    # An agent's files move on, even across a resume, so its questions go by the start of the round.
    return ask(session.conditions, phase, given.round_tree, kind, text, options)
