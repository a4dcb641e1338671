"""What common programs do with their arguments: which run another command, and which write files."""

import posixpath
import re
from itertools import dropwhile, takewhile

from foundry.rules.permissions.shell import ASSIGNMENT, UNKNOWN

Words = tuple[str, ...]

SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}

# Each program that runs the rest of its line, with those of its options that take a value.
_WRAPPERS = {
    "builtin": "",
    "bundle exec": "",
    "bunx": "-p --package",
    "command": "",
    "doas": "-u",
    "env": "-u --unset -C --chdir",
    "exec": "-a",
    "nice": "-n",
    "nohup": "",
    "npm exec": "-p --package -w --workspace",
    "npx": "-p --package",
    "pipenv run": "",
    "pipx run": "--spec --python",
    "pnpm dlx": "--package",
    "pnpm exec": "",
    "poetry run": "",
    "python -m": "",
    "setsid": "",
    "stdbuf": "-i -o -e",
    "sudo": "-u -g -p",
    "time": "-f -o",
    "timeout": "-k -s --kill-after --signal",
    "uv run": "-p --python -w --with --extra --group --package --project --directory --env-file",
    "uvx": "-p --python --with --from",
    "xargs": "-a -d -E -I -L -n -P -s",
}


def program(words: Words) -> str:
    """The bare name of the program: `python` for /usr/bin/python3.12, and `vsce` for vsce@latest."""
    name = posixpath.basename(words[0]) if words else ""
    return re.sub(r"(?<=^python)[\d.]+$|(?<=.)@.*", "", name)


def after_options(arguments: Words, valued: str = "") -> Words:
    """The arguments from the first operand on. `valued` lists the options that take a value."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        if arguments[at] == "--":
            return arguments[at + 1 :]
        at += 2 if arguments[at] in valued.split() else 1
    return arguments[at:]


def operands(arguments: Words, valued: str = "") -> Words:
    """The arguments that are neither options nor their values, wherever they stand."""
    found = []
    rest = iter(arguments)
    for argument in rest:
        if argument == "--":
            found += list(rest)
        elif argument in valued.split():
            next(rest, None)
        elif not argument.startswith("-"):
            found.append(argument)
    return tuple(found)


def has_option(arguments: Words, options: str) -> bool:
    """Whether one of `options` is given, also as in `--name=value` or in a cluster such as `-rf`."""
    given = set()
    for argument in takewhile(lambda word: word != "--", arguments):
        given.add(argument.partition("=")[0])
        if cluster := re.match(r"-([A-Za-z]+)", argument):
            given.update(f"-{letter}" for letter in cluster[1])
    return not given.isdisjoint(options.split())


def value_of(arguments: Words, options: str) -> str | None:
    for argument, following in zip(arguments, (*arguments[1:], None), strict=False):
        name, equals, value = argument.partition("=")
        if name in options.split():
            return value if equals else following
    return None


def without_assignments(words: Words) -> Words:
    return tuple(dropwhile(ASSIGNMENT.fullmatch, words))


def wrapped(words: Words) -> Words:
    """The command that a wrapper such as `env` or `uv run` runs, or nothing."""
    name, arguments = program(words), words[1:]
    if arguments and f"{name} {arguments[0]}" in _WRAPPERS:
        name, arguments = f"{name} {arguments[0]}", arguments[1:]
    if name not in _WRAPPERS or (name == "command" and has_option(arguments[:1], "-v -V")):
        return ()
    inner = after_options(arguments, _WRAPPERS[name])
    if name == "xargs" and inner:
        return (*inner, UNKNOWN)
    return without_assignments(inner[1:] if name == "timeout" else inner)


def run_by_find(words: Words) -> list[Words]:
    rest = iter(words)
    return [
        tuple(takewhile(lambda word: word not in (";", "+"), rest))
        for word in rest
        if word in ("-exec", "-execdir", "-ok", "-okdir")
    ]


def inline_script(words: Words, stdin: str | None) -> str | None:
    """The shell code that a shell or `eval` is given, if any. It is UNKNOWN when it comes from a pipe."""
    name, arguments = program(words), words[1:]
    if name == "eval":
        return " ".join(arguments)
    if name not in SHELLS or has_option(arguments[:1], "--version --help -n"):
        return None
    rest = after_options(tuple("-o" if re.fullmatch(r"-[a-z]+o", word) else word for word in arguments), "-o")
    options = arguments[: len(arguments) - len(rest)]
    if has_option(options, "-c"):
        return rest[0] if rest else None
    if rest and not has_option(options, "-s"):
        return None
    return UNKNOWN if stdin is None else stdin


def files_written(words: Words) -> Words:
    """The files whose content a plain writer changes, through a symlink if they are one."""
    name, arguments = program(words), words[1:]
    if name in ("tee", "touch", "truncate"):
        return operands(arguments, "" if name == "tee" else "-d -r -s -t")
    if name == "sed" and has_option(arguments, "-i --in-place"):
        # BSD sed takes the backup suffix as an argument of its own, usually an empty one.
        found = operands(tuple(filter(None, arguments)), "-e -f --expression --file")
        found = found[1:] if found[:1] == (".bak",) else found
        return found if has_option(arguments, "-e -f --expression --file") else found[1:]
    if name not in ("cp", "mv"):
        return ()
    sources, target = _sources_and_target(arguments)
    if target is None or not sources:
        return ()
    if len(sources) > 1 or posixpath.basename(target) in ("", ".", ".."):
        return tuple(posixpath.join(target, posixpath.basename(source.rstrip("/"))) for source in sources)
    return (target,)


def files_removed(words: Words) -> Words:
    """The names that a command takes away. A symlink among them goes itself, and its target stays."""
    name = program(words)
    if name == "mv":
        return _sources_and_target(words[1:])[0]
    return operands(words[1:]) if name in ("rm", "rmdir", "unlink") else ()


def _sources_and_target(arguments: Words) -> tuple[Words, str | None]:
    found = operands(arguments, "-t --target-directory")
    if folder := value_of(arguments, "-t --target-directory"):
        return found, folder + "/"
    return found[:-1], found[-1] if found else None
