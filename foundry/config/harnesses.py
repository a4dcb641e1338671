"""The builtin harnesses, and how the configuration adds to them."""

import shlex
import shutil
import sys
from collections.abc import Mapping

from foundry.config.mistakes import Where
from foundry.config.schema import HarnessTable
from foundry.config.values import check_command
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

# In order of preference: with none configured, the first that is installed is used.
_DETECTED = (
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

BUILTIN_HARNESSES = {harness.name: harness for harness in (*_DETECTED, *_ONLY_BY_NAME)}


def first_installed(harnesses: Mapping[str, Harness]) -> Harness:
    candidates = [harnesses[harness.name] for harness in _DETECTED]
    return next((harness for harness in candidates if shutil.which(harness.command[0])), candidates[0])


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
    same_program = below is not None and below.command[0] == command[0]
    return Harness(name, protocol, command, below.install if below and same_program else "")
