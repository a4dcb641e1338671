"""Why a command that works in the user's checkout has failed in a fresh tree, going by what it printed.

A false alarm stops a run that was meant to repair a red base, so the output must name what is lacking.
"""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from foundry.config.detect import detect_project, node
from foundry.config.detect.part import all_of, inside
from foundry.config.project_files import read_text
from foundry.events.spec import Settings
from foundry.events.values import command_line
from foundry.text import printable, without_terminal_codes
from foundry.workspace.environment.neighbours import named_outside, neighbour_name, out_of_reach
from foundry.workspace.environment.tools import BUILD_FOLDERS
from foundry.workspace.git import Git
from foundry.workspace.untracked import is_compiler_output, is_remade
from foundry.workspace.user_checkout import outside_git

_NO_FILE = re.compile(r"(?i)no such file|ENOENT|no rule to make")
_MISSING = re.compile(
    rf"{_NO_FILE.pattern}|not ?found|no module named|(does not|doesn't) exist|missing|cannot import name"
    r"|(can ?not|can't|could ?not|couldn't|unable to|failed to) (find|open|read|load|resolve|import)"
)
_PASSED_OVER = re.compile(r"(?i)\b(warn|\w*warning|skipp(ed|ing)|ignoring|falling back|using defaults?)\b")
# Anything in quotes, and any other word that looks like a path or stands before the system's own words.
_NAME = re.compile(
    r"""['"`‘]([^'"`’\n]+)['"`’]|([^\s'"`:,;()]*[./][^\s'"`:,;()]*[\w/]|[\w-]+(?=: [Nn]o such file))"""  # noqa: RUF001
)
_PYTHON_IMPORT = re.compile(r"No module named '?([\w.]+)|cannot import name '(\w+)' from '([\w.]+)'")
_NODE_IMPORT = re.compile(r"""(?:find (?:module|package)|resolve(?: import)?|load url) ['"]?([^\s'"]+)""")
_DISTRUST = re.compile(r"(?i)not trusted|untrusted|is blocked\. Run")
_DENIED_HERE = re.compile(r"(?<!\S)'[^/'][^']*': Permission denied|Permission denied: '[^/']")
_UNSET = re.compile(r"(?i)KeyError|not (set|defined|found)|undefined|unbound|required|missing|must be|^\w+$")
_VARIABLE = re.compile(r"^(?:export +)?([A-Z][A-Z\d_]+) *=", re.MULTILINE)
_LOCAL_SETTINGS = re.compile(r"\.env(\..+)?|.+\.env|\.?(?P<tool>\w+)\.local\.\w+")
_SUFFIXES = ("", ".py", ".js", ".json", ".ts")
_LINES_READ = 50


def lack_in(output: str, checkout: Path, tree: Path, settings: Settings) -> str:
    """The cause and its fix, or nothing."""
    lines = [line[:2000].replace("\0", " ") for line in without_terminal_codes(output).splitlines()]
    causes = _Failure(list(dict.fromkeys(lines)), checkout, tree, settings).causes()
    return next(filter(None, causes), "")


@dataclass
class _Failure:
    lines: list[str]
    checkout: Path
    tree: Path
    settings: Settings

    def causes(self) -> Iterator[str]:
        for line in self.lines:
            if self.tree.name in line and _DISTRUST.search(line):
                yield (
                    f"A tool trusts your checkout's path, and not the run's: {line.strip()[:300]}\n"
                    f"Have it trust all that is below {printable(str(self.tree.parent))}."
                )
        errors = [line for line in self.lines if not _PASSED_OVER.search(line)]
        missing = list(filter(_MISSING.search, errors))[:_LINES_READ]
        for name in dict.fromkeys(name for line in missing for name in self._readings(line)):
            path = os.path.relpath(os.path.realpath(self.tree / name), self.tree)
            if self._is_lacking(path):
                yield self._advice(path)
        yield from map(self._advice, self._local_settings(errors))
        yield from self._closed_neighbours()
        # npm links to a folder that is not there without a word, and then only a module's name is printed.
        words = {word for line in missing for word in re.findall(r"[\w@/.-]+", line)}
        far = named_outside(Git(self.checkout), self.checkout, self.settings) if words else set()
        yield out_of_reach(
            self.checkout, self.tree, (p for p in far if words & {p.name, node.published_as(p)})
        )

    @cached_property
    def _entries(self) -> list[str]:
        return outside_git(self.checkout)

    @cached_property
    def _package(self) -> Path:
        return Path(self.settings.package_folder)

    @cached_property
    def _starts(self) -> list[Path]:
        """A relative name may start from any folder, but only one above an entry can lead to that entry."""
        return sorted({Path(), *(parent for entry in self._entries for parent in Path(entry).parents)})

    @cached_property
    def _importers(self) -> list[Path]:
        """The folders of the tree's files that the output names."""
        words = {word for line in self.lines for word in re.findall(r"[^\s'\"`:,;()]+\.[cm]?[jt]sx?\b", line)}
        starts = {*self._starts, self._package}
        files = (self.tree / start / word.removeprefix("//") for word in words for start in starts)
        return sorted({file.parent for file in files if self.tree in file.parents and os.path.lexists(file)})

    @cached_property
    def _sites(self) -> list[Path]:
        folders = (self.checkout / entry for entry in self._entries if entry.endswith("/"))
        sites = (site for folder in folders for site in folder.glob("lib/*/site-packages"))
        return [site.relative_to(self.checkout) for site in sites]

    def _readings(self, line: str) -> Iterator[Path]:
        """The paths that the line may miss, as absolute ones or from the tree's top."""
        named = []
        for module, member, package in _PYTHON_IMPORT.findall(line):
            named.append(((module or f"{package}.{member}").replace(".", "/"), self._starts + self._sites))
        for module in _NODE_IMPORT.findall(line):
            installed = [start / "node_modules" for start in self._starts]
            named.append((module, self._importers if module.startswith(".") else installed))
        for name in [] if named else map("".join, _NAME.findall(line)):
            # A plain word may be an argument or a key that only shares its name with an ignored folder.
            if re.search(r"[./]", name) or _NO_FILE.search(line):
                upward = name.startswith(("/", "../"))
                named.append((name.removeprefix("//"), [Path(), self._package] if upward else self._starts))
        return (start / f"{name}{end}" for name, starts in named for start in starts for end in _SUFFIXES)

    def _local_settings(self, errors: list[str]) -> Iterator[str]:
        """Files such as .env are passed over in silence, so the output tells only of what they hold."""
        unset = {
            word for line in errors if _UNSET.search(line.lstrip("E ")) for word in re.findall(r"\w+", line)
        }
        for entry in self._entries:
            if (found := _LOCAL_SETTINGS.fullmatch(entry.rpartition("/")[2])) and self._is_lacking(entry):
                variables = set(_VARIABLE.findall(read_text(self.checkout / entry))).difference(os.environ)
                complains = found["tool"] and any(
                    line.startswith(f"{found['tool']} ERROR") for line in errors
                )
                if complains or variables & unset:
                    yield entry

    def _closed_neighbours(self) -> Iterator[str]:
        """A build in its own folder gives a refused file by a relative path, which names no place."""
        if not any(map(_DENIED_HERE.search, self.lines)):
            return
        for path in sorted(named_outside(Git(self.checkout), self.checkout, self.settings)):
            relative = os.path.relpath(path, self.checkout)
            spellings = (str(path), os.path.normpath(self.tree / relative))
            if path.is_dir() and any(each in line for each in spellings for line in self.lines):
                yield (
                    f"Its build writes to {printable(relative)}, which the sandbox keeps closed. "
                    f"To allow it, set `writable = [{_quoted(relative)}]` {self._in_top_config}."
                )

    @property
    def _in_top_config(self) -> str:
        return "in .foundry/config.toml" + " at the top of the checkout" * bool(self._package.name)

    def _is_lacking(self, path: str) -> bool:
        return os.path.lexists(self.checkout / path) and not os.path.exists(self.tree / path)  # noqa: PTH110

    def _advice(self, path: str) -> str:
        config = self._in_top_config
        if path.startswith("../"):
            outside = Path(os.path.normpath(self.checkout / path))
            if outside.is_relative_to(self.checkout):
                return ""
            if name := neighbour_name(self.checkout, outside):
                needs = f"It needs ../{printable(name)}, which is beside your checkout."
                return f"{needs} Set `beside = [{_quoted(name)}]` {config}."
            return out_of_reach(self.checkout, self.tree, [outside])
        entry = next((each for each in self._entries if f"{path}/".startswith(f"{each.rstrip('/')}/")), None)
        if entry is None:
            return ""
        lacks = f"It needs {printable(path)}, which is in your checkout but not in git."
        own = f"in {printable(str(self._package / '.foundry/config.toml'))}"
        if is_remade(self.checkout, entry, ()):
            return f"{lacks} Declare it as a dependency of the tests, or have `setup` install it, {own}."
        # A copy would stay as it is, whatever the work does to its sources.
        if Path(entry).name in (*BUILD_FOLDERS, "lib") and (setup := self._setup_that_builds(path)):
            return f"{lacks} To build it in each tree, set `setup = {_quoted(setup)}` {own}."
        if Path(entry).name in BUILD_FOLDERS or is_compiler_output(self.checkout, path):
            return f"{lacks} Add the command that builds it to `setup`, {own}."
        return f"{lacks} Commit it, have `setup` make it, or set `copy = [{_quoted(f'/{entry}')}]` {config}."

    def _setup_that_builds(self, path: str) -> str | None:
        start, package = self.tree / self._package, self.settings.package
        build = node.build_command(self.tree, self.tree / path, start)
        setup = inside(start, self.tree, command_line(self.settings.setup or ""))
        if package and "setup" in package.own.detected:
            found = detect_project(self.tree, package=package.folder, from_package=True)
            setup = command_line(found.setup) if found.setup else setup
        return all_of([setup, build]) if build and build not in (setup or "") else None


def _quoted(text: str) -> str:
    return json.dumps(printable(text), ensure_ascii=False)
