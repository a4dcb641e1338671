"""Codex's settings for a run: the checkout's trust, and a key that is never stored."""

import json
import shlex
import shutil
import tomllib
from collections.abc import Mapping
from pathlib import Path

from foundry.config.harnesses import program_in
from foundry.config.sign_in import SIGN_INS
from foundry.harness.acp.frames import dig
from foundry.harness.acp.settings_files import parse, reading, saved, text_of
from foundry.harness.jsonrpc import Json
from foundry.home import home_of

_VARIABLE = "CODEX_CONFIG"
# Codex writes a key to auth.json or the keychain unless it is started with this option. The adapter passes
# on no such option, but it runs any program that CODEX_PATH names.
_LAUNCHER = """\
#!/bin/sh
{restore}
exec {codex} "$@" -c 'cli_auth_credentials_store="ephemeral"'
"""


def trust(environ: Mapping[str, str], checkout: Path, worktree: Path) -> dict[str, str]:
    """Left alone, the adapter trusts the worktree, and Codex adds that to the user's config.toml."""
    home = Path(environ.get("CODEX_HOME") or home_of(environ) / ".codex")
    layers = []
    for path in (Path("/etc/codex/config.toml"), home / "config.toml"):
        with reading(path, "Codex"):
            layers.append(_toml(text_of(path)))
    with reading(_VARIABLE, "Codex"):
        config = parse(environ.get(_VARIABLE, ""))
        levels = {
            Path(name).resolve(): level
            for layer in (*layers, config)
            for name, project in layer.get("projects", {}).items()
            if (level := dig(project, "trust_level"))
        }
        # The adapter trusts a checkout of which the user has said nothing.
        level = levels.get(checkout) or levels.get(_main_checkout(checkout)) or "trusted"
        config["projects"] = config.get("projects", {}) | {str(worktree): {"trust_level": level}}
    return {_VARIABLE: json.dumps(config)}


def key_in_memory(environ: Mapping[str, str], command: tuple[str, ...]) -> dict[str, str] | None:
    if not any(environ.get(name, "").strip() for name in SIGN_INS["codex"].variables):
        return None
    if own := environ.get("CODEX_PATH"):
        restore, codex = f"CODEX_PATH={shlex.quote(own)}", [own]
    else:
        # The adapter's `cli` runs the Codex that comes with it. A wrapper need not pass that on.
        program, *arguments = (*command, "cli") if program_in(command) else ("codex",)
        if not (found := shutil.which(program, path=environ.get("PATH"))):
            return None
        restore, codex = "unset CODEX_PATH", [found, *arguments]
    script = _LAUNCHER.format(restore=restore, codex=shlex.join(codex))
    return {"CODEX_PATH": str(saved("codex", script, ".sh", mode=0o700))}


def _toml(text: str) -> Json:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        import tomlkit  # Slower, but like Codex it takes TOML 1.1.

        return tomlkit.parse(text).unwrap()


def _main_checkout(checkout: Path) -> Path:
    """A linked worktree has the trust of its repository."""
    git_dir = (checkout / text_of(checkout / ".git").removeprefix("gitdir:").strip()).resolve()
    return git_dir.parents[2] if git_dir.match("*/worktrees/*") and git_dir != checkout else checkout
