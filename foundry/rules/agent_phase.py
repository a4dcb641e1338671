"""The rules of an agent phase.

After every turn, however it ended, the writes are checked. Then come the ending, the boundary, any
secrets, the envelope and the gates. Each fault is a correction in the same session while its budget lasts,
and a failure after that. The envelope has a budget of its own, and the others share one.
"""

from typing import Any

from msgspec.structs import replace

from foundry.events.phase import EnvelopeParsed, EnvelopeRefused, PhaseFinished
from foundry.events.run import RunEnding
from foundry.events.session import FellBack
from foundry.events.spec import AgentPhase, WireProtocol
from foundry.events.values import Brief, GateResult
from foundry.rules import budget, commands, leaks
from foundry.rules.envelopes import EnvelopeFault, parse_envelope
from foundry.rules.state import Round, Run, Turn
from foundry.rules.steps import BeginTurn, CheckWrites, RunGates, Step, Wait

RELOADS = 1
# What stands in for a protocol that keeps failing. It cannot ask permission, so only readers may use it.
FALLBACKS: dict[WireProtocol, WireProtocol] = {"droid": "droid-oneshot"}
# Denials spend no retry, so they need a limit of their own to end an agent that only ever insists.
DENIED_TURNS = 20
EVIDENCE_LINES = 40


def next_step(run: Run, round: Round, phase: AgentPhase) -> Step:
    turn = round.turn
    if turn is None:
        return _new_turn(run, phase, Brief("feedback", round.feedback) if round.feedback else Brief("task"))
    if turn.end is None or not turn.over:
        return Wait("droid")
    if turn.writes is None:
        return check_writes(round, turn)

    undone, causes = turn.writes.undone, _causes(round.first_death, turn.end.detail)
    if round.protocol_faults > RELOADS and (fallback := _fall_back(run, phase, causes)):
        return fallback
    if turn.end.ending in ("error", "silent") or round.deaths > RELOADS:
        return RunEnding("failed", f"{phase.name}: {causes}")
    if undone and round.gate_faults > phase.retries:
        evidence = _first_lines(
            [f"{change.path} was {change.kind}, and has been put back" for change in undone]
        )
        return PhaseFinished(phase.name, "fail", f"{phase.agent} wrote outside its boundary", evidence)
    if turn.writes.leaks and turn.end.ending == "completed" and round.gate_faults > phase.retries:
        evidence = leaks.report(turn.writes.leaks)
        return PhaseFinished(phase.name, "fail", f"{phase.agent} left a secret in the work", evidence)
    if turn.end.ending != "completed":
        return _new_turn(run, phase, replace(turn.brief, undone=turn.brief.undone + undone, interrupted=True))
    if ending := budget.after_turn(run, turn):
        return ending
    if undone:
        return _new_turn(run, phase, Brief("boundary", _first_lines(list(turn.denials)), undone))
    if turn.writes.leaks:
        return _new_turn(run, phase, Brief("secret", leaks.report(turn.writes.leaks)))
    if turn.envelope is None:
        return _seek_envelope(run, round, phase, turn, turn.end.reply)
    return _judge_work(run, round, phase, turn, turn.envelope)


def check_writes(round: Round, turn: Turn) -> CheckWrites:
    return CheckWrites(round.phase.name, turn.agent, turn.before, turn.written)


def _causes(first: str, last: str) -> str:
    return last if first in ("", last) else f"{first}\nThen, on the second try: {last}"


def _fall_back(run: Run, phase: AgentPhase, reason: str) -> FellBack | None:
    agent, session = run.spec.plan.agents[phase.agent], run.sessions[phase.agent]
    protocol = FALLBACKS.get(agent.harness.protocol)
    if protocol is None or agent.writes != () or session.fallback:
        return None
    return FellBack(phase.agent, protocol, session.model or agent.model, reason)


def _seek_envelope(run: Run, round: Round, phase: AgentPhase, turn: Turn, reply: str) -> Step:
    if turn.fault is not None:
        if round.envelope_faults > run.spec.plan.settings.envelope_retries:
            return PhaseFinished(phase.name, "fail", f"{phase.agent} gave no valid envelope", turn.fault)
        return _new_turn(run, phase, Brief("envelope", turn.fault))
    try:
        return EnvelopeParsed(phase.name, parse_envelope(reply, run.spec.plan.agents[phase.agent]))
    except EnvelopeFault as fault:
        if turn.denials:
            return _explain_denials(run, round, phase, turn)
        return EnvelopeRefused(phase.name, str(fault))


def _judge_work(run: Run, round: Round, phase: AgentPhase, turn: Turn, envelope: dict[str, Any]) -> Step:
    if envelope["status"] == "fail":
        # Some harnesses go on after a denial, and the agent gives up without having heard the reason.
        if turn.denials and turn.brief.cause != "denied":
            return _explain_denials(run, round, phase, turn)
        detail = f"{phase.agent} reported failure: {envelope['summary']}"
        return PhaseFinished(phase.name, "fail", detail, _objections(envelope))
    # The mask keeps the secret out of the commit, so good work is not failed over its message.
    if (fault := leaks.in_message(turn)) and round.gate_faults <= phase.retries:
        return _new_turn(run, phase, Brief("secret", fault))
    if phase.gates and turn.gates is None:
        first_start = run.first_starts[phase.name]
        return RunGates(
            phase.name, phase.gates, envelope, run.results, first_start, round.start, run.checkpoint
        )
    if report := commands.gate_not_found(phase, turn.gates or ()):
        return RunEnding("failed", f"{phase.name}: a program was not found: {report}")
    if failed := [result for result in turn.gates or () if not result.passed]:
        if round.gate_faults > phase.retries:
            names = ", ".join(result.gate for result in failed)
            return PhaseFinished(phase.name, "fail", f"did not pass {names}", _failed_checks(failed))
        return _new_turn(run, phase, Brief("gates", _failed_checks(failed)))
    if run.spec.plan.agents[phase.agent].envelope == "review" and not envelope["approved"]:
        return PhaseFinished(
            phase.name, "fail", f"not approved: {envelope['summary']}", _objections(envelope)
        )
    return PhaseFinished(phase.name, "success", envelope["summary"])


def _explain_denials(run: Run, round: Round, phase: AgentPhase, turn: Turn) -> Step:
    reasons = _first_lines(list(turn.denials))
    if round.denied_turns >= DENIED_TURNS:
        return PhaseFinished(phase.name, "fail", f"{phase.agent} kept asking for what is denied", reasons)
    return _new_turn(run, phase, Brief("denied", reasons))


def _new_turn(run: Run, phase: AgentPhase, brief: Brief) -> Step:
    return budget.exhausted(run) or BeginTurn(phase.name, phase.agent, brief)


def _failed_checks(results: list[GateResult]) -> str:
    return _first_lines(
        [
            f"{result.gate}: {check.item}: {check.note}"
            for result in results
            for check in result.checks
            if not check.ok
        ]
    )


def _objections(envelope: dict[str, Any]) -> str:
    lines = [envelope["summary"]]
    if "approved" in envelope:
        lines += [f"Blocking: {item}" for item in envelope.get("blocking", ())]
        unmet = [finding for finding in envelope.get("findings", ()) if not finding["met"]]
        lines += [f"Not met: {finding['requirement']} ({finding['evidence']})" for finding in unmet]
    return _first_lines(lines)


def _first_lines(lines: list[str]) -> str:
    if len(lines) > EVIDENCE_LINES:
        lines = [*lines[:EVIDENCE_LINES], f"and {len(lines) - EVIDENCE_LINES} more"]
    return "\n".join(lines)
