"""The catalog of agents, pipelines and settings: a package's, over the project's, the user's, the builtins.

Loading it executes nothing.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import platformdirs

from foundry.config.detect import Project, detect_project
from foundry.config.layers import Layers
from foundry.config.packages import PROJECT_FOLDER, find_package, with_package
from foundry.config.schema import AgentFile, FleetTable, ForgeSettings, PipelineFile
from foundry.config.validation import Where, read_file
from foundry.errors import UsageError
from foundry.events.spec import Harness, Settings

Kind = Literal["agents", "pipelines"]
Source = Literal["builtin", "user", "project", "package"]

BUILTINS = Path(__file__).with_name("builtins")
CONFIG_FILE = "config.toml"
DEFAULT_JOBS = 2
_DEFAULT_WORKTREES = "~/foundry-worktrees"


@dataclass(frozen=True)
class Entry:
    """An agent or pipeline file. It is read only when needed, so a broken one stops only its own users."""

    kind: Kind
    name: str
    source: Source
    path: Path

    @property
    def description(self) -> str:
        try:
            if self.kind == "agents":
                return read_file(self.path, AgentFile).purpose
            return read_file(self.path, PipelineFile).description
        except UsageError as error:
            return f"Broken: {error}"


@dataclass(frozen=True)
class Catalog:
    """`worktrees` is absolute. `models` holds the configured model by the name of its harness.

    `ask_timeout_s` is `answer_timeout` if a file sets it: by default an ask phase waits for ever. So is
    `provider_wait_s`, whose default depends on where the run is.
    `sources` has the layer of each configured entry of "harnesses", "prices" and "models", by table and name.
    """

    base: str | None
    branch: str | None
    worktrees: str
    retention_s: float | None
    provider_wait_s: float | None
    jobs: int
    forge: ForgeSettings
    fleet: FleetTable
    settings: Settings
    harness: Harness
    harnesses: dict[str, Harness]
    models: dict[str, str]
    ask_timeout_s: float | None
    files: dict[Kind, dict[str, Entry]]
    sources: dict[tuple[str, str], Source]

    def package_of(self, entry: Entry) -> str:
        """The folder that the file's commands and patterns start from."""
        return self.settings.package_folder if entry.source == "package" else ""

    def entries(self, kind: Kind) -> list[Entry]:
        return sorted(self.files[kind].values(), key=lambda entry: entry.name)


def load_catalog(checkout: Path | None, started_in: str = "", *, untrusted: Path | None = None) -> Catalog:
    """Without a checkout there is no project layer, and nothing is detected.

    An `untrusted` tree is read in the checkout's place. It cannot loosen the sandbox, which it then requires.
    """
    tree, trusted = untrusted or checkout, untrusted is None
    folders: dict[Source, Path] = {"builtin": BUILTINS, "user": platformdirs.user_config_path("foundry")}
    if tree:
        folders["project"] = tree / PROJECT_FOLDER
    package = find_package(tree, started_in) if tree else ""
    if tree and package:
        folders["package"] = tree / package / PROJECT_FOLDER
    layers = Layers(values={} if trusted else {"sandbox": "require"})
    for source, folder in folders.items():
        if CONFIG_FILE in _names_in(folder):
            is_users, own = source == "user", package if source == "package" else ""
            layers.add(folder / CONFIG_FILE, own, is_users=is_users, trusted=trusted or is_users)
    project = detect_project(tree) if tree else Project()
    settings = layers.settings(setup=project.setup, test=project.test)
    if tree and package:
        settings = with_package(settings, tree, package, layers.of_package)
    source_of = {folder: source for source, folder in folders.items()}
    return Catalog(
        base=layers.values.get("base"),
        branch=layers.values.get("branch"),
        worktrees=_worktrees(layers, checkout),
        retention_s=layers.values.get("retention"),
        provider_wait_s=layers.values.get("provider_wait"),
        jobs=layers.values.get("jobs", DEFAULT_JOBS),
        forge=layers.forge,
        fleet=FleetTable(**layers.fleet),
        settings=settings,
        harness=layers.harness(),
        harnesses=layers.harnesses,
        models=layers.models,
        ask_timeout_s=layers.values.get("answer_timeout"),
        files={"agents": find_entries("agents", folders), "pipelines": find_entries("pipelines", folders)},
        sources={key: source_of[path.parent] for key, path in layers.files.items()},
    )


def find_entries(kind: Kind, folders: dict[Source, Path]) -> dict[str, Entry]:
    """A later folder shadows an earlier one. Hidden files are editors' locks and the like."""
    paths = [
        (source, folder / kind / name)
        for source, folder in folders.items()
        for name in _names_in(folder / kind)
        if name.endswith(".toml") and not name.startswith(".") and name.isprintable()
    ]
    return {path.stem: Entry(kind, path.stem, source, path) for source, path in paths}


def _names_in(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir()]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Where(str(folder)).mistake(f"cannot be read: {error.strerror}.") from None


def _worktrees(layers: Layers, checkout: Path | None) -> str:
    written, where = layers.values.get("worktrees"), layers.origins.get("worktrees", Where())
    try:
        expanded = Path(written or _DEFAULT_WORKTREES).expanduser()
    except RuntimeError:
        raise where.mistake("the home folder of `worktrees` is unknown. Give an absolute path.") from None
    folder = Path(os.path.realpath((checkout or Path()) / expanded))
    if written and checkout and folder.is_relative_to(checkout.resolve()):
        raise where.mistake(
            f"{folder} is inside the checkout, where your tools would find the runs' files. "
            f'Choose a folder outside it, such as "{_DEFAULT_WORKTREES}".'
        )
    return str(folder)
