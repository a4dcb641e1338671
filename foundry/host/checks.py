"""The steps that judge the work: commands and gates."""

from foundry.events.phase import CommandFinished, EnvelopeParsed, GatesRun
from foundry.events.record import AnyEvent
from foundry.events.run import CommandSettled, ProcessRole, Warned
from foundry.events.spec import Gate
from foundry.events.values import Check, Checkpoint, GateResult
from foundry.host.commands import execute
from foundry.host.site import Site
from foundry.rules.boundary import Boundary
from foundry.rules.commands import as_text, verdict
from foundry.rules.steps import RunCommand, RunGates, SettleCommand
from foundry.system.threads import in_thread
from foundry.workspace.gates import GateContext, run_gate

_FILES_NAMED = 10


async def run_command(site: Site, step: RunCommand) -> list[AnyEvent]:
    role: ProcessRole = "setup" if step.purpose == "setup" else "run" if step.leaves_work else "command"
    site.bench.write_context(step.results)
    ran = await execute(site, site.bench, step.command, role, step.phase, step.timeout_s)
    warnings: list[Warned] = []
    if step.leaves_work:
        checkpoint = await in_thread(site.worktree.snapshot)
    else:
        warnings, checkpoint = await _settle_check(site, step.name)
    finished = CommandFinished(
        phase=step.phase,
        purpose=step.purpose,
        name=step.name,
        command=step.command,
        exit_code=ran.exit_code,
        excerpt=ran.excerpt,
        output=str(ran.output),
        duration_ms=ran.duration_ms,
        checkpoint=checkpoint,
    )
    return [*warnings, finished]


async def _settle_check(site: Site, name: str) -> tuple[list[Warned], Checkpoint]:
    boundary = Boundary(None, site.spec.plan.settings.protected)
    writes = await in_thread(site.worktree.settle_check, boundary)
    paths = ", ".join(change.path for change in writes.undone[:_FILES_NAMED])
    warning = Warned(f"{name} changed protected files ({paths}). They were put back; see {writes.saved_as}.")
    return [warning] if writes.undone else [], writes.checkpoint


async def settle_command(site: Site, step: SettleCommand) -> CommandSettled:
    settle = site.worktree.snapshot if step.leaves_work else site.worktree.set_aside_debris
    return CommandSettled(await in_thread(settle))


async def run_gates(site: Site, step: RunGates) -> list[AnyEvent]:
    context = await in_thread(_gate_context, site, step)
    results = []
    for gate in step.gates:
        if gate.run is None:
            # An embedder's gate may hang, and a kill must not.
            result = await in_thread(run_gate, gate.gate, site.gates, context, abandon=True)
        else:
            result = await _command_passes(site, step, gate)
        checks = tuple(
            Check(site.masker.text(check.item), check.ok, site.masker.text(check.note))
            for check in result.checks
        )
        results.append(GateResult(result.gate, result.passed, checks))
    warnings, checkpoint = await _settle_check(site, f"A gate of {step.phase}")
    return [*warnings, GatesRun(step.phase, tuple(results), checkpoint)]


def _gate_context(site: Site, step: RunGates) -> GateContext:
    worktree, base = site.worktree, site.spec.place.base.commit
    starts = {step.phase_start.tree, step.round_start.tree, base}
    since = {start: worktree.changes(start, step.now.tree) for start in starts}
    # A phase's result holds only its last envelope, and a fork's log none of the inherited ones.
    inherited = [each.result for each in site.spec.fork.inherited] if site.spec.fork else []
    events = (record.event for record in site.log.stored(site.spec.id))
    parsed = [event.envelope for event in events if isinstance(event, EnvelopeParsed)]
    return GateContext(
        worktree=worktree.path,
        envelope=step.envelope,
        changes=since[step.phase_start.tree],
        round_changes=since[step.round_start.tree],
        run_changes=since[base],
        read_base=lambda path: worktree.read(base, path),
        envelopes=(*inherited, *parsed),
    )


async def _command_passes(site: Site, step: RunGates, gate: Gate) -> GateResult:
    assert gate.run is not None
    site.bench.write_context(step.results | {step.phase: step.envelope})
    ran = await execute(site, site.bench, gate.run, "gate", step.phase, gate.timeout_s)
    passed = ran.exit_code == 0
    note = "passed" if passed else f"{verdict(gate.run, ran.exit_code)}\n{ran.excerpt}".rstrip()
    return GateResult(gate.gate, passed, (Check(as_text(gate.run), passed, note),))
