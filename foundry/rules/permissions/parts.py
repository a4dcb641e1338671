"""Follows a command line through its wrappers, inner shells and changes of folder, to what it runs."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from foundry.rules.permissions import programs
from foundry.rules.permissions.programs import Words
from foundry.rules.permissions.risks import split_git
from foundry.rules.permissions.shell import UNKNOWN, Script, Simple, parse

DEVICE = re.compile(r"/dev/(null|zero|tty|stdin|stdout|stderr|fd/\d+)")
_MAX_NESTING = 10


@dataclass(frozen=True)
class Part:
    """One command of a line. Paths are absolute and not collapsed, and `cwd` is None if it is unknown.

    `layers` is the command as written, then what each of its wrappers runs.
    """

    layers: tuple[Words, ...]
    cwd: str | None
    mentions: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    removes: tuple[str, ...] = ()
    unreadable: bool = False

    @property
    def only_moves(self) -> bool:
        return len(self.layers) == 1 and programs.program(self.layers[0]) in ("cd", "pushd", "popd")


def parts_of(line: str, cwd: str, home: str) -> list[Part]:
    return list(_Shell(cwd, home).run(parse(line, home)))


@dataclass
class _Shell:
    cwd: str | None
    home: str
    nesting: int = 0
    previous: str | None = None

    def run(self, script: Script) -> Iterator[Part]:
        for item in script:
            if isinstance(item, list):
                yield from _Shell(self.cwd, self.home, self.nesting).run(item)
            elif item.unreadable or self.nesting > _MAX_NESTING:
                yield Part((tuple(item.words),), self.cwd, unreadable=True)
            else:
                yield from self.command(item)

    def command(self, command: Simple) -> Iterator[Part]:
        layers = [programs.without_assignments(tuple(command.words))]
        while (inner := programs.wrapped(layers[-1])) and len(layers) <= _MAX_NESTING:
            layers.append(inner)
        words = layers[-1]
        name = programs.program(words)
        script = programs.inline_script(words, command.stdin)
        cwd = self.folder_for(layers)
        # Printed text is no path, and a script is judged by its own parts.
        is_text = script is not None or name in ("echo", "printf")
        named = command.words[: len(command.words) - len(words)] if is_text else command.words
        part = Part(
            tuple(layers),
            cwd,
            mentions=_paths(self.cwd, [*_path_like(named), *command.inputs]),
            writes=_paths(self.cwd, command.outputs) + _paths(cwd, programs.files_written(words)),
            removes=_paths(cwd, programs.files_removed(words)),
            unreadable=bool(inner) or UNKNOWN in name,
        )
        # A bare `bash -c` is only how some agents spell every command.
        if script is None or len(layers) > 1 or part.writes or part.mentions:
            yield part
        nested = _Shell(cwd, self.home, self.nesting + 1)
        if script is not None:
            yield from nested.run(parse(script, self.home))
        elif name == "find":
            yield from nested.run([Simple(list(found)) for found in programs.run_by_find(words)])
        elif name in ("cd", "pushd", "popd"):
            self.cwd, self.previous = cwd, self.cwd

    def folder_for(self, layers: list[Words]) -> str | None:
        """The folder that a command acts in, or that it moves to."""
        cwd = self.cwd
        for words in layers:
            name, arguments = programs.program(words), words[1:]
            folders: Words = ()
            if name == "popd" or (name == "cd" and arguments == ("-",)):
                return self.previous
            if name in ("cd", "pushd"):
                folders = programs.operands(arguments)[:1] or (self.home or UNKNOWN,)
            elif name == "git":
                options = split_git(arguments)[0]
                folders = tuple(options[at + 1] for at, word in enumerate(options[:-1]) if word == "-C")
            elif name == "env":
                options = arguments[: len(arguments) - len(programs.wrapped(words))]
                folders = (programs.value_of(options, "-C --chdir") or "",)
            for folder in filter(None, folders):
                cwd = None if UNKNOWN in folder else next(iter(_paths(cwd, [folder])), None)
        return cwd


def _path_like(words: list[str]) -> Iterator[str]:
    """Whatever may be a path, also in `--file=PATH`, `-IPATH` and `NAME=PATH:PATH`."""
    for word in words:
        for piece in dict.fromkeys([word, *re.split(r"[=:]|^-\w(?=/)", word)]):
            if ("/" in piece or piece == "..") and "\n" not in piece:
                yield piece


def _paths(cwd: str | None, words: Iterable[str]) -> tuple[str, ...]:
    """The words whose place can be told, as absolute paths. An unknown ending becomes a wildcard."""
    paths = []
    for word in words:
        known, unknown, _ = word.partition(UNKNOWN)
        if known and not DEVICE.fullmatch(word) and (cwd or known.startswith("/")):
            paths.append(posixpath.join(cwd or "/", known + "*" if unknown else known))
    return tuple(paths)
