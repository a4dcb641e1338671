"""The effects that judge the work in its own worktree: setup, `run` commands and gates."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any

from msgspec.structs import replace

from foundry.events.phase import EnvelopeParsed, GatesRun
from foundry.events.record import AnyEvent
from foundry.events.run import CommandSettled, ProcessRole, Warned
from foundry.events.spec import Gate
from foundry.events.values import Check, GateResult, command_line
from foundry.host.check_queue import run_check
from foundry.host.commands import execute, lack_of
from foundry.host.context import RunContext
from foundry.host.effects.worktree import guard_protected, settle_check
from foundry.host.environment import Invocation
from foundry.rules.steps import RunCommand, RunGates, SettleCommand
from foundry.system.threads import in_thread
from foundry.workspace.files import folders_above
from foundry.workspace.gates import BUILTIN_GATES, GateContext, run_gate

_ROLES: dict[str, ProcessRole] = {"setup": "setup", "phase": "run", "recheck": "command"}


async def run_command(context: RunContext, effect: RunCommand) -> list[AnyEvent]:
    context.environment.write_context(effect.results)
    role, warnings = _ROLES[effect.purpose], list[Warned]()
    if role == "setup":
        await in_thread(context.worktree.begin_setup)
    elif role == "run" and context.agents:
        warnings, _ = await guard_protected(context)
    call = Invocation(effect.command, role, effect.phase, effect.timeout_s, effect.sandbox)
    ran = await execute(context, context.environment, call)
    if (
        role == "setup"
        and ran.exit_code
        and (lack := await lack_of(context, context.worktree.path, ran.excerpt))
    ):
        ran = replace(ran, excerpt=f"{ran.excerpt.rstrip()}\n{lack}\n")
    if role == "run":
        checkpoint = await in_thread(context.worktree.snapshot)
    else:
        warnings, checkpoint = await settle_check(context, effect.name)
    return [*warnings, ran.as_event(effect, effect.name, checkpoint)]


async def settle_command(context: RunContext, effect: SettleCommand) -> list[AnyEvent]:
    if effect.leaves_work:
        return [CommandSettled(await in_thread(context.worktree.snapshot))]
    warnings, checkpoint = await settle_check(context, "A command that was cut short")
    return [*warnings, CommandSettled(checkpoint)]


async def run_gates(context: RunContext, effect: RunGates) -> list[AnyEvent]:
    facts = await in_thread(_gate_context, context, effect)
    mask = context.masker.text
    results = []
    for gate in effect.gates:
        if gate.run is None:
            # An embedder's gate may hang, and a kill must not.
            result = await in_thread(run_gate, gate.gate, context.gates, facts, abandon=True)
        else:
            result = await _command_passes(context, effect, gate)
        checks = tuple(Check(mask(check.item), check.ok, mask(check.note)) for check in result.checks)
        results.append(replace(result, checks=checks))
    only_read = all(gate.gate in BUILTIN_GATES for gate in effect.gates)
    if only_read or context.spec.plan.phase(effect.phase).group:
        return [GatesRun(effect.phase, tuple(results), effect.now)]
    warnings, checkpoint = await settle_check(context, f"A gate of {effect.phase}")
    return [*warnings, GatesRun(effect.phase, tuple(results), checkpoint)]


def _gate_context(context: RunContext, effect: RunGates) -> GateContext:
    worktree, base = context.worktree, context.spec.place.base.commit
    starts = {effect.phase_start.tree, effect.round_start.tree, base}
    since = {start: worktree.changes(start, effect.now.tree) for start in starts}
    # A phase's result holds only its last envelope, and a fork's log none of the inherited ones.
    inherited = [each.result for each in context.spec.fork.inherited] if context.spec.fork else []
    parsed = [event.envelope for event in context.log.events_of(context.spec.id, EnvelopeParsed)]
    paths = [change.path for changes in since.values() for change in changes]
    # Asking takes the git folder from the other members of a group, and no member has written a file.
    paths += [] if context.spec.plan.phase(effect.phase).group else worktree.left_out()
    return GateContext(
        worktree=worktree.path,
        envelope=_unmasked(context, effect.envelope, paths),
        changes=since[effect.phase_start.tree],
        round_changes=since[effect.round_start.tree],
        run_changes=since[base],
        read_base=lambda path: worktree.read(base, path),
        envelopes=(*inherited, *parsed),
    )


def _unmasked(context: RunContext, envelope: dict[str, Any], paths: Iterable[str]) -> dict[str, Any]:
    """The envelope comes from a masked reply, while gates need the real names of its files."""
    real: dict[str, list[str]] = {}
    for name in sorted({name.rstrip("/") for path in paths for name in (path, *folders_above(path))}):
        if (shown := context.masker.text(name)) != name:
            real.setdefault(shown, []).append(name)

    def meant_by(claim: str) -> list[str]:
        return real.get(os.path.normpath(claim).removeprefix(f"{context.worktree.path}/"), [claim])

    # An agent's own [fields] may use one of the names for something else.
    keys = ("artifacts", "changed_files")
    lists = (key for key in keys if real and isinstance(envelope.get(key), list | tuple))
    return envelope | {key: [name for claim in envelope[key] for name in meant_by(claim)] for key in lists}


async def _command_passes(context: RunContext, effect: RunGates, gate: Gate) -> GateResult:
    assert gate.run is not None
    context.environment.write_context(effect.results | {effect.phase: effect.envelope})
    sandbox = not context.spec.plan.is_exempt(effect.phase)
    call = Invocation(gate.run, "gate", effect.phase, gate.timeout_s, sandbox)
    attempt = partial(execute, context, context.environment, call)
    ran = await run_check(context, attempt, lambda ran: gate.recheck and ran.exit_code != 0)
    passed = ran.exit_code == 0
    note = "passed" if passed else ran.report()
    return GateResult(gate.gate, passed, (Check(command_line(gate.run), passed, note),), ran.exit_code)
