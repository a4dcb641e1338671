"""A run that is started in a package's folder: which package that is, and whose commands judge the work."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from foundry.config.detect import ROOT, Project, detect_project, is_project
from foundry.config.detect.part import all_of, in_folder
from foundry.config.project_files import read_toml, strings, table
from foundry.events.spec import Commands, Detectable, Package, Settings
from foundry.events.values import Command, command_line

PROJECT_FOLDER = ".foundry"


def find_package(checkout: Path, folder: str) -> str:
    """The nearest folder at or above `folder` with a configuration or tests of its own. The root is ""."""
    upward = (each for each in (Path(folder), *Path(folder).parents) if each.name)
    marked = (
        each for each in upward if (checkout / each / PROJECT_FOLDER).is_dir() or is_project(checkout, each)
    )
    return str(next(marked, ""))


def run_in(package: str, command: Command) -> Command:
    """A package's command, as it is run from the root."""
    return in_folder(package, command_line(command)) if package else command


def path_in(package: str, path: str) -> str:
    return path if path.startswith("~") else posixpath.join(package, path)


def patterns_in(package: str, patterns: Iterable[str]) -> tuple[str, ...]:
    """What these would mean in the package's own .gitignore."""
    folder = "".join(f"\\{char}" if char in "[]*?\\" else char for char in package)

    def anchored(pattern: str) -> str:
        bare = pattern.removeprefix("!")
        below = bare.lstrip("/") if "/" in bare.rstrip("/") else f"**/{bare}"
        return f"{'!' * (bare != pattern)}/{folder}/{below}"

    return tuple(map(anchored, patterns) if package else patterns)


def with_package(
    settings: Settings, checkout: Path, folder: str, configured: Mapping[Detectable, Command]
) -> Settings:
    """`settings` has the root's setup and test. `configured` has those of the package's file, as written."""
    found = detect_project(checkout, package=folder, from_package=True)
    own = {
        key: run_in(folder, command) if command else ""
        for key, command in configured.items()
        if command != getattr(found, key)
    }
    detected = tuple(key for key in get_args(Detectable) if key not in own)
    package = Package(folder, Commands(own.get("setup"), own.get("test"), detected), root_commands(settings))
    settings = replace(settings, package=package)
    project = commands_of(checkout, settings)
    test = {"test": project.test} if project.test else {}
    return replace(settings, setup=project.setup, commands=settings.commands | test)


def root_commands(settings: Settings) -> Commands:
    if settings.package:
        return settings.package.root
    detected = settings.proof.detected if settings.proof else ()
    return Commands(settings.setup, settings.commands.get("test"), detected)


def commands_of(tree: Path, settings: Settings, others: Sequence[str] = ()) -> Project:
    """The commands for one tree. `others` are the other projects that the change bears on."""
    root, package = root_commands(settings), settings.package
    if package is None:
        return _filled_in(root, tree, others)
    within = [folder for folder in others if folder.startswith(f"{package.folder}/")]
    own = _filled_in(package.own, tree, within, package.folder)
    if own.test and ROOT not in others:
        users = [_commands_in(tree, folder) for folder in others if folder not in within]
        setup = _filled_in(root, tree).setup if any(each.setup is None for each in (own, *users)) else None
        setups = (setup if each.setup is None else each.setup for each in (own, *users))
        return Project(_in_turn(*setups), _in_turn(own.test, *(each.test for each in users)))
    # Detection knows whether the root's commands reach the package, which spares a second run of its tests.
    both = set(root.detected) & set(package.own.detected)
    whole = _filled_in(root, tree, [*others, package.folder] if "test" in both else others)
    return Project(
        whole.setup if both == {"setup", "test"} else _in_turn(whole.setup, own.setup),
        whole.test if "test" in both else _in_turn(whole.test, own.test),
    )


def _filled_in(commands: Commands, tree: Path, others: Sequence[str] = (), package: str = "") -> Project:
    found = detect_project(tree, others, package) if commands.detected else Project()
    return Project(
        found.setup if "setup" in commands.detected else commands.setup,
        found.test if "test" in commands.detected else commands.test,
    )


def _commands_in(tree: Path, folder: str) -> Project:
    """Those that a run started in another package would have."""
    found, file = (
        detect_project(tree, package=folder),
        read_toml(tree / folder / PROJECT_FOLDER / "config.toml"),
    )

    def chosen(written: object, detected: Command | None) -> Command | None:
        command = written if isinstance(written, str) else tuple(strings(written))
        return detected if written is None else command and run_in(folder, command)

    return Project(
        chosen(file.get("setup"), found.setup), chosen(table(file, "commands").get("test"), found.test)
    )


def _in_turn(*commands: Command | None) -> Command | None:
    given = list(dict.fromkeys(filter(None, commands)))
    if len(given) < 2:
        return next(iter(given), None)
    return all_of([*(in_folder("", command_line(each)) for each in given[:-1]), command_line(given[-1])])
