"""Loading an agent's TOML file into the `Agent` of a plan."""

import re

from msgspec.structs import replace

from foundry.config.catalog import Catalog, Entry
from foundry.config.packages import patterns_in
from foundry.config.phase_results import ENVELOPES, FIELD_TYPES
from foundry.config.schema import AgentFile
from foundry.config.validation import Where, check_patterns, read_file
from foundry.events.spec import Agent

_JSON_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}


def load_agent(catalog: Catalog, entry: Entry, harness: str | None = None, model: str | None = None) -> Agent:
    """`harness` and `model` are the flags, which beat the agent's own, which beat the configuration."""
    file, where = read_file(entry.path, AgentFile), Where(str(entry.path))
    if file.writes and entry.source != "builtin":
        check_patterns(file.writes, where / "writes")
    own_harness = file.harness or catalog.harness.name
    chosen = harness or own_harness
    if chosen not in catalog.harnesses:
        raise (where / "harness").unknown("harness", chosen, catalog.harnesses)
    # Names of models and efforts mean nothing to a harness that they were not written for.
    own_model, effort = (file.model, file.effort) if _same_models(chosen, own_harness) else (None, None)
    return Agent(
        name=entry.name,
        envelope=file.envelope,
        harness=catalog.harnesses[chosen],
        writes=file.writes and patterns_in(catalog.package_of(entry), file.writes),
        system=file.system,
        prompt=file.prompt,
        model=model or own_model or _configured_model(catalog, chosen),
        effort=effort,
        fields=_fields(file, where / "fields"),
    )


def with_flags(agent: Agent, catalog: Catalog, harness: str | None, model: str | None) -> Agent:
    """The same precedence, for an agent that a run has frozen."""
    if harness and not _same_models(harness, agent.harness.name):
        agent = replace(agent, model=_configured_model(catalog, harness), effort=None)
    chosen = catalog.harnesses[harness] if harness else agent.harness
    return replace(agent, harness=chosen, model=model or agent.model)


def _same_models(harness: str, other: str) -> bool:
    """Without its custom model, a one-shot droid would send the code to a hosted one."""
    return harness.removesuffix("-oneshot") == other.removesuffix("-oneshot")


def _configured_model(catalog: Catalog, harness: str) -> str | None:
    shared = (model for name, model in catalog.models.items() if _same_models(name, harness))
    return catalog.models.get(harness) or next(shared, None)


def _fields(file: AgentFile, where: Where) -> dict[str, str]:
    fields = {}
    for name, written in file.fields.items():
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise (where / name).mistake("a field's name is a letter, then letters, digits or underscores.")
        if name in ENVELOPES[file.envelope].__struct_fields__:
            raise (where / name).mistake(f"the {file.envelope} envelope already has this field. Remove it.")
        fields[name] = re.sub(r"\w+", lambda word: _JSON_NAMES.get(word[0], word[0]), str(written))
        if fields[name] not in FIELD_TYPES:
            raise (where / name).unknown("type", str(written), FIELD_TYPES)
    return fields
