"""The rules of a phase.

A phase is born fail: each function here reads as "what is still missing?", and success is its last
line. A phase that could not be judged ends the run as failed, so that a resume picks it up again.
"""

from foundry.events.phase import PhaseFinished
from foundry.events.run import RunEnding
from foundry.events.spec import AgentPhase, AskPhase, CommandPhase, CommitPhase
from foundry.rules import agent_phase, commands, commit, feedback, proof
from foundry.rules.prompts import render
from foundry.rules.questions import NOBODY_ANSWERED, NOBODY_TO_ASK, ask
from foundry.rules.state import Round, Run
from foundry.rules.steps import Step, Wait


def next_step(run: Run) -> Step:
    round = run.round
    if round is None or round.finish:
        return Wait("run")
    if run.ending:
        return _wind_down(run, round, run.ending)
    match round.phase:
        case AgentPhase() as phase:
            return agent_phase.next_step(run, round, phase)
        case CommandPhase() as phase if proof.is_proven(run.spec, phase):
            return _test(run, round, phase)
        case CommandPhase() as phase:
            return _command(run, round, phase)
        case CommitPhase() as phase:
            return _commit(run, phase)
        case AskPhase() as phase:
            return _ask(run, round, phase)


def _wind_down(run: Run, round: Round, ending: RunEnding) -> Step:
    if not run.halted:
        return Wait("supervisor")
    if round.turn and not round.turn.over:
        return Wait("droid")
    if round.turn and round.turn.writes is None and not run.wind_down_failed:
        return agent_phase.check_writes(round, round.turn)
    return PhaseFinished(round.phase.name, "fail", ending.detail, stopped=True)


def _command(run: Run, round: Round, phase: CommandPhase) -> Step:
    if (ran := round.command) is None:
        return commands.step_for(run, phase.name, "phase", phase)
    if ran.exit_code == commands.NOT_FOUND and not phase.optional:
        return RunEnding("failed", f"{phase.name}: a program was not found: {commands.report_of(ran)}")
    verdict = commands.verdict(ran.command, ran.exit_code)
    if ran.exit_code != 0:
        return PhaseFinished(phase.name, "fail", verdict, commands.report_of(ran))
    return PhaseFinished(phase.name, "success", verdict)


def _test(run: Run, round: Round, phase: CommandPhase) -> Step:
    if (verdict := round.verdict) is None:
        return proof.next_step(run, phase.name, phase)
    if verdict.outcome == "holds":
        return PhaseFinished(phase.name, "success", "\n".join(verdict.proof.doubts) or verdict.detail)
    repairable = feedback.has_retries(run, phase) and not feedback.is_repeat(run, phase, verdict.evidence)
    if not phase.optional and (ending := proof.cannot_judge(verdict, repairable)):
        return ending
    return PhaseFinished(phase.name, "fail", verdict.detail, verdict.evidence)


def _commit(run: Run, phase: CommitPhase) -> Step:
    step = commit.next_step(run, phase.name, render(phase.message, run.spec, run.results))
    if not isinstance(step, commit.CommitVerdict):
        return step
    return PhaseFinished(phase.name, "success" if step.ok else "fail", step.detail, step.evidence)


def _ask(run: Run, round: Round, phase: AskPhase) -> Step:
    answer = round.answer
    if answer is None and not run.interactive:
        return PhaseFinished(phase.name, "fail", NOBODY_TO_ASK)
    if answer is None:
        return ask(run, round, "phase", render(phase.question, run.spec, run.results), phase.timeout_s)
    if answer.by == "timeout":
        return PhaseFinished(phase.name, "fail", NOBODY_ANSWERED)
    words = f": {answer.text}" if answer.text else ""
    if not answer.approved:
        # A bare no gives an agent nothing to act on, so it carries no evidence and starts no feedback.
        return PhaseFinished(phase.name, "fail", f"a person said no{words}", answer.text)
    return PhaseFinished(phase.name, "success", f"a person approved{words}")
