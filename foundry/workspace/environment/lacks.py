"""Why a command that works in the user's checkout has failed in a fresh tree, going by what it printed."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from foundry.events.spec import Settings
from foundry.text import printable
from foundry.workspace.environment.neighbours import named_outside, neighbour_name, out_of_reach
from foundry.workspace.git import Git
from foundry.workspace.untracked import is_cache
from foundry.workspace.user_checkout import outside_git

_MISSING = re.compile(
    r"(?i)no such file|ENOENT|not ?found|no module named|(does not|doesn't) exist|missing|no rule to make"
    r"|(can ?not|can't|could ?not|couldn't|unable to|failed to) (find|open|read|load|resolve|import)"
)
# Anything in quotes, and any other word that looks like a path.
_NAME = re.compile(r"""['"`‘]([^'"`’\n]+)['"`’]|([^\s'"`:,;()]*[./][^\s'"`:,;()]*[\w/])""")  # noqa: RUF001
_MODULE = re.compile(r"No module named '?([\w.]+)|cannot import name '(\w+)' from '([\w.]+)'")
_DISTRUST = re.compile(
    r"(?i)(is|are) not trusted|untrusted (config|director|folder|path|workspace)|is blocked\. Run"
)
_SUFFIXES = ("", ".py", ".js", ".json", ".ts")
_LINES_READ = 50
_CONFIG = "in .foundry/config.toml"


def lack_in(output: str, checkout: Path, tree: Path, settings: Settings) -> str:
    """The cause and its fix, or nothing."""
    if distrust := next(filter(_DISTRUST.search, output.splitlines()), None):
        return (
            f"A tool trusts your checkout's path, and not the run's: {distrust.strip()[:300]}\n"
            f"Have it trust all that is below {printable(str(tree.parent))}."
        )
    lines = [line[:2000] for line in output.splitlines() if _MISSING.search(line)][:_LINES_READ]
    entries = outside_git(checkout) if lines else []
    # A relative name may start from any folder, but only one above an entry can lead to that entry.
    starts = sorted({Path(), *(parent for entry in entries for parent in Path(entry).parents)})
    for name in dict.fromkeys(name for line in lines for name in _names(line)):
        for path in _readings(name, tree, starts):
            is_lacking = os.path.lexists(checkout / path) and not os.path.exists(tree / path)  # noqa: PTH110
            if is_lacking and (advice := _advice(path, checkout, tree, entries)):
                return advice
    # npm links to a folder that is not there without a word, and then only a module's name is printed.
    return out_of_reach(checkout, tree, named_outside(Git(checkout), checkout, settings))


def _names(line: str) -> Iterator[str]:
    for module, member, package in _MODULE.findall(line):
        yield (module or f"{package}.{member}").replace(".", "/")
    yield from (
        (quoted or bare).removeprefix("//") for quoted, bare in _NAME.findall(line.replace("\0", " "))
    )


def _readings(name: str, tree: Path, starts: list[Path]) -> Iterator[str]:
    """The paths, from the tree's top, that a name may mean. It may be a link, or lack its suffix."""
    for start in [Path()] if name.startswith(("/", "../")) else starts:
        for suffix in _SUFFIXES:
            yield os.path.relpath(os.path.realpath(tree / start / f"{name}{suffix}"), tree)


def _advice(path: str, checkout: Path, tree: Path, entries: list[str]) -> str:
    if path.startswith("../"):
        outside = Path(os.path.normpath(checkout / path))
        if outside.is_relative_to(checkout):
            return ""
        if name := neighbour_name(checkout, outside):
            needs = f"It needs ../{printable(name)}, which is beside your checkout."
            return f"{needs} Set `beside = {_listing(name)}` {_CONFIG}."
        return out_of_reach(checkout, tree, [outside])
    entry = next((each for each in entries if f"{path}/".startswith(f"{each.rstrip('/')}/")), None)
    if entry is None:
        return ""
    lacks = f"It needs {printable(path)}, which is in your checkout but not in git."
    if is_cache(entry):
        return f"{lacks} Have `setup` install it, {_CONFIG}."
    return f"{lacks} Commit it, have `setup` make it, or set `copy = {_listing(f'/{entry}')}` {_CONFIG}."


def _listing(name: str) -> str:
    return json.dumps([printable(name)], ensure_ascii=False)
