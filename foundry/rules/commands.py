"""The pipeline's commands as steps, and what their exits mean."""

import shlex

from msgspec.structs import replace

from foundry.events.phase import CommandFinished
from foundry.events.spec import AgentPhase, CommandPhase, Phase
from foundry.events.values import Checkpoint, Command, GateResult
from foundry.rules.state import Run
from foundry.rules.steps import RunCommand

# The exit code with which sh says that it found no such program.
NOT_FOUND = 127
SETUP_TIMEOUT_S = 3600


def as_text(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def verdict(command: Command, exit_code: int | None) -> str:
    if exit_code is None:
        how = "timed out"
    elif exit_code < 0:
        how = f"was ended by signal {-exit_code}"
    else:
        how = f"exited with {exit_code}" if exit_code else "passed"
    return f"`{as_text(command)}` {how}"


def report(finished: CommandFinished) -> str:
    return f"{verdict(finished.command, finished.exit_code)}\n{finished.excerpt}".rstrip()


def gate_not_found(phase: Phase, results: tuple[GateResult, ...]) -> str | None:
    """The report of a required phase's command gate that lacked a program, and so judged nothing."""
    if phase.optional or not isinstance(phase, AgentPhase):
        return None
    verdicts = tuple(verdict(gate.run, NOT_FOUND) for gate in phase.gates if gate.run)
    notes = (check.note for result in results for check in result.checks if not check.ok)
    return next((note for note in notes if note.startswith(verdicts)), None)


def own_command(run: Run, phase: CommandPhase) -> RunCommand:
    leaves_work = phase.named is None
    return RunCommand(
        phase.name, "phase", phase.name, phase.command, run.results, phase.timeout_s, leaves_work
    )


def passed_checks(run: Run) -> tuple[CommandPhase, ...]:
    """The commands that have vouched for the work so far, and are safe to run again."""
    finish = run.round.finish if run.round else None
    behind = run.position + (finish is not None and not finish.stopped)
    return tuple(
        phase
        for phase in run.spec.plan.phases[:behind]
        if isinstance(phase, CommandPhase) and phase.recheck and not phase.optional
        if run.results.get(phase.name, {}).get("status") == "success"
    )


def found_at(run: Run, checkpoint: Checkpoint, *, interrupted: bool = False) -> Run:
    """Takes note of content that no finished step accounts for. If it changed, the checks are due again.

    After an interruption, the change is most likely that step's own, though a person may have had a hand in
    it. So only the project's named commands are due, and no `run` phase is repeated.
    """
    if checkpoint.tree == run.checkpoint.tree:
        return replace(run, checkpoint=checkpoint)
    due = (c for c in passed_checks(run) if c.named or not interrupted or c in run.checks_due)
    return replace(run, checkpoint=checkpoint, checks_due=tuple(due))
