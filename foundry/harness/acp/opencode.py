"""OpenCode's configuration: making it ask, and undoing its edit of the project's own."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from foundry.errors import FoundryError
from foundry.harness.framing import Json

AGENT = "build"
CONFIG_FILES = tuple(f"{folder}opencode.{end}" for folder in ("", ".opencode/") for end in ("json", "jsonc"))

_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_ASKED = ("edit", "bash", "webfetch", "external_directory")
_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")
_STAMP = b'{\n  "$schema": "https://opencode.ai/config.json",'


def environment(environ: Mapping[str, str]) -> dict[str, str]:
    text = _LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", environ.get(_VARIABLE, "")))
    try:
        config = json.loads(text.strip() or "{}")
        shared = _rules(config)
        config["permission"] = _asking(shared)
        # An agent's own rules come last and win, whichever file they are in.
        agent = config.setdefault("agent", {}).setdefault(AGENT, {})
        agent["permission"] = _asking(shared | _rules(agent))
    except (ValueError, TypeError, AttributeError) as error:
        raise FoundryError(f"{_VARIABLE} is no OpenCode configuration ({error}). Mend or unset it.") from None
    return {_VARIABLE: json.dumps(config)}


def _rules(config: Json) -> Json:
    rules = config.get("permission", {})
    return {"*": rules} if isinstance(rules, str) else dict(rules)


def _asking(rules: Json) -> Json:
    """The last rule that matches wins, so ours go last. What the user denies stays denied."""
    ours: Json = {}
    for tool in _ASKED:
        rule = rules.get(tool, rules.get("*"))
        if isinstance(rule, dict):
            ours[tool] = {"*": "ask"} | {pattern: _unless_denied(each) for pattern, each in rule.items()}
        else:
            ours[tool] = _unless_denied(rule)
    # A subagent's requests are not passed on, so it would wait for ever.
    ours["task"] = "deny"
    return {tool: rule for tool, rule in rules.items() if tool not in ours} | ours


def _unless_denied(rule: object) -> str:
    return "deny" if rule == "deny" else "ask"


class SchemaStamps:
    """While it opens a session, OpenCode adds `$schema` to each configuration file that lacks it."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._before: dict[Path, bytes] = {}
        for path in filter(Path.is_file, paths):
            with suppress(OSError):
                self._before[path] = path.read_bytes()

    def remove(self) -> None:
        """Undoes that edit and no other. What cannot be undone is left to the check of the boundary."""
        for path, before in self._before.items():
            with suppress(OSError):
                if path.read_bytes() == _STAMP + before.partition(b"{")[2]:
                    path.write_bytes(before)
