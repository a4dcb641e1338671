"""What runs can use, and where each thing is defined. Nothing is executed to find out."""

import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import get_args

from foundry.config.catalog import Catalog, Source, load_catalog
from foundry.config.harnesses import locate
from foundry.config.installed import absence
from foundry.config.phases import COMMAND_GATE
from foundry.config.schema import AgentFile
from foundry.config.sign_in import custom_models
from foundry.config.validation import read_file
from foundry.errors import RefusedRepository, UsageError
from foundry.events.values import Value
from foundry.workspace.gates import BUILTIN_GATES, GateFunction
from foundry.workspace.repository import Repository


class Item(Value, frozen=True):
    name: str
    source: Source
    description: str


class HarnessItem(Item, frozen=True):
    installed: bool
    default: bool


class ModelItem(Item, frozen=True):
    """`harness` is None for a model that only a price names."""

    harness: str | None


def describe_gates(functions: Mapping[str, GateFunction]) -> dict[str, str]:
    """Every gate that a pipeline may name: these functions, and the one that runs a command instead."""
    described = {name: (inspect.getdoc(gate) or "").partition("\n")[0] for name, gate in functions.items()}
    return described | {COMMAND_GATE: "The command in `run` exits with 0."}


class Available:
    """Outside a repository, there are still the builtins and the user's own.

    `warnings` gains a line for each file that a list had to do without.
    """

    def __init__(self, path: Path) -> None:
        self._checkout, folder = None, ""
        self.warnings: list[str] = []
        try:
            repository = Repository.discover(path)
            self._checkout, folder = repository.checkout, repository.folder
        except UsageError as error:
            self.warnings += [str(error)] if isinstance(error, RefusedRepository) else []
        self._catalog: Catalog = load_catalog(self._checkout, folder)

    def agents(self) -> list[Item]:
        return [Item(e.name, e.source, e.description) for e in self._catalog.entries("agents")]

    def pipelines(self) -> list[Item]:
        return [Item(e.name, e.source, e.description) for e in self._catalog.entries("pipelines")]

    def gates(self) -> list[Item]:
        return [Item(name, "builtin", words) for name, words in sorted(describe_gates(BUILTIN_GATES).items())]

    def harnesses(self) -> list[HarnessItem]:
        items = []
        for name, harness in sorted(self._catalog.harnesses.items()):
            default = harness == self._catalog.harness
            found = locate(harness, self._checkout or Path())
            words = (
                f"installed at {found}" if found else ". ".join(absence(harness, words="is not installed"))
            )
            if default:
                words = f"the default; {words}"
            source = self._catalog.sources.get(("harnesses", name), "builtin")
            items.append(HarnessItem(name, source, words, bool(found), default))
        return items

    def models(self) -> list[ModelItem]:
        """A model that several files name has the source of the highest."""
        catalog = self._catalog
        mentions: dict[tuple[str, str | None], list[tuple[Source, str]]] = {}
        for name, harness, source, words in self._named_models():
            mentions.setdefault((name, harness), []).append((source, words))
        for name, price in catalog.settings.prices.items():
            words = f"${price.input:g} in and ${price.output:g} out per million tokens"
            for key in [key for key in mentions if key[0] == name] or [(name, None)]:
                mentions.setdefault(key, []).append((catalog.sources["prices", name], words))
        items = []
        for (name, on), found in mentions.items():
            highest = max((source for source, _ in found), key=get_args(Source).index)
            items.append(ModelItem(name, highest, "; ".join(words for _, words in found), on))
        return sorted(items, key=lambda item: item.name)

    def _named_models(self) -> Iterator[tuple[str, str, Source, str]]:
        catalog = self._catalog
        for harness, model in catalog.models.items():
            yield model, harness, catalog.sources["models", harness], "the default"
        for entry in catalog.entries("agents"):
            try:
                agent = read_file(entry.path, AgentFile)
            except UsageError as error:
                self.warnings.append(str(error))
                continue
            if agent.model:
                harness = agent.harness or catalog.harness.name
                yield agent.model, harness, entry.source, f"used by {entry.name}"
        try:
            for model, providers_name in custom_models().items():
                yield model, "droid", "user", f"{providers_name}, from droid's settings"
        except UsageError as error:
            self.warnings.append(str(error))
