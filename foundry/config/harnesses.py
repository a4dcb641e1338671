"""The builtin harnesses, and how the configuration adds to them."""

import re
import shlex
import shutil
import sys
from pathlib import Path

from foundry.config.schema import HarnessTable
from foundry.config.validation import Where, check_command
from foundry.events.spec import Harness

_DROID_ARGUMENTS = (("exec",), ("--input-format", "stream-jsonrpc"), ("--output-format", "stream-jsonrpc"))


def _speaking_droid(command: tuple[str, ...]) -> tuple[str, ...]:
    given = {word.partition("=")[0] for word in command[1:]}
    if {"--input-format", "--output-format"} <= given:
        return command
    return command + tuple(word for words in _DROID_ARGUMENTS if words[0] not in given for word in words)


def _from_npm(name: str, package: str, *command: str, reports_usd: bool) -> Harness:
    return Harness(name, "acp", command, f"Install it with `npm install -g {package}`.", reports_usd)


_INSTALL_DROID = "Install it with `curl -fsSL https://app.factory.ai/cli | sh`, then run `droid` to sign in."

# In order of preference, where none is configured.
DETECTED = (
    Harness("droid", "droid", _speaking_droid(("droid",)), _INSTALL_DROID, reports_usd=False),
    _from_npm("claude", "@agentclientprotocol/claude-agent-acp", "claude-agent-acp", reports_usd=True),
    _from_npm("codex", "@agentclientprotocol/codex-acp", "codex-acp", reports_usd=False),
    _from_npm("gemini", "@google/gemini-cli", "gemini", "--acp", reports_usd=False),
    _from_npm("opencode", "opencode-ai", "opencode", "acp", reports_usd=True),
)
_ONLY_BY_NAME = (
    Harness("droid-oneshot", "droid-oneshot", ("droid",), _INSTALL_DROID, reports_usd=False),
    Harness("scripted", "droid", (sys.executable, "-P", "-m", "foundry.testing.agent"), reports_usd=False),
)

BUILTIN_HARNESSES = {harness.name: harness for harness in (*DETECTED, *_ONLY_BY_NAME)}

# The programs that only adapt an agent to ACP, each with the agent's own program.
ADAPTERS = {"claude-agent-acp": "claude", "codex-acp": "codex"}
NODE_FOR_ADAPTERS = 22


# How a command names an ACP agent: as a program, or as a package for npx or node.
_ACP_PROGRAMS = {
    "claude": "claude-agent-acp|claude-code-acp",
    "codex": "codex-acp",
    "gemini": "gemini|gemini-cli",
    "opencode": "opencode|opencode-ai",
}
_RUNNERS = ("npx", "bunx", "pnpx", "pnpm", "npm", "yarn", "node", "bun", "env")


def program_in(command: tuple[str, ...]) -> str | None:
    """The builtin ACP harness whose program the command visibly runs."""
    # In any other command, a later word is an argument, as in `--model gemini`.
    words = command if command[0].rpartition("/")[2] in _RUNNERS else command[:1]
    for before, word in zip(("", *words), words, strict=False):
        if before.startswith("--") and before != "--yes":
            continue
        for name, programs in _ACP_PROGRAMS.items():
            if re.search(rf"(^|/)({programs})(@[^/]*|\.js|/dist/index\.js)?$", word):
                return name
    return None


def program_of(harness: Harness) -> str | None:
    """The builtin harness whose program this one runs, going by its command and else by its name."""
    if harness.protocol == "acp":
        return program_in(harness.command) or (harness.name if harness.name in _ACP_PROGRAMS else None)
    is_droid = harness.name in ("droid", "droid-oneshot") or harness.command[0].rpartition("/")[2] == "droid"
    return "droid" if is_droid else None


def locate(harness: Harness, root: Path, path: str | None = None) -> str | None:
    """Where its program is: below `root` if it is a relative path, else on `path` (by default PATH)."""
    program = harness.command[0]
    return shutil.which(str(root / program) if "/" in program else program, path=path)


def in_worktree(harness: Harness) -> bool:
    """An agent starts in the worktree, so a relative path can be judged only after setup."""
    return "/" in harness.command[0] and not harness.command[0].startswith("/")


def define_harness(name: str, table: HarnessTable, below: Harness | None, where: Where) -> Harness:
    """`below` is the harness of that name in a lower layer, which gives what the table leaves out."""
    protocol = table.protocol or (below.protocol if below else None)
    if protocol is None:
        raise where.mistake("the key 'protocol' is required: droid, droid-oneshot or acp.")
    if table.command is None:
        if below is None or below.protocol != protocol:
            raise where.mistake("the key 'command' is required.")
        return below
    try:
        command = tuple(shlex.split(table.command)) if isinstance(table.command, str) else table.command
    except ValueError as error:
        raise (where / "command").mistake(f"{error}. Write the command as a list.") from None
    check_command(command, where / "command")
    if protocol == "droid":
        command = _speaking_droid(command)
    harness = Harness(name, protocol, command)
    builtin = BUILTIN_HARNESSES.get(program_of(harness) or "")
    if builtin is None:
        return harness
    if protocol == "acp" and len(command) == 1 and program_in(command):
        command += builtin.command[1:]
    install = builtin.install if command[0] == builtin.command[0] else ""
    # A wrapper that only has a builtin's name may report otherwise.
    reports_usd = builtin.reports_usd if protocol != "acp" or program_in(command) else None
    return Harness(name, protocol, command, install, reports_usd)
