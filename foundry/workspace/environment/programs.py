"""Whether a command's programs can be found, judged without running it.

A false alarm would stop a good run, so judging ends at the first thing that could change the
answer: shell syntax beyond simple commands, or a program that might install the next one. That is
why the parser of the permission rules does not serve: it must read on, past `||` and the like.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from pathlib import Path

from foundry.events.values import Command

_TOKEN = re.compile(
    r"""[ \t]+|\\\n|\#.*
    |(?P<token>&&|\|\||<<|\d*(?:[<>]&|>>|>\||[<>])|[;&|()\n]
      |(?:[^\s;&|()<>'"\\]|\\[\s\S]|'[^']*'|"(?:[^"\\]|\\[\s\S])*")+
      |[\s\S])""",
    re.VERBOSE,
)
_REDIRECTION = re.compile(r"\d*[<>]")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_EXPANDS = re.compile(r"[$*?\[{]|^~|[=:]~")
_BEYOND_SIMPLE = {"||", "<<", "'", '"', "\\"}
_PLAIN_BUILTINS = {":", "[", "echo", "false", "printf", "pwd", "set", "test", "true", "umask", "wait"}
_OTHER_BUILTINS = {
    *("!", ".", "[[", "alias", "bg", "break", "builtin", "case", "command", "continue", "declare", "eval"),
    *("exit", "export", "fg", "for", "function", "getopts", "hash", "if", "jobs", "kill", "let", "local"),
    *("popd", "pushd", "read", "readonly", "return", "select", "shift", "shopt", "source", "time", "times"),
    *("trap", "type", "typeset", "ulimit", "unalias", "unset", "until", "while"),
}
_INSTALL_NOTHING = {
    *("black", "cat", "diff", "eslint", "flake8", "grep", "head", "isort", "jest", "ls", "mypy", "prettier"),
    *("pylint", "pytest", "ruff", "sleep", "sort", "tail", "tsc", "unittest", "vitest", "wc"),
}
_NO_MODULE = 42
_FIND_MODULE = f"import sys, importlib.util as u; sys.exit(0 if u.find_spec(sys.argv[1]) else {_NO_MODULE})"


def missing_programs(
    command: Command,
    env: Mapping[str, str],
    cwd: Path,
    *,
    may_be_created: bool = False,
    hidden: Callable[[Path], bool] = lambda _: False,
) -> list[str]:
    """A sentence for each program that is missing. `may_be_created` excuses relative paths.

    A file that is `hidden` will not be there when the command runs.
    """
    search = _Search(dict(env), cwd, may_be_created, hidden)
    if isinstance(command, str):
        for pipeline in _pipelines(command):
            settled = [search.shell_command(words) for words in pipeline]
            if not all(settled):
                break
    else:
        search.program(list(command), search.env)
    return list(dict.fromkeys(search.missing))


def _pipelines(script: str) -> Iterator[list[list[str]]]:
    """The script's leading pipelines, each a list of commands, whose words still have their quotes."""
    tokens = [found["token"] for found in _TOKEN.finditer(script) if found["token"]]
    # A line that ends in an operator goes on.
    tokens = [
        token
        for before, token in zip(["", *tokens], tokens, strict=False)
        if not (token == "\n" and before in ("&&", "|"))
    ]
    for statement in _split(tokens, ";", "\n"):
        if any(
            token in _BEYOND_SIMPLE or token == "&" or "`" in token or "$(" in token for token in statement
        ):
            return
        for pipeline in _split(statement, "&&"):
            yield _split(pipeline, "|")


def _split(tokens: list[str], *separators: str) -> list[list[str]]:
    return [list(group) for skip, group in groupby(tokens, separators.__contains__) if not skip]


class _Search:
    """Each method says whether what follows the command can still be judged."""

    def __init__(
        self, env: dict[str, str], cwd: Path, may_be_created: bool, hidden: Callable[[Path], bool]
    ) -> None:
        self.env, self.cwd, self.may_be_created, self.hidden = env, cwd, may_be_created, hidden
        self.missing: list[str] = []
        # The folder that each open subshell began in.
        self._outer: list[Path] = []

    def shell_command(self, tokens: list[str]) -> bool:
        if tokens[:1] == ["("]:
            self._outer.append(self.cwd)
            return self.shell_command(tokens[1:])
        if tokens[-1:] == [")"] and self._outer:
            is_settled = not tokens[:-1] or self.shell_command(tokens[:-1])
            self.cwd = self._outer.pop() if self._outer else self.cwd
            return is_settled
        if "(" in tokens or ")" in tokens:
            return False
        words = [
            token
            for before, token in zip(["", *tokens], tokens, strict=False)
            if not _REDIRECTION.match(token) and not _REDIRECTION.match(before)
        ]
        writes_files = len(words) < len(tokens)
        env = dict(self.env)
        while words and (_ASSIGNMENT.match(words[0]) or words[0] in ("exec", "env")):
            word = words.pop(0)
            if _EXPANDS.search(word):
                return False
            if "=" in word:
                name, _, env[name] = _unquote(word).partition("=")
        if not words or words[0].startswith("-") or words[0] in _OTHER_BUILTINS:
            return False
        if words[0] in _PLAIN_BUILTINS:
            return not writes_files
        if words[0] == "cd":
            return len(words) == 2 and not _EXPANDS.search(words[1]) and self._enter(_unquote(words[1]))
        if _EXPANDS.search(words[0]):
            return False
        return self.program([_unquote(word) for word in words], env) and not writes_files

    def _enter(self, folder: str) -> bool:
        self.cwd /= folder
        return os.access(self.cwd, os.X_OK)

    def program(self, argv: list[str], env: dict[str, str]) -> bool:
        while argv and (Path(argv[0]).name == "env" or _ASSIGNMENT.match(argv[0])):
            name, assigns, value = argv.pop(0).partition("=")
            env = env | {name: value} if assigns else env
        if not argv or argv[0].startswith("-"):
            return False
        name = argv[0]
        folders = [""] if "/" in name else os.get_exec_path(env)
        candidates = (self.cwd / folder / name for folder in folders)
        found = next((each for each in candidates if shutil.which(each) and not self.hidden(each)), None)
        if not found:
            return self._report(name)
        if re.fullmatch(r"python[\d.]*", Path(name).name) and len(argv) > 2 and argv[1] == "-m":
            return self._module(name, str(found), argv[2].partition(".")[0], env)
        return name in _INSTALL_NOTHING

    def _report(self, name: str) -> bool:
        if "/" not in name:
            self.missing.append(f"`{name}` is not on PATH. Install it, or have `setup` install it.")
        elif self.may_be_created and not name.startswith("/"):
            return False
        elif os.path.lexists(self.cwd / name) and not self.hidden(self.cwd / name):
            self.missing.append(f"`{name}` is not executable. Run `chmod +x` on it, and commit that.")
        elif name.startswith("/"):
            self.missing.append(f"`{name}` does not exist. Install it, or correct the path.")
        else:
            self.missing.append(
                f"`{name}` is not in the worktree. Commit it, list it in `copy`, or have `setup` make it."
            )
        return True

    def _module(self, name: str, python: str, module: str, env: dict[str, str]) -> bool:
        if not module.isidentifier():
            return False
        try:
            answer = subprocess.run(
                [python, "-c", _FIND_MODULE, module],
                cwd=self.cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=30,
            )
        except (OSError, subprocess.TimeoutExpired):
            return False
        if answer.returncode != _NO_MODULE:
            return module in _INSTALL_NOTHING
        self.missing.append(
            f"`{name}` has no module `{module}`. Install it in your virtualenv, or have `setup` install it."
        )
        return True


def _unquote(word: str) -> str:
    return "".join(shlex.split(word.replace("\\\n", "")))
