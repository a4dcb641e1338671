"""The pipeline's commands as steps, and what their exits mean."""

from itertools import takewhile
from typing import TYPE_CHECKING, Literal

from foundry.events.phase import CommandFinished
from foundry.events.spec import AgentPhase, CommandPhase, Phase, RunSpec
from foundry.events.values import Command, GateResult, command_line
from foundry.rules.steps import RunCheck, RunCommand
from foundry.text import listed

if TYPE_CHECKING:
    from foundry.rules.work import Work

# The exit codes with which sh says that it found no such program, or could not start it.
NOT_FOUND = 127
NOT_EXECUTABLE = 126
SETUP_TIMEOUT_S = 3600
CLEAN = (
    "This comes from a clean checkout of what would be committed, after a setup of its own. "
    "Nothing that was installed, built or left in an ignored file of the worktree is there."
)
REWROTE = (
    "It is a member of a group, so the files that it rewrote were not kept. "
    "Run it in the worktree, so that it has nothing left to change."
)


def verdict(command: Command, exit_code: int | None) -> str:
    if exit_code is None:
        how = "timed out"
    elif exit_code < 0:
        how = f"was ended by signal {-exit_code}"
    else:
        how = f"exited with {exit_code}" if exit_code else "passed"
    return f"`{command_line(command)}` {how}"


def report(command: Command, exit_code: int | None, excerpt: str, output: str) -> str:
    return f"{verdict(command, exit_code)}\n{with_file(excerpt, output)}".rstrip()


def verdict_of(finished: CommandFinished) -> str:
    if finished.exit_code == 0 and finished.rewrote:
        return f"`{command_line(finished.command)}` rewrote {listed(finished.rewrote)}"
    return verdict(finished.command, finished.exit_code)


def report_of(finished: CommandFinished) -> str:
    text = f"{verdict_of(finished)}\n{with_file(finished.excerpt, finished.output)}".rstrip()
    if finished.rewrote:
        text += f"\n\n{REWROTE}"
    return f"{text}\n\n{CLEAN}" if finished.clean else text


def quotation(command: Command, excerpt: str, output: str) -> str:
    printed = f":\n{with_file(excerpt, output)}" if excerpt.strip() else " nothing."
    return f"`{command_line(command)}` printed{printed}"


def with_file(excerpt: str, output: str) -> str:
    return f"{excerpt.rstrip()}\nThe whole output is in {output}" if excerpt.strip() else ""


def gate_not_found(phase: Phase, results: tuple[GateResult, ...]) -> str | None:
    """The report of a required phase's command gate that lacked a program, and so judged nothing."""
    if phase.optional or not isinstance(phase, AgentPhase):
        return None
    return next((result.checks[0].note for result in results if result.exit_code == NOT_FOUND), None)


def step_for(
    work: "Work", phase: str | None, purpose: Literal["phase", "recheck"], check: CommandPhase
) -> RunCheck | RunCommand:
    if check.named:
        earlier = earlier_commands(work.spec, check)
        return RunCheck(phase, check, earlier, work.checkpoint, work.results, purpose)
    return RunCommand(phase, purpose, check.name, check.command, work.results, check.timeout_s, check.sandbox)


def earlier_commands(spec: RunSpec, check: CommandPhase) -> tuple[CommandPhase, ...]:
    """What a clean checkout runs before a check, which may need what they build. A group builds nothing."""
    before = takewhile(lambda phase: phase.name != check.name, spec.plan.phases)
    repeatable = (phase for phase in before if isinstance(phase, CommandPhase) and phase.recheck)
    return tuple(phase for phase in repeatable if phase.named != "test" and not phase.group)
