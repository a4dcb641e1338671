"""The steps that judge the work in its own worktree: setup, `run` commands and gates."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any

from msgspec.structs import replace

from foundry.events.phase import CommandFinished, EnvelopeParsed, GatesRun
from foundry.events.record import AnyEvent
from foundry.events.run import CommandSettled, ProcessRole, Warned
from foundry.events.spec import Gate
from foundry.events.values import Check, GateResult, command_line
from foundry.host.check_queue import run_check
from foundry.host.commands import execute
from foundry.host.guarding import guard_protected, settle_check
from foundry.host.site import Site
from foundry.rules.commands import report
from foundry.rules.steps import RunCommand, RunGates, SettleCommand
from foundry.system.threads import in_thread
from foundry.workspace.files import folders_above
from foundry.workspace.gates import GateContext, run_gate


async def run_command(site: Site, step: RunCommand) -> list[AnyEvent]:
    role: ProcessRole = "setup" if step.purpose == "setup" else "run" if step.leaves_work else "command"
    site.bench.write_context(step.results)
    warnings: list[Warned] = []
    if step.purpose == "setup":
        await in_thread(site.worktree.begin_setup)
    elif step.leaves_work and site.connections:
        warnings, _ = await guard_protected(site)
    ran = await execute(
        site, site.bench, step.command, role, step.phase, step.timeout_s, sandbox=step.sandbox
    )
    if step.leaves_work:
        checkpoint = await in_thread(site.worktree.snapshot)
    else:
        warnings, checkpoint = await settle_check(site, step.name)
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


async def settle_command(site: Site, step: SettleCommand) -> list[AnyEvent]:
    if step.leaves_work:
        return [CommandSettled(await in_thread(site.worktree.snapshot))]
    warnings, checkpoint = await settle_check(site, "A command that was cut short")
    return [*warnings, CommandSettled(checkpoint)]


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
        results.append(replace(result, checks=checks))
    warnings, checkpoint = await settle_check(site, f"A gate of {step.phase}")
    return [*warnings, GatesRun(step.phase, tuple(results), checkpoint)]


def _gate_context(site: Site, step: RunGates) -> GateContext:
    worktree, base = site.worktree, site.spec.place.base.commit
    starts = {step.phase_start.tree, step.round_start.tree, base}
    since = {start: worktree.changes(start, step.now.tree) for start in starts}
    # A phase's result holds only its last envelope, and a fork's log none of the inherited ones.
    inherited = [each.result for each in site.spec.fork.inherited] if site.spec.fork else []
    events = (record.event for record in site.log.stored(site.spec.id))
    parsed = [event.envelope for event in events if isinstance(event, EnvelopeParsed)]
    paths = [*(change.path for changes in since.values() for change in changes), *worktree.left_out()]
    return GateContext(
        worktree=worktree.path,
        envelope=_unmasked(site, step.envelope, paths),
        changes=since[step.phase_start.tree],
        round_changes=since[step.round_start.tree],
        run_changes=since[base],
        read_base=lambda path: worktree.read(base, path),
        envelopes=(*inherited, *parsed),
    )


def _unmasked(site: Site, envelope: dict[str, Any], paths: Iterable[str]) -> dict[str, Any]:
    """The envelope comes from a masked reply, while gates need the real names of its files."""
    real: dict[str, list[str]] = {}
    for name in sorted({name.rstrip("/") for path in paths for name in (path, *folders_above(path))}):
        if (shown := site.masker.text(name)) != name:
            real.setdefault(shown, []).append(name)

    def meant_by(claim: str) -> list[str]:
        return real.get(os.path.normpath(claim).removeprefix(f"{site.worktree.path}/"), [claim])

    # An agent's own [fields] may use one of the names for something else.
    lists = (
        key for key in ("artifacts", "changed_files") if real and isinstance(envelope.get(key), list | tuple)
    )
    return envelope | {key: [name for claim in envelope[key] for name in meant_by(claim)] for key in lists}


async def _command_passes(site: Site, step: RunGates, gate: Gate) -> GateResult:
    assert gate.run is not None
    site.bench.write_context(step.results | {step.phase: step.envelope})
    sandbox = not site.spec.plan.is_exempt(step.phase)
    attempt = partial(
        execute, site, site.bench, gate.run, "gate", step.phase, gate.timeout_s, sandbox=sandbox
    )
    ran = await run_check(site, attempt, lambda ran: gate.recheck and ran.exit_code != 0)
    passed = ran.exit_code == 0
    note = "passed" if passed else report(gate.run, ran.exit_code, ran.excerpt, str(ran.output))
    return GateResult(gate.gate, passed, (Check(command_line(gate.run), passed, note),), ran.exit_code)
