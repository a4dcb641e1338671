"""Which commands vouch for a run's work, and when they must do so again.

A check vouches for the content that it passed on. When that changes, the check is due, and no commit is
made until it has passed again.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from foundry.events.spec import AgentPhase, CommandPhase, Phase
from foundry.events.values import Checkpoint
from foundry.rules.proof import is_proven
from foundry.rules.state import Run


def passed_checks(run: Run) -> tuple[CommandPhase, ...]:
    """The commands of the required phases so far that are safe to run again, those of gates included."""
    finish = run.round.finish if run.round else None
    behind = run.position + (finish is not None and not finish.stopped)
    return tuple(
        check
        for phase in run.spec.plan.phases[:behind]
        if not phase.optional and run.results.get(phase.name, {}).get("status") == "success"
        for check in _checks_of(phase)
    )


def changed_by_a_phase(run: Run, checkpoint: Checkpoint) -> Run:
    """The pipeline's own order put this change after the checks, so only the project's named ones are due."""
    if checkpoint.tree == run.checkpoint.tree:
        return replace(run, checkpoint=checkpoint)
    due = (check for check in passed_checks(run) if check.named or check in run.checks_due)
    return replace(run, checkpoint=checkpoint, checks_due=tuple(due))


def changed_from_outside(run: Run, checkpoint: Checkpoint) -> Run:
    """A hook or a person made this change, if there is one, so every check is due."""
    if checkpoint.tree == run.checkpoint.tree:
        return replace(run, checkpoint=checkpoint)
    return replace(run, checkpoint=checkpoint, checks_due=passed_checks(run))


def changed_by_a_recheck(run: Run, checkpoint: Checkpoint) -> Run:
    """Two checks that each rewrite a file would make each other due for ever. The tests rewrite none."""
    if checkpoint.tree == run.checkpoint.tree:
        return replace(run, checkpoint=checkpoint)
    due = (check for check in passed_checks(run) if is_proven(run.spec, check) or check in run.checks_due)
    return replace(run, checkpoint=checkpoint, checks_due=tuple(due))


def _checks_of(phase: Phase) -> Iterator[CommandPhase]:
    if isinstance(phase, CommandPhase) and phase.recheck:
        yield phase
    elif isinstance(phase, AgentPhase):
        for number, gate in enumerate(phase.gates, 1):
            if gate.run and gate.recheck:
                name = f"gate {number} of {phase.name}"
                yield CommandPhase(
                    name=name, command=gate.run, timeout_s=gate.timeout_s, sandbox=phase.sandbox
                )
