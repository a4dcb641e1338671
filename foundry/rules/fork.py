"""What a fork takes over from its parent."""

from collections.abc import Iterator, Sequence

from foundry.errors import UsageError
from foundry.events.phase import PhaseStarted
from foundry.events.record import Record
from foundry.events.spec import AgentPhase, Fork, Inherited, RunSpec
from foundry.events.values import Checkpoint
from foundry.rules.evolve import evolve, fold_run
from foundry.rules.state import Run


def fork_at(records: Sequence[Record], phase: str, note: str = "") -> Fork:
    """From the phase's latest start that was not a round of feedback to it, with all as it stood then."""
    spec = fold_run(records[:1]).spec
    names = [each.name for each in spec.plan.phases]
    points = {name: (run, starts) for name, run, starts in _fresh_starts(records)}
    if phase not in points:
        fault = f"never started its phase {phase!r}" if phase in names else f"has no phase {phase!r}"
        usable = ", ".join(name for name in names if name in points)
        fix = f"Fork from one of: {usable}." if usable else "No phase has started, so use `foundry run`."
        raise UsageError(f"{spec.id} {fault}. {fix}")
    position = names.index(phase)
    if note and not any(isinstance(each, AgentPhase) for each in spec.plan.phases[position:]):
        raise UsageError(
            f"No agent would read the note: neither {phase!r} nor a later phase has one. "
            "Fork from an agent's phase, or leave the note out."
        )
    run, starts = points[phase]
    inherited = tuple(_inherit(run, name, starts[name]) for name in names[:position])
    return Fork(spec.id, phase, starts[phase], inherited, note, run.checks_due, run.findings)


def checkpoints_of(fork: Fork) -> set[Checkpoint]:
    """All that the fork, its gates and its own forks may need from git."""
    reds = (red.checkpoint for red in fork.findings.reds)
    return {fork.checkpoint, *reds}.union(
        *((each.start, each.restart or each.start) for each in fork.inherited)
    )


def inherits_plan(spec: RunSpec) -> bool:
    taken_over = spec.plan.phases[: len(spec.fork.inherited) if spec.fork else 0]
    return any(spec.plan.envelope_of(phase) == "plan" for phase in taken_over)


def _fresh_starts(records: Sequence[Record]) -> Iterator[tuple[str, Run, dict[str, Checkpoint]]]:
    """Each with the run as it stood, and the latest fresh start of every phase up to then."""
    run = fold_run(records[:1])
    inherited = run.spec.fork.inherited if run.spec.fork else ()
    starts = {each.phase: each.restart or each.start for each in inherited}
    for name in starts:
        yield name, run, starts
    for event in (record.event for record in records[1:]):
        if isinstance(event, PhaseStarted) and not event.resumed and run.feedback is None:
            starts = starts | {event.phase: event.checkpoint}
            yield event.phase, run, starts
        run = evolve(run, event)


def _inherit(run: Run, phase: str, restart: Checkpoint) -> Inherited:
    result = run.results[phase]
    return Inherited(phase, result["status"] == "success", run.first_starts[phase], result, restart)
