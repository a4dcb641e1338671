"""A project's setup and test commands, guessed from its lock and project files.

This only reads files. One that is missing or broken counts as empty: the project's own tools
explain the fault better when they run.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from foundry.config.detect import go, mise, node, python, rust
from foundry.config.detect.part import Part, all_of, inside, names
from foundry.config.project_files import VENDORED, files_below, read_text
from foundry.events.values import Command, Value

# Among the other projects that a change touches: it reaches outside the package that the run is about.
ROOT = "."
_ASIDES = {"docs", "doc", "examples", "example", *VENDORED}
_FIXTURES = {"test", "tests", "__tests__", "testdata", "fixtures", "__fixtures__"}
_REQUIREMENTS = ("*requirements*.txt",)


class Project(Value, frozen=True):
    setup: Command | None = None
    test: Command | None = None


class _Language(Protocol):
    @property
    def MANIFESTS(self) -> tuple[str, ...]: ...

    def part(self, root: Path, folder: Path) -> Part: ...

    def has_tests(self, folder: Path) -> bool: ...

    def published_as(self, folder: Path) -> str | None: ...

    def depends_on(self, root: Path, folder: Path) -> set[str]: ...


_LANGUAGES: tuple[_Language, ...] = (python, node, rust, go)


class _Found(NamedTuple):
    folder: Path
    language: _Language
    part: Part

    def covers(self, other: "_Found") -> bool:
        if self.language is not other.language or not self.part.test:
            return False
        below = self.folder in other.folder.parents
        return self.folder == other.folder or (below and self.part.reaches(other.folder))


def detect_project(
    checkout: Path, also: Sequence[str] = (), package: str = "", *, from_package: bool = False
) -> Project:
    """The default commands, and then those of the folders in `also` that this tree has tests in.

    They are to be run from the checkout's top, unless `from_package`.
    """
    plan = _Plan(checkout, checkout / package)
    for folder in sorted(set(also) - {ROOT}):
        plan.add(checkout / folder)
    return plan.project(checkout / package if from_package else checkout)


def is_project(checkout: Path, folder: Path) -> bool:
    """Whether a folder below the top has tests of its own."""
    if not (_FIXTURES | VENDORED).isdisjoint(folder.parts):
        return False
    path = checkout / folder
    tested = (each.part(checkout, path).test and each.has_tests(path) for each in _LANGUAGES)
    return any(tested) or bool(make_command(path, "test"))


def other_projects(checkout: Path, changed: Sequence[str], package: str = "") -> tuple[str, ...]:
    """The folders of the projects that a change bears on, and that the default commands do not cover.

    Those hold a changed path, or depend on the `package`.
    """
    users = dependents(checkout, package) if package else []
    if ROOT in users or not all(Path(path).is_relative_to(package) for path in changed):
        return tuple(dict.fromkeys((ROOT, *_holding(checkout, changed, ""), *users)))
    return (*_holding(checkout, changed, package), *users)


def dependents(checkout: Path, package: str) -> list[str]:
    """The projects outside `package` that have tests and use it, directly or through others."""
    top = checkout / package
    manifests = [name for language in _LANGUAGES for name in language.MANIFESTS]
    folders = {file.parent for file in files_below(checkout, *manifests, *_REQUIREMENTS)}
    reached = [top, *(folder for folder in folders if top in folder.parents)]
    unreached = {folder: _wants(checkout, folder) for folder in folders.difference(reached)}
    for used in reached:  # The list grows while it is read.
        offers = {used, *((each, each.published_as(used)) for each in _LANGUAGES)}
        for folder in [folder for folder, wants in unreached.items() if not offers.isdisjoint(wants)]:
            del unreached[folder]
            reached.append(folder)
    outside = (folder.relative_to(checkout) for folder in reached if not folder.is_relative_to(top))
    return sorted(str(folder) for folder in outside if not folder.name or is_project(checkout, folder))


def _wants(checkout: Path, folder: Path) -> set[object]:
    """Its dependencies by language and name, and the folders of those that are given by a path alone."""
    files = (file for pattern in _REQUIREMENTS for file in folder.glob(pattern))
    text = "\n".join(map(read_text, (*files, folder / "Pipfile", folder / "package.json")))
    paths = re.findall(r"""(?:^(?:-e +)?|file:|link:|path *= *["'])(\.\.?/[\w./-]+)""", text, re.MULTILINE)
    named = ((each, name) for each in _LANGUAGES for name in each.depends_on(checkout, folder))
    return {*named, *(Path(os.path.normpath(folder / path)) for path in paths)}


def _holding(checkout: Path, changed: Sequence[str], package: str) -> tuple[str, ...]:
    paths = [Path(path) for path in changed]
    manifests = {name for language in _LANGUAGES for name in language.MANIFESTS}
    # Only the base can tell whether these had tests.
    gone = {path.parent for path in paths if path.name in manifests and not (checkout / path).exists()}
    plan, others = _Plan(checkout, checkout / package), []
    folders = {folder for path in paths for folder in path.parents if Path(package) in folder.parents}
    for folder in sorted(folders):
        if (_FIXTURES | VENDORED).isdisjoint(folder.parts) and (
            plan.add(checkout / folder) or folder in gone
        ):
            others.append(str(folder))
    return tuple(sorted(others))


class _Plan:
    """Every language in `top` counts. If none has a command, those one folder down do."""

    def __init__(self, root: Path, top: Path) -> None:
        self._root, self._top = root, top
        below = [folder for folder in sorted(top.glob("[!.]*/")) if folder.name not in _ASIDES]
        self._set_up = list(self._find(top)) or [found for folder in below for found in self._find(folder)]
        self._tested = [found for found in self._set_up if found.part.test]
        # A Makefile's test target is the project's own word on how to test, so it beats a guess.
        make = make_command(top, "test") or (None if self._tested else make_command(top, "check"))
        self._makefile = makefile(top) if make else ""
        self._task = mise.task_command(top, has_other=bool(make or self._tested)) or make
        if self._task:
            self._tested = []
            for folder in filter(self._is_left_to_make, below):
                self.add(folder)

    def add(self, folder: Path) -> bool:
        """Takes in the projects in `folder`, and says whether that made more tests run."""
        new = [
            found
            for found in self._find(folder)
            if found.part.test
            and not any(known.covers(found) for known in self._tested)
            and found.language.has_tests(folder)
        ]
        self._set_up += new
        if self._is_left_to_make(folder):
            return False
        self._tested += new
        return bool(new)

    def project(self, start: Path) -> Project:
        setups = (inside(start, found.part.home or found.folder, found.part.setup) for found in self._set_up)
        tests = (inside(start, found.folder, found.part.test) for found in self._tested)
        return Project(all_of(setups), all_of([inside(start, self._top, self._task), *tests]))

    def _find(self, folder: Path) -> Iterator[_Found]:
        for language in _LANGUAGES:
            part = language.part(self._root, folder)
            if part.setup or part.test:
                yield _Found(folder, language, part)

    def _is_left_to_make(self, folder: Path) -> bool:
        return names(self._makefile, folder.relative_to(self._top))


def makefile(folder: Path) -> str:
    """Its text, without comments and with continued lines joined."""
    text = next(filter(None, (read_text(folder / n) for n in ("GNUmakefile", "makefile", "Makefile"))), "")
    return re.sub(r"#.*", "", text.replace("\\\n", " "))


def make_command(folder: Path, target: str) -> str | None:
    text = makefile(folder)
    if not re.search(rf"^(?:[\w./-]+ +)*{target}(?: +[\w./-]+)* *:(?!:*=)", text, re.MULTILINE):
        return None
    phony = " ".join(re.findall(r"^\.PHONY *:(.*)", text, re.MULTILINE)).split()
    # Otherwise make takes the file or folder for the target, and finds it up to date.
    return f"make -B {target}" if (folder / target).exists() and target not in phony else f"make {target}"
