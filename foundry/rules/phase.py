"""The state machine of one round of a phase.

- A phase fails unless it is shown to succeed: each rule asks what is still missing, and success comes last.
- A phase that could not be judged ends the run as failed, so that a resume picks it up again.
- After an agent's turn, however it ended, the writes are checked. Then come the ending, the boundary, any
  secrets or conflict markers, the envelope and the gates.
- A provider's limit pauses the run. A conversation that it refuses for good is replaced, once.
- Each fault is a correction in the same session while its retries last, and a failure after that. The
  envelope has retries of its own, and the other faults share theirs.
"""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from foundry.errors import FoundryError
from foundry.events import phase as phases
from foundry.events.phase import PhaseFinished
from foundry.events.proof import TestsJudged, TestsRun
from foundry.events.queue import RunPausing
from foundry.events.record import AnyEvent
from foundry.events.run import QuestionAnswered, QuestionAsked, RunEnding, RunImported
from foundry.events.session import FellBack, SessionDropped, TurnEnded, UsageReported
from foundry.events.spec import AgentPhase, AskPhase, CommandPhase, CommitPhase, Phase, WireProtocol
from foundry.events.values import PASSING, Brief, Checkpoint, GateResult, Usage, Value
from foundry.rules import commands, commit, feedback, proof
from foundry.rules import work as work_rules
from foundry.rules.envelopes import NO_ENVELOPE, EnvelopeFault, parse_envelope
from foundry.rules.feedback import Loop
from foundry.rules.news import Conditions, News, Reply, RoundAssignment, TurnAssignment
from foundry.rules.prompts import render
from foundry.rules.questions import NOBODY_ANSWERED, NOBODY_TO_ASK, ask
from foundry.rules.steps import AwaitAnswer, BeginTurn, CheckWrites, RunGates, Step, Wait, addressed
from foundry.rules.work import Work
from foundry.text import shortened

RELOADS = 1
# What stands in for a protocol that keeps failing. It cannot ask permission, so only readers may use it.
FALLBACKS: dict[WireProtocol, WireProtocol] = {"droid": "droid-oneshot"}
# Denials spend no retry, so they need a limit of their own to end an agent that only ever insists.
DENIED_TURNS = 20
EVIDENCE_LINES = 40
QUOTED_CHARS = 800
# A terminal shows only so much of each line.
QUOTED_WIDTH = 280
_QUESTION = re.compile(r"\?(?!\w)|[\uff1f\u061f]")


class Attempt(Value, frozen=True):
    """A turn that the phase asked for, and its judgement. Fields fill in from top to bottom."""

    request: phases.TurnRequested
    usage: Usage | None = None
    reply: Reply | None = None
    writes: phases.WritesChecked | None = None
    envelope: dict[str, Any] | None = None
    envelope_fault: str | None = None
    gates: tuple[GateResult, ...] | None = None
    # A person has resumed the run since, so the spend that this turn did not report stops it no more.
    resumed: bool = False


class Deaths(Value, frozen=True):
    """Of the agent's process. `first` is the cause of the first since a turn was last completed."""

    count: int = 0
    protocol_faults: int = 0
    first: str = ""


class Round(Value, frozen=True, tag=True):
    """One pass through a phase, with retries of its own."""

    number: int
    phase: Phase
    start: Checkpoint
    work: Work
    conditions: Conditions
    brief: Brief
    loop: Loop

    attempt: Attempt | None = None
    envelope_faults: int = 0
    # The replies that had nothing like an envelope, since the last that had.
    prose: tuple[str, ...] = ()
    # Those of the boundary, of secrets, of conflict markers and of gates.
    faults: int = 0
    denied_turns: int = 0
    deaths: Deaths = Deaths()
    # The turn after which the conversation was replaced.
    dropped_after: int = 0

    command: phases.CommandFinished | None = None
    verdict: TestsJudged | None = None
    question: QuestionAsked | None = None
    answer: QuestionAnswered | None = None
    finish: PhaseFinished | None = None


def evolve(round: Round | None, news: News) -> Round:
    if isinstance(news, RoundAssignment):
        if round and news.resumed:
            return _resumed(round, news)
        start = news.work.checkpoint
        return Round(news.number, news.phase, start, news.work, news.conditions, news.brief, news.loop)
    assert round, "a round begins with its assignment"
    match news:
        case UsageReported() if (attempt := round.attempt) and news.turn == attempt.request.turn:
            usage = attempt.usage + news.usage if attempt.usage else news.usage
            return round if news.recovered else replace(round, attempt=replace(attempt, usage=usage))
        case Conditions():
            return replace(round, conditions=news)
        case QuestionAsked():
            return replace(round, question=news)
        case QuestionAnswered():
            return replace(round, question=None, answer=news)
        case PhaseFinished():
            return replace(round, finish=news)
        case RunImported():
            return _unchecked(round)
        case phases.CommandFinished():
            return replace(round, work=work_rules.evolve(round.work, news), command=news)
        case TestsJudged():
            return replace(round, work=work_rules.evolve(round.work, news), verdict=news)
        case TestsRun() | phases.CommitAttempted():
            return replace(round, work=work_rules.evolve(round.work, news))
        case phases.TurnRequested():
            denied = round.denied_turns + (news.brief.cause == "denied" and not news.brief.interrupted)
            work = work_rules.evolve(round.work, news)
            return replace(round, work=work, attempt=Attempt(news), denied_turns=denied)
    assert round.attempt and not isinstance(news, TurnAssignment)
    return _evolve_attempt(round, round.attempt, news) if news.turn == round.attempt.request.turn else round


def _evolve_attempt(round: Round, attempt: Attempt, news: AnyEvent | Reply) -> Round:
    if isinstance(news, Reply):
        if attempt.reply:  # A session that was rebuilt replies again.
            return round
        return replace(round, attempt=replace(attempt, reply=news), deaths=_after(round.deaths, news.end))
    round = replace(round, work=work_rules.evolve(round.work, news))
    at_fault = False
    match news:
        case FellBack():
            round = replace(round, deaths=Deaths())
        case SessionDropped():
            round = replace(round, dropped_after=news.turn)
        case phases.WritesChecked():
            attempt = replace(attempt, writes=news)
            # These stay where they are, so they count only once the agent has had its whole turn.
            at_fault = bool(news.undone or ((news.leaks or news.markers) and _completed(attempt)))
        case phases.EnvelopeParsed():
            round = replace(round, prose=())
            attempt = replace(attempt, envelope=round.work.envelopes[news.phase])
            at_fault = bool(_secret_in_message(attempt))
        case phases.EnvelopeRefused():
            said = attempt.reply.end.reply.strip() if attempt.reply else ""
            said = shortened(said, QUOTED_CHARS, " [{} characters omitted] ".format)
            prose = (*round.prose, said) if news.fault == NO_ENVELOPE else ()
            round = replace(round, envelope_faults=round.envelope_faults + 1, prose=prose)
            attempt = replace(attempt, envelope_fault=news.fault)
        case phases.GatesRun():
            failed = not all(result.passed for result in news.results)
            at_fault = failed and not commands.gate_not_found(round.phase, news.results)
            attempt = replace(attempt, gates=news.results)
    return replace(round, attempt=attempt, faults=round.faults + at_fault)


def _after(deaths: Deaths, end: TurnEnded) -> Deaths:
    died = end.ending == "died"
    first = "" if end.ending == "completed" else deaths.first or (end.detail if died else "")
    return Deaths(deaths.count + died, deaths.protocol_faults + end.protocol_fault, first)


def _unchecked(round: Round) -> Round:
    """What another machine's checks said does not count here."""
    if isinstance(round.phase, CommandPhase) and round.phase.recheck:
        return replace(round, command=None, verdict=None)
    return replace(round, attempt=round.attempt and replace(round.attempt, gates=None))


def _resumed(round: Round, given: RoundAssignment) -> Round:
    """Keeps the round's progress, less whatever had stopped the run, and any check of other content."""
    if attempt := round.attempt:
        # The work of a turn whose writes were never checked went with the worktree, so its reply is void.
        if attempt.reply and (not _completed(attempt) or (given.rebuilt and attempt.writes is None)):
            attempt = replace(attempt, reply=replace(attempt.reply, end=TurnEnded("interrupted")))
        if commands.gate_not_found(round.phase, attempt.gates or ()):
            attempt = replace(attempt, gates=None)
        attempt = replace(attempt, resumed=True)
    # A run that has no proof made no promise about the content that its checks saw.
    has_moved = given.work.checkpoint.tree != round.work.checkpoint.tree
    is_stale = has_moved and given.work.spec.plan.settings.proof
    if is_stale and isinstance(round.phase, CommandPhase) and round.phase.recheck:
        round = replace(round, command=None, verdict=None)
    if round.command and round.command.exit_code == commands.NOT_FOUND:
        round = replace(round, command=None)
    if round.verdict and round.verdict.outcome in ("unjudged", "base_red"):
        round = replace(round, verdict=None)
    round = replace(round, phase=given.phase, work=given.work, conditions=given.conditions, loop=given.loop)
    return replace(round, attempt=attempt, deaths=Deaths(), dropped_after=0, question=None, finish=None)


def next_step(round: Round) -> Step:
    try:
        step = _next_step(round)
    except FoundryError as error:  # A template that cannot be rendered.
        step = RunEnding("failed", f"{round.phase.name}: {error}", "config")
    turn = round.attempt.request.turn if round.attempt else 0
    return addressed(step, round.number, turn + isinstance(step, BeginTurn))


def _next_step(round: Round) -> Step:
    if round.finish:
        return Wait("run")
    if round.conditions.ending:
        return _wind_down(round, round.conditions.ending)
    match round.phase:
        case AgentPhase() as phase:
            return _agent(round, phase)
        case CommandPhase() as phase if proof.is_proven(round.work.spec, phase):
            return _test(round, phase)
        case CommandPhase() as phase:
            return _command(round, phase)
        case CommitPhase() as phase:
            return _commit(round.work, phase)
        case AskPhase() as phase:
            return _ask(round, phase)


def _wind_down(round: Round, ending: RunEnding) -> Step:
    if not round.conditions.halted:
        return Wait("supervisor")
    if attempt := round.attempt:
        if attempt.reply is None:
            return Wait("droid")
        if attempt.writes is None and not round.conditions.wind_down_failed:
            return CheckWrites(round.phase.name, attempt.request.checkpoint, attempt.reply.written)
    return PhaseFinished(round.phase.name, "fail", ending.detail, stopped=True)


def _command(round: Round, phase: CommandPhase) -> Step:
    if (ran := round.command) is None:
        return commands.step_for(round.work, phase.name, "phase", phase)
    if ran.exit_code == commands.NOT_FOUND and not phase.optional:
        return RunEnding(
            "failed", f"{phase.name}: a program was not found: {commands.report_of(ran)}", "program"
        )
    if not ran.passed:
        return PhaseFinished(phase.name, "fail", commands.verdict_of(ran), commands.report_of(ran))
    return PhaseFinished(phase.name, "success", commands.verdict_of(ran))


def _test(round: Round, phase: CommandPhase) -> Step:
    work, verdict = round.work, round.verdict
    if verdict is None:
        return proof.next_step(work, phase.name, phase)
    if verdict.outcome == "holds":
        return PhaseFinished(phase.name, "success", "\n".join(verdict.proof.doubts) or verdict.detail)
    is_repeat = feedback.is_repeat(work, phase, round.loop, verdict.evidence)
    repairable = feedback.has_retries(work, phase, round.loop) and not is_repeat
    if not phase.optional and (ending := proof.cannot_judge(verdict, repairable)):
        return ending
    return PhaseFinished(phase.name, "fail", verdict.detail, verdict.evidence)


def _commit(work: Work, phase: CommitPhase) -> Step:
    step = commit.next_step(work, phase.name, render(phase.message, work.spec, work.results))
    if not isinstance(step, commit.CommitVerdict):
        return step
    return PhaseFinished(phase.name, "success" if step.ok else "fail", step.detail, step.evidence)


def _ask(round: Round, phase: AskPhase) -> Step:
    work, answer = round.work, round.answer
    if round.question:
        return AwaitAnswer(phase.name, round.question.id, phase.timeout_s)
    if answer is None and not round.conditions.interactive:
        return PhaseFinished(phase.name, "fail", NOBODY_TO_ASK)
    if answer is None:
        text = render(phase.question, work.spec, work.results)
        return ask(round.conditions, phase.name, work.checkpoint.tree, "phase", text)
    if answer.by == "timeout":
        return PhaseFinished(phase.name, "fail", NOBODY_ANSWERED)
    words = f": {answer.text}" if answer.text else ""
    if not answer.approved:
        # A bare no gives an agent nothing to act on, so it carries no evidence and starts no feedback.
        return PhaseFinished(phase.name, "fail", f"a person said no{words}", answer.text)
    return PhaseFinished(phase.name, "success", f"a person approved{words}")


def _agent(round: Round, phase: AgentPhase) -> Step:
    if (attempt := round.attempt) is None:
        return _new_turn(round, round.brief)
    if (reply := attempt.reply) is None:
        return Wait("droid")
    if (writes := attempt.writes) is None:
        return CheckWrites(phase.name, attempt.request.checkpoint, reply.written)
    if step := _after_error(round, phase, reply):
        return step

    out_of_retries = round.faults > phase.retries
    if writes.undone and out_of_retries:
        evidence = [f"{change.path} was {change.kind}, and has been put back" for change in writes.undone]
        # Members of a group share the worktree, so git cannot tell whose write it was.
        who = f"{phase.agent}, or an agent beside it," if phase.group else phase.agent
        return PhaseFinished(phase.name, "fail", f"{who} wrote outside its boundary", _first_lines(evidence))
    if not _completed(attempt):
        brief = attempt.request.brief
        return _new_turn(round, replace(brief, undone=brief.undone + writes.undone, interrupted=True))
    if writes.leaks and out_of_retries:
        detail = f"{phase.agent} left a secret in the work"
        return PhaseFinished(phase.name, "fail", detail, commit.report_of(writes.leaks))
    if writes.markers and out_of_retries:
        detail = f"{phase.agent} left conflict markers in the work"
        return PhaseFinished(phase.name, "fail", detail, _first_lines(writes.markers))
    if ending := round.conditions.allowance.after_turn(phase.agent, attempt.usage, attempt.resumed):
        return ending
    if writes.undone:
        return _new_turn(round, Brief("boundary", _first_lines(reply.denials), writes.undone))
    if writes.leaks:
        return _new_turn(round, Brief("secret", commit.report_of(writes.leaks)))
    if writes.markers:
        return _new_turn(round, Brief("markers", _first_lines(writes.markers)))
    if attempt.envelope is None:
        return _seek_envelope(round, phase, attempt, reply)
    return _judge_work(round, phase, attempt, reply)


def _after_error(round: Round, phase: AgentPhase, reply: Reply) -> AnyEvent | None:
    plan, refusal = round.work.spec.plan, reply.end.refusal
    agent, deaths, last = plan.agents[phase.agent], round.deaths, reply.end.detail
    if round.dropped_after == reply.turn:
        return None
    if refusal and refusal.cause == "conversation" and not round.dropped_after:
        return SessionDropped(phase.agent, last)
    if refusal and refusal.cause in PASSING and plan.settings.provider_wait_s:
        return RunPausing(agent.harness.name, refusal, f"{phase.name}: {last}")
    causes = last if deaths.first in ("", last) else f"{deaths.first}\nThen, on the second try: {last}"
    protocol = FALLBACKS.get(agent.harness.protocol)
    if deaths.protocol_faults > RELOADS and protocol and agent.writes == () and not reply.fell_back:
        return FellBack(phase.agent, protocol, reply.model or agent.model, causes)
    if reply.end.ending in ("error", "silent") or deaths.count > RELOADS:
        return RunEnding("failed", f"{phase.name}: {causes}", refusal.cause if refusal else "agent")
    return None


def _seek_envelope(round: Round, phase: AgentPhase, attempt: Attempt, reply: Reply) -> Step:
    plan = round.work.spec.plan
    if (fault := attempt.envelope_fault) is not None:
        if round.envelope_faults > plan.settings.envelope_retries:
            return PhaseFinished(phase.name, "fail", _without_envelope(round, phase), fault)
        return _new_turn(round, Brief("envelope", fault))
    try:
        message = commit.standing_message(round.work, phase.name)
        return phases.EnvelopeParsed(
            phase.name, parse_envelope(reply.end.reply, plan.agents[phase.agent], message)
        )
    except EnvelopeFault as error:
        if reply.denials:
            return _explain_denials(round, phase, reply)
        return phases.EnvelopeRefused(phase.name, str(error))


def _without_envelope(round: Round, phase: AgentPhase) -> str:
    """An agent that keeps to prose is mostly waiting for a person, who must hear what it said."""
    spec, replies = round.work.spec, list(dict.fromkeys(filter(None, round.prose)))
    if not replies:
        return f"{phase.agent} gave no valid envelope"
    questions = list(filter(_QUESTION.search, replies))
    # Asked again for an envelope, it may only point back to its first reply.
    shown = dict.fromkeys([(questions or replies)[0], (questions or replies)[-1]])
    lines = (line for reply in shown for line in reply.splitlines())
    quote = "\n".join(f"> {part}" for line in lines for part in textwrap.wrap(line, QUOTED_WIDTH))
    to = "" if phase == spec.plan.builder else f" --to {phase.name}"
    return (
        f"{phase.agent} gave no valid envelope, and {'asked' if questions else 'said'}:\n{quote}\n"
        f'Answer with `foundry resume {spec.id} "..."{to}`.'
    )


def _judge_work(round: Round, phase: AgentPhase, attempt: Attempt, reply: Reply) -> Step:
    work, envelope = round.work, attempt.envelope
    assert envelope is not None
    if envelope["status"] == "fail":
        # Some harnesses go on after a denial, and the agent gives up without having heard the reason.
        if reply.denials and attempt.request.brief.cause != "denied":
            return _explain_denials(round, phase, reply)
        detail = f"{phase.agent} reported failure: {envelope['summary']}"
        return PhaseFinished(phase.name, "fail", detail, _objections(envelope))
    # The mask keeps the secret out of the commit, so good work is not failed over its message.
    if (fault := _secret_in_message(attempt)) and round.faults <= phase.retries:
        return _new_turn(round, Brief("secret", fault))
    # One that names changed files has not found nothing to do, and must hear that they are not there.
    if work_rules.is_declined(work, phase) and not envelope.get("changed_files"):
        return PhaseFinished(phase.name, "success", envelope["summary"])
    if phase.gates and attempt.gates is None:
        starts = work.first_starts[phase.name], round.start
        return RunGates(phase.name, phase.gates, envelope, work.results, *starts, work.checkpoint)
    if report := commands.gate_not_found(phase, attempt.gates or ()):
        return RunEnding("failed", f"{phase.name}: a program was not found: {report}", "program")
    if failed := [result for result in attempt.gates or () if not result.passed]:
        checks = ((result.gate, check) for result in failed for check in result.checks if not check.ok)
        evidence = _first_lines([f"{gate}: {check.item}: {check.note}" for gate, check in checks])
        if round.faults > phase.retries:
            names = ", ".join(result.gate for result in failed)
            return PhaseFinished(phase.name, "fail", f"did not pass {names}", evidence)
        return _new_turn(round, Brief("gates", evidence))
    if work.spec.plan.envelope_of(phase) == "review" and not envelope["approved"]:
        detail = f"not approved: {envelope['summary']}"
        return PhaseFinished(phase.name, "fail", detail, _objections(envelope))
    return PhaseFinished(phase.name, "success", envelope["summary"])


def _explain_denials(round: Round, phase: AgentPhase, reply: Reply) -> Step:
    reasons = _first_lines(reply.denials)
    if round.denied_turns >= DENIED_TURNS:
        return PhaseFinished(phase.name, "fail", f"{phase.agent} kept asking for what is denied", reasons)
    return _new_turn(round, Brief("denied", reasons))


def _new_turn(round: Round, brief: Brief) -> Step:
    return round.conditions.allowance.exhausted or BeginTurn(round.phase.name, brief)


def _completed(attempt: Attempt) -> bool:
    return attempt.reply is not None and attempt.reply.end.ending == "completed"


def _secret_in_message(attempt: Attempt) -> str:
    was_searched = attempt.writes is not None and attempt.writes.leaks is not None
    return commit.secret_in_message(attempt.envelope) if attempt.envelope and was_searched else ""


def _objections(envelope: dict[str, Any]) -> str:
    lines = [envelope["summary"]]
    if "approved" in envelope:
        lines += [f"Blocking: {item}" for item in envelope.get("blocking", ())]
        unmet = [finding for finding in envelope.get("findings", ()) if not finding["met"]]
        lines += [f"Not met: {finding['requirement']} ({finding['evidence']})" for finding in unmet]
    return _first_lines(lines)


def _first_lines(lines: Sequence[str]) -> str:
    if len(lines) > EVIDENCE_LINES:
        lines = [*lines[:EVIDENCE_LINES], f"and {len(lines) - EVIDENCE_LINES} more"]
    return "\n".join(lines)
