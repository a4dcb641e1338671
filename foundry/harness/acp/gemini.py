"""Gemini CLI's trust in a folder, and its policy: how to make it ask about all that it does not deny.

The rule that makes it ask must outrank the user's rules to allow, and so it outranks their denials too.
Those are therefore stated again above it.
"""

import os
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct, convert, to_builtins
from msgspec.structs import replace

from foundry.harness.acp.frames import dig
from foundry.harness.acp.settings_files import parse, reading, saved, text_of
from foundry.home import home_of

_ASKING = Path(__file__).with_name("gemini-policy.toml")
_TRUST = "GEMINI_CLI_TRUST_WORKSPACE"
_SHELL = "run_shell_command"
_SYSTEM = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
# Gemini CLI's tiers. A rule's priority, from 0 to 999, counts within its tier.
_PROJECT, _USER, _ADMIN = 3000, 4000, 5000
_HIGHEST = 999


class _Rule(Struct, rename="camel", omit_defaults=True):
    tool_name: str | list[str]
    decision: str
    priority: int
    args_pattern: str | None = None
    command_prefix: str | list[str] | None = None
    command_regex: str | None = None
    mcp_name: str | None = None
    subagent: str | None = None
    modes: list[str] | None = None
    interactive: bool | None = None
    tool_annotations: dict[str, object] | None = None
    deny_message: str | None = None

    @property
    def tools(self) -> list[str]:
        return [self.tool_name] if isinstance(self.tool_name, str) else self.tool_name


class _Tools(Struct, rename="camel"):
    exclude: list[str] = []
    confirmation_required: list[str] = []
    allowed: list[str] = []
    core: list[str] | None = None


class _Settings(Struct, rename="camel"):
    tools: _Tools | None = None
    policy_paths: list[str] = []
    admin_policy_paths: list[str] = []


def arguments(environ: Mapping[str, str], cwd: Path) -> tuple[str, ...]:
    denials = _restated([rule for rule in _users_rules(environ, cwd) if not rule.mcp_name])
    policies = [_ASKING, _saved(denials)] if denials else [_ASKING]
    return tuple(word for policy in policies for word in ("--admin-policy", str(policy)))


def trust(environ: Mapping[str, str], checkout: Path, worktree: Path) -> dict[str, str]:
    """It reads a folder's GEMINI.md and settings only if it trusts that path."""
    if environ.get(_TRUST) in ("true", "false"):
        return {}
    home, defaults, system = _places(environ)
    enabled: object = True
    for path in (defaults, home / ".gemini/settings.json", system):
        with reading(path, "Gemini CLI"):
            stated = dig(parse(text_of(path)), "security", "folderTrust", "enabled")
        enabled = enabled if stated is None else stated
    path = Path(environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or home / ".gemini/trustedFolders.json")
    with reading(path, "Gemini CLI"):
        rules = convert(parse(text_of(path)), dict[str, str])
    verdict = _is_trusted(checkout, rules)
    return {_TRUST: str(bool(verdict)).lower()} if enabled and verdict != _is_trusted(worktree, rules) else {}


def _is_trusted(folder: Path, rules: dict[str, str]) -> bool | None:
    """The longest rule that covers it decides."""
    covering = (
        name
        for name, level in rules.items()
        if folder.is_relative_to((Path(name).parent if level == "TRUST_PARENT" else Path(name)).resolve())
    )
    longest = max(covering, key=len, default=None)
    return None if longest is None else rules[longest] in ("TRUST_FOLDER", "TRUST_PARENT")


def _places(environ: Mapping[str, str]) -> tuple[Path, Path, Path]:
    """Its home folder, the system's defaults, and the system's settings, which overrule the user's."""
    home = Path(environ.get("GEMINI_CLI_HOME") or home_of(environ))
    system = Path(environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or f"{_SYSTEM}/settings.json")
    defaults = Path(environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.parent / "system-defaults.json")
    return home, defaults, system


def _users_rules(environ: Mapping[str, str], cwd: Path) -> Iterator[_Rule]:
    """With their tier added to their priority."""
    home, defaults, system = _places(environ)
    # A project may be untrusted, so in its lower tier it can add denials and lift none of the user's.
    for tier, root, others in ((_USER, home, [defaults, system]), (_PROJECT, cwd, [])):
        policies: list[str] = []
        for path in (root / ".gemini/settings.json", *others):
            with reading(path, "Gemini CLI"):
                settings = convert(parse(text_of(path)), _Settings)
            yield from _listed_rules(settings.tools or _Tools(), tier)
            policies += settings.policy_paths
            for name in settings.admin_policy_paths:
                yield from _policy_rules(_located(name, home, cwd), _ADMIN if tier == _USER else tier)
        for path in [_located(name, home, cwd) for name in policies] or [root / ".gemini/policies"]:
            yield from _policy_rules(path, tier)


def _located(name: str, home: Path, cwd: Path) -> Path:
    name = os.path.expandvars(name)
    return home / name[2:] if name.startswith("~/") else cwd / name


def _policy_rules(path: Path, tier: int) -> list[_Rule]:
    rules: list[_Rule] = []
    for file in sorted(path.glob("*.toml")) if path.is_dir() else [path]:
        with reading(file, "Gemini CLI"):
            rules += convert(tomllib.loads(text_of(file)).get("rule", []), list[_Rule])
    return [replace(rule, priority=tier + rule.priority) for rule in rules]


def _listed_rules(tools: _Tools, tier: int) -> Iterator[_Rule]:
    """The lists in the settings, at the priorities that Gemini CLI gives them."""
    yield from (_listed(entry, "deny", _USER + 400) for entry in tools.exclude)
    yield from (_listed(entry, "ask_user", tier + 350) for entry in tools.confirmation_required)
    allowed = [_listed(entry, "allow", tier + 300) for entry in tools.allowed]
    yield from allowed
    if any(rule.command_prefix for rule in allowed):
        yield _Rule(_SHELL, "deny", tier + 290)
    if tools.core is not None:
        yield from (_listed(entry, "allow", tier + 250) for entry in tools.core)
        yield _Rule("*", "deny", tier + 240)


def _listed(entry: str, decision: str, priority: int) -> _Rule:
    """From `tool` or `run_shell_command(prefix)`."""
    narrowed = re.fullmatch(r"([\w-]+)\((.*)\)", entry)
    tool, prefix = narrowed.groups() if narrowed else (entry, None)
    tool = _SHELL if tool == "ShellTool" else tool
    return _Rule(tool, decision, priority, command_prefix=prefix if tool == _SHELL else None)


def _restated(rules: list[_Rule]) -> list[_Rule]:
    """Each tool's denials and the exceptions to them, in their order. An exception is asked about."""
    rules.sort(key=lambda rule: -rule.priority)
    asked = [tool for rule in _policy_rules(_ASKING, 0) for tool in rule.tools]
    denied = [tool for rule in rules if rule.decision == "deny" for tool in rule.tools if "*" not in tool]
    restated: list[_Rule] = []
    for tool in dict.fromkeys(asked + denied):
        matching = [rule for rule in rules if {tool, "*"} & set(rule.tools)]
        while matching and matching[-1].decision != "deny":
            matching.pop()
        for rank, rule in enumerate(matching):
            decision = "deny" if rule.decision == "deny" else "ask_user"
            # Of equal priorities, the first in the file wins.
            priority = max(_HIGHEST - rank, 1)
            restated.append(replace(rule, tool_name=tool, decision=decision, priority=priority))
    return restated


def _saved(rules: list[_Rule]) -> Path:
    import tomlkit

    return saved("gemini", tomlkit.dumps({"rule": to_builtins(rules)}), ".toml")
