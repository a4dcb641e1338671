"""Configuration drift: how today's commands differ from those that a run started with."""

import shlex
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from foundry.config.catalog import load_catalog
from foundry.config.resolve import resolve
from foundry.errors import UsageError
from foundry.events.spec import AgentPhase, CommandPhase, Plan, RunSpec
from foundry.events.values import Command


def describe_drift(spec: RunSpec, checkout: Path, gates: Collection[str]) -> str:
    """Empty if a new run would have the same commands."""
    frozen = spec.plan
    try:
        catalog = load_catalog(checkout, spec.place.folder)
        today = resolve(catalog, frozen.pipeline, gates=gates)
    except UsageError as error:
        return f"This run keeps the commands that it started with. Today's cannot be read: {error}"
    # A flag may have chosen the run's harnesses, so they are compared by name.
    agents = {
        name: replace(agent, harness=catalog.harnesses.get(agent.harness.name, agent.harness))
        for name, agent in frozen.agents.items()
    }
    old, new = _commands(frozen), _commands(replace(today, agents=agents))
    changes = [
        f"  {name}: {old.get(name, 'none')} (now configured: {new.get(name, 'none')})"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
    if not changes:
        return ""
    lead = "The configuration has changed, but this run keeps the commands that it started with:"
    return "\n".join([lead, *changes, "Only a new `foundry run` picks up the change; a fork does not."])


def _commands(plan: Plan) -> dict[str, str]:
    found: dict[str, list[Command | None]] = {"setup": [plan.settings.setup]}
    for phase in plan.phases:
        if isinstance(phase, CommandPhase):
            found[f"phase {phase.name}"] = [phase.command]
        elif isinstance(phase, AgentPhase):
            found[f"gates of {phase.name}"] = [gate.run for gate in phase.gates]
    found |= {f"harness {agent.harness.name}": [agent.harness.command] for agent in plan.agents.values()}
    return {
        name: ", ".join(
            f"`{each if isinstance(each, str) else shlex.join(each)}`" for each in commands if each
        )
        for name, commands in found.items()
        if any(commands)
    }
