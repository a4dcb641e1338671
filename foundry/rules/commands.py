"""The pipeline's commands as steps, and what their exits mean."""

from foundry.events.phase import CommandFinished
from foundry.events.spec import AgentPhase, CommandPhase, Phase
from foundry.events.values import Command, GateResult, command_line
from foundry.rules.state import Run
from foundry.rules.steps import RunCommand

# The exit codes with which sh says that it found no such program, or could not start it.
NOT_FOUND = 127
NOT_EXECUTABLE = 126
SETUP_TIMEOUT_S = 3600


def verdict(command: Command, exit_code: int | None) -> str:
    if exit_code is None:
        how = "timed out"
    elif exit_code < 0:
        how = f"was ended by signal {-exit_code}"
    else:
        how = f"exited with {exit_code}" if exit_code else "passed"
    return f"`{command_line(command)}` {how}"


def report(finished: CommandFinished) -> str:
    return f"{verdict(finished.command, finished.exit_code)}\n{finished.excerpt}".rstrip()


def gate_not_found(phase: Phase, results: tuple[GateResult, ...]) -> str | None:
    """The report of a required phase's command gate that lacked a program, and so judged nothing."""
    if phase.optional or not isinstance(phase, AgentPhase):
        return None
    return next((result.checks[0].note for result in results if result.exit_code == NOT_FOUND), None)


def own_command(run: Run, phase: CommandPhase) -> RunCommand:
    leaves_work = phase.named is None
    return RunCommand(
        phase.name, "phase", phase.name, phase.command, run.results, phase.timeout_s, leaves_work
    )
