"""What a fork takes over from its parent."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from foundry.errors import UsageError
from foundry.events.phase import PhaseStarted
from foundry.events.record import Record
from foundry.events.spec import AgentPhase, Base, Fork, Inherited, RunSpec
from foundry.events.values import Checkpoint
from foundry.rules.machines import deliver
from foundry.rules.work import Work, start, with_all_checks_due


def fork_at(records: Sequence[Record], phase: str, note: str = "") -> tuple[Fork, Base]:
    """From the phase's latest start that was not a round of feedback to it, with all as it stood then.

    A member of a group takes its whole group along.
    """
    spec = deliver(None, records[0].event)[0].spec
    names = [each.name for each in spec.plan.phases]
    points = {name: (work, starts) for name, work, starts in _fresh_starts(records)}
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
    work, starts = points[phase]
    inherited = tuple(_inherit(work, each.name, starts[each.name]) for each in spec.plan.before(phase))
    return Fork(
        spec.id, phase, starts[phase], inherited, note, work.checks_due, work.findings
    ), work.spec.place.base


def with_nothing_checked(spec: RunSpec) -> RunSpec:
    """For the fork of an imported run, whose checks ran elsewhere."""
    assert spec.fork
    work = with_all_checks_due(start(spec))
    return replace(spec, fork=replace(spec.fork, checks_due=work.checks_due, findings=work.findings))


def checkpoints_of(fork: Fork) -> set[Checkpoint]:
    """All that the fork, its gates and its own forks may need from git."""
    reds = (red.checkpoint for red in fork.findings.reds)
    starts = (each.start for each in fork.inherited)
    restarts = (each.restart for each in fork.inherited if each.restart)
    return {fork.checkpoint, *reds, *starts, *restarts}


def inherits_plan(spec: RunSpec) -> bool:
    taken_over = spec.plan.phases[: len(spec.fork.inherited) if spec.fork else 0]
    return any(spec.plan.envelope_of(phase) == "plan" for phase in taken_over)


def _fresh_starts(records: Sequence[Record]) -> Iterator[tuple[str, Work, dict[str, Checkpoint]]]:
    """Each with the work as it stood, and the latest fresh start of every phase up to then."""
    run, _ = deliver(None, records[0].event)
    inherited = run.spec.fork.inherited if run.spec.fork else ()
    starts = {each.phase: each.restart or each.start for each in inherited}
    for name in starts:
        yield name, run.work, starts
    for event in (record.event for record in records[1:]):
        to_repair = run.handback.to if run.handback else None
        if isinstance(event, PhaseStarted) and not event.resumed and event.phase != to_repair:
            starts = starts | {event.phase: event.checkpoint}
            yield event.phase, run.work, starts
        run, _ = deliver(run, event)


def _inherit(work: Work, phase: str, restart: Checkpoint) -> Inherited:
    result = work.results[phase]
    return Inherited(phase, result["status"] == "success", work.first_starts[phase], result, restart)
