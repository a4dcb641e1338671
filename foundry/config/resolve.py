"""Resolving a pipeline into a `Plan`, which finds every mistake before anything is started."""

from collections.abc import Collection
from itertools import islice
from typing import Any

from msgspec.structs import replace

from foundry.config.agents import load_agent, with_flags
from foundry.config.catalog import Catalog
from foundry.config.phase_results import PROMPT_VARIABLES, VARIABLES, example, result_type, variable_name
from foundry.config.phases import NoTestCommand, check_feedback, check_member, read_phase
from foundry.config.schema import PipelineFile
from foundry.config.validation import Where, read_file
from foundry.errors import UsageError
from foundry.events.spec import Agent, AgentPhase, AskPhase, CommitPhase, Phase, Plan

MAX_PHASES = 500


def resolve(
    catalog: Catalog,
    pipeline: str,
    *,
    gates: Collection[str],
    harness: str | None = None,
    model: str | None = None,
) -> Plan:
    """`gates` names the gates that exist. `harness` and `model` are the flags, and apply to every agent."""
    _check_flags(catalog, harness, model)
    entry = catalog.files["pipelines"].get(pipeline)
    if entry is None:
        raise Where().unknown("pipeline", pipeline, catalog.files["pipelines"])
    where = Where(str(entry.path))
    file = read_file(entry.path, PipelineFile)
    tables = file.phase
    if not 1 <= len(tables) <= MAX_PHASES:
        raise where.mistake(f"a pipeline has 1 to {MAX_PHASES} [[phase]] tables; this has {len(tables)}.")

    phases: dict[str, Phase] = {}
    agents: dict[str, Agent] = {}
    for number, table in enumerate(tables, 1):
        name = table.get("name") if isinstance(table, dict) else None
        at = _at_phase(where, name or number)
        phase = read_phase(table, phases, catalog, gates, at, catalog.package_of(entry))
        if isinstance(phase, AgentPhase) and phase.agent not in agents:
            agents[phase.agent] = load_agent(catalog, catalog.files["agents"][phase.agent], harness, model)
        if phase.group:
            check_member(phase, list(phases.values()), agents, at)
        phases[variable_name(phase.name)] = phase
    if file.commit_feedback_to is not None:
        check_feedback(file.commit_feedback_to, phases.values(), where / "commit_feedback_to")
    plan = Plan(pipeline, tuple(phases.values()), agents, catalog.settings, file.commit_feedback_to)

    # The test suite checks the builtins, which spares most runs the import of Jinja here.
    if any(used.source != "builtin" for used in (entry, *(catalog.files["agents"][name] for name in agents))):
        _check_templates(plan, catalog, where)
    return plan


def override(plan: Plan, catalog: Catalog, harness: str | None, model: str | None) -> Plan:
    """A frozen plan under the flags."""
    _check_flags(catalog, harness, model)
    agents = {name: with_flags(agent, catalog, harness, model) for name, agent in plan.agents.items()}
    return replace(plan, agents=agents)


def find_problems(catalog: Catalog, gates: Collection[str]) -> list[str]:
    from foundry.config.templates import check_syntax

    problems = []
    for entry in catalog.entries("agents"):
        try:
            check_syntax(load_agent(catalog, entry).prompt, Where(str(entry.path), "prompt"))
        except UsageError as error:
            problems.append(str(error))
    for entry in catalog.entries("pipelines"):
        try:
            resolve(catalog, entry.name, gates=gates)
        except UsageError as error:
            # A project without tests is not at fault for the builtins that it cannot use.
            if not (isinstance(error, NoTestCommand) and entry.source == "builtin"):
                problems.append(str(error))
    return list(dict.fromkeys(problems))


def _check_flags(catalog: Catalog, harness: str | None, model: str | None) -> None:
    if harness is not None and harness not in catalog.harnesses:
        raise Where("--harness").unknown("harness", harness, catalog.harnesses)
    if model is not None and not (model.strip() and model.isprintable()):
        raise Where("--model").mistake(f"{model!r} is not the name of a model.")


def _at_phase(pipeline: Where, label: object) -> Where:
    return pipeline / f"phase[{str(label)[:64]}]"


def _check_templates(plan: Plan, catalog: Catalog, where: Where) -> None:
    examples = {variable_name(each.name): example(result_type(each, plan.agents)) for each in plan.phases}
    prompted = set()
    for position, phase in enumerate(plan.phases):
        earlier = dict(islice(examples.items(), plan.stage(position).start))
        place = f"the group {phase.group!r}" if phase.group else repr(phase.name)
        advice = f"Only phases before {place} in the pipeline {plan.pipeline!r} can be used."
        at = _at_phase(where, phase.name)
        match phase:
            # Later phases only add variables, so an agent's first phase is the one that can lack any.
            case AgentPhase(agent=agent) if agent not in prompted:
                prompted.add(agent)
                at = Where(str(catalog.files["agents"][agent].path), "prompt")
                _check(plan.agents[agent].prompt, dict.fromkeys(PROMPT_VARIABLES, "") | earlier, at, advice)
            case CommitPhase():
                _check(phase.message, dict.fromkeys(VARIABLES, "") | earlier, at / "commit", advice)
            case AskPhase():
                _check(phase.question, dict.fromkeys(VARIABLES, "") | earlier, at / "ask", advice)


def _check(template: str, examples: dict[str, Any], where: Where, advice: str) -> None:
    if "{" in template:
        from foundry.config.templates import check_template

        check_template(template, examples, where, advice)
