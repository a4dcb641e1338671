"""OpenCode's configuration: where it is kept, and how to make it ask."""

import json
import re
from collections.abc import Mapping

from foundry.errors import FoundryError
from foundry.harness.framing import Json

AGENT = "build"
CONFIG_FILES = tuple(f"{folder}opencode.{end}" for folder in ("", ".opencode/") for end in ("json", "jsonc"))

_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_ASKED = ("edit", "bash", "webfetch", "external_directory")
_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")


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
