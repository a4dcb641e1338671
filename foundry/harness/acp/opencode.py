"""OpenCode's configuration: where it is kept, and how to make it ask about all that it does not deny."""

import json
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import convert

from foundry.harness.acp.frames import dig
from foundry.harness.acp.settings_files import STRING, parse, reading, text_of
from foundry.harness.jsonrpc import Json
from foundry.home import home_of

AGENT = "build"
_NAMES = ("opencode.json", "opencode.jsonc")
CONFIG_FILES = tuple(f"{folder}{name}" for folder in ("", ".opencode/") for name in _NAMES)

_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_ASKED = ("edit", "bash", "webfetch", "external_directory")
_OPT_IN = '"modalities": {"input": ["text", "image"], "output": ["text"]}'
_PLACEHOLDER = re.compile(rf"{STRING}|\{{(?:env|file):[^}}]*\}}")
_FRONT_MATTER = re.compile(r"---\s*\n(.*?)\n---", re.DOTALL)
_ENTRY = re.compile(r"""^( *)(["']?)([^#\s].*?)\2:(?: +["']?(\w+).*)? *$""", re.MULTILINE)

# By tool, either a decision or one for each pattern. The last rule that matches wins.
Rules = dict[str, str | dict[str, str]]


def environment(environ: Mapping[str, str], cwd: Path) -> dict[str, str]:
    known: Json = {}
    for path in _files(environ, cwd):
        with reading(path, "OpenCode"):
            known = _merged(known, _rules_in(_load(path, environ)))
    with reading(_VARIABLE, "OpenCode"):
        config = parse(environ.get(_VARIABLE, ""))
        known = _merged(known, _rules_in(config))
    with reading("OPENCODE_PERMISSION", "OpenCode"):
        known = _merged(known, {"shared": _rules(parse(environ.get("OPENCODE_PERMISSION", "")))})
    layers = [_merged(known["switches"], known["shared"]), _merged(known["own switches"], known["own"])]
    agent = config.setdefault("agent", {}).setdefault(AGENT, {})
    # An agent's own rules come last. A merge leaves a known key in its place, so ours have keys of their own.
    ours = {f"{tool}*": _asking(tool, layers) for tool in _ASKED}
    # A subagent's requests are not passed on, so it would wait for ever.
    agent["permission"] = _rules(agent.get("permission", {})) | ours | {"task*": "deny"}
    # Only its log shows that it sleeps on a provider's error.
    logging = {"OPENCODE_PRINT_LOGS": "1", "OPENCODE_LOG_LEVEL": environ.get("OPENCODE_LOG_LEVEL") or "ERROR"}
    return {_VARIABLE: json.dumps(config), **logging}


def blind_models(environ: Mapping[str, str], cwd: Path) -> dict[str, str]:
    """Each model of a custom provider that has not opted in to images, with the fix."""
    config: Json = {}
    with reading("Its `provider` table", "OpenCode"):
        for path in _files(environ, cwd):
            config = _merged(config, _load(path, environ))
        providers = _merged(config, parse(environ.get(_VARIABLE, ""))).get("provider")
    return {
        f"{name}/{model}": f"If it does, add {_OPT_IN} to it in opencode.json."
        for name, provider in (providers.items() if isinstance(providers, dict) else ())
        if dig(provider, "npm") and isinstance(models := dig(provider, "models"), dict)
        for model in models
        if "image" not in str(dig(models, model, "modalities", "input"))
    }


def _files(environ: Mapping[str, str], cwd: Path) -> Iterator[Path]:
    """In the order in which OpenCode merges them."""
    home = home_of(environ)
    users = Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "opencode")
    project = [] if environ.get("OPENCODE_DISABLE_PROJECT_CONFIG", "").lower() in ("1", "true") else [cwd]
    yield from (users / name for name in ("config.json", *_NAMES))
    if file := environ.get("OPENCODE_CONFIG"):
        yield cwd / file
    yield from (root / name for root in project for name in _NAMES)
    folders = [users, *(root / ".opencode" for root in (*project, home))]
    if extra := environ.get("OPENCODE_CONFIG_DIR"):
        folders.append(cwd / extra)
    for folder in folders:
        if folder is not users:
            yield from (folder / name for name in _NAMES)
        yield from (folder / agents / f"{AGENT}.md" for agents in ("agent", "agents"))


def _load(path: Path, environ: Mapping[str, str]) -> Json:
    text = text_of(path)
    if path.suffix == ".md":
        return {"agent": {AGENT: _front_matter(text)}}
    text = re.sub(r"\{env:([^}]+)\}", lambda name: environ.get(name[1]) or name[0], text)
    return parse(_PLACEHOLDER.sub(lambda found: found[1] or "null", text))


def _front_matter(text: str) -> Json:
    """Its nested `key: word` lines, which is all that rules are made of. OpenCode takes more than YAML."""
    head = _FRONT_MATTER.match(text)
    tables: list[tuple[int, Json]] = [(-1, {})]
    for indent, _, key, word in _ENTRY.findall(head[1] if head else ""):
        tables = [(depth, table) for depth, table in tables if depth < len(indent)]
        value = tables[-1][1][key] = {"true": True, "false": False}.get(word, word or {})
        if isinstance(value, dict):
            tables.append((len(indent), value))
    return tables[0][1]


def _rules_in(config: Json) -> dict[str, Rules]:
    agent = config.get("agent", {}).get(AGENT, {})
    return {
        "switches": _switches(config),
        "shared": _rules(config.get("permission", {})),
        "own switches": _switches(agent),
        "own": _rules(agent.get("permission", {})),
    }


def _rules(permission: object) -> Rules:
    rules: Rules = convert({"*": permission} if isinstance(permission, str) else permission, Rules)
    return rules


def _switches(config: Json) -> Rules:
    """The older `tools` table, which turns whole tools on or off."""
    return {
        "edit" if tool in ("write", "patch") else tool: "allow" if on else "deny"
        for tool, on in config.get("tools", {}).items()
    }


def _merged(earlier: Json, later: Json) -> Json:
    merged = earlier | later
    for key, value in later.items():
        if isinstance(value, dict) and isinstance(earlier.get(key), dict):
            merged[key] = _merged(earlier[key], value)
    return merged


def _asking(tool: str, layers: list[Rules]) -> dict[str, str]:
    """The user's rules for `tool` in their order, with a question in place of each leave."""
    ours = {"*": "ask"}
    for rule in (rule for rules in layers for name, rule in rules.items() if fnmatchcase(tool, name)):
        for pattern, decision in ({"*": rule} if isinstance(rule, str) else rule).items():
            ours.pop(pattern, None)
            ours[pattern] = "deny" if decision == "deny" else "ask"
    return ours
