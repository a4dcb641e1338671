"""The rules of an agent's session.

One session serves an agent for the whole run. It opens at the first turn, and is reloaded if its
process has gone. Each request of the agent is decided here, by the policy or by a person.
"""

from foundry.events.session import (
    CALL_ABANDONED,
    AgentAsked,
    PermissionRequested,
    RequestDecided,
    ToolFinished,
    TurnEnded,
)
from foundry.rules import budget, permissions, proof
from foundry.rules.questions import NOBODY_ANSWERED, NOBODY_TO_ASK, ask
from foundry.rules.state import Round, Run
from foundry.rules.steps import Listen, OpenSession, SendPrompt, Step, Wait


def next_step(run: Run, agent: str) -> Step:
    round, turn = run.round, run.turn
    if round is None or turn is None or turn.agent != agent or turn.over:
        return Wait("run")
    if run.ending and not run.halted:
        return Wait("supervisor")
    if run.ending or turn.end:
        if turn.open_tools:
            return ToolFinished(turn.open_tools[0], ok=False, output=CALL_ABANDONED)
        return TurnEnded("interrupted")

    session, phase = run.sessions[agent], round.phase.name
    if not session.open:
        return OpenSession(phase, agent, session.id, session.counted, session.earlier, session.fallback)
    if not turn.sent:
        return budget.before_prompt(run, agent) or SendPrompt(
            phase,
            agent,
            turn.brief,
            phase in session.briefed,
            run.results,
            turn.before.tree,
            proof.red_on_base(run),
        )
    if ending := budget.during_turn(run, turn):
        return ending
    match turn.requests:
        case (PermissionRequested() as request, *_):
            return _decide_permission(run, round, agent, request)
        case (AgentAsked() as question, *_):
            return _decide_question(run, round, question)
    return Listen(agent, turn.decisions)


def _decide_permission(run: Run, round: Round, agent: str, request: PermissionRequested) -> Step:
    verdict = permissions.judge(request, run.spec.plan.agents[agent], run.spec)
    if verdict.decision != "ask":
        return RequestDecided(request.id, verdict.decision == "allow", verdict.reason)
    if not run.interactive:
        return RequestDecided(request.id, False, f"{verdict.reason} It was refused: {NOBODY_TO_ASK}.")
    if round.answer is None:
        text = f"{permissions.describe(request.actions)}\n{verdict.reason}"
        return ask(run, round, "permission", text, run.spec.plan.settings.answer_timeout_s)
    if round.answer.by == "timeout":
        return RequestDecided(request.id, False, f"{verdict.reason} It was refused: {NOBODY_ANSWERED}.")
    said = "A person approved it." if round.answer.approved else f"{verdict.reason} A person refused it."
    return RequestDecided(request.id, round.answer.approved, f"{said} {round.answer.text}".rstrip())


def _decide_question(run: Run, round: Round, question: AgentAsked) -> Step:
    if not run.interactive:
        return RequestDecided(question.id, False, NOBODY_TO_ASK)
    if round.answer is None:
        timeout_s = run.spec.plan.settings.answer_timeout_s
        return ask(run, round, "question", question.text, timeout_s, question.options)
    if round.answer.by == "timeout":
        return RequestDecided(question.id, False, NOBODY_ANSWERED)
    # A person's no is an answer too, which the agent must not take for nobody being there.
    said = (round.answer.text or "Yes.") if round.answer.approved else f"No. {round.answer.text}".rstrip()
    return RequestDecided(question.id, True, said)
