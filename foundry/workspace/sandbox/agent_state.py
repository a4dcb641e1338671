"""Where each agent keeps its sessions and its sign-in, which it must be able to write."""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from foundry.config.harnesses import program_of
from foundry.events.spec import Harness
from foundry.workspace.sandbox.grants import Folder

_CLAUDE = Folder("~/.claude", ("CLAUDE_CONFIG_DIR",))
_STATE = {
    "droid": [Folder("~/", ("FACTORY_HOME_OVERRIDE",), (".factory/",))],
    "claude": [_CLAUDE],
    "codex": [Folder("~/.codex", ("CODEX_HOME",))],
    "gemini": [Folder("~/", ("GEMINI_CLI_HOME",), (".gemini/",))],
    "opencode": [Folder("$XDG_DATA_HOME/opencode"), Folder("$XDG_STATE_HOME/opencode")],
}
# OpenCode dies if it cannot make this. It holds plugins and permissions, so it is not granted.
_MUST_EXIST = {"opencode": Folder("$XDG_CONFIG_HOME/opencode")}
_CLAUDE_SANDBOX_NEEDS = ("bwrap", "socat") if sys.platform == "linux" else ()
_USUAL_PLACES = ("~/.", "$XDG_CONFIG_HOME/", "$XDG_DATA_HOME/", "$XDG_STATE_HOME/")


def state_of(harness: Harness, environ: Mapping[str, str]) -> list[str]:
    """An agent that Foundry does not know gets the existing folders that bear its harness's name."""
    program = program_of(harness) or ""
    if needed := _MUST_EXIST.get(program):
        with suppress(OSError):  # The agent then says what it lacks.
            Path(needed.paths(environ)[0]).mkdir(parents=True, exist_ok=True)
    if known := _STATE.get(program):
        paths = [path for folder in known for path in folder.paths(environ)]
    else:
        named = (path for place in _USUAL_PLACES for path in Folder(place + harness.name).paths(environ))
        paths = list(filter(os.path.isdir, named))
    return paths + _transcript(environ)


def has_own_sandbox(harness: Harness, worktree: Path, environ: Mapping[str, str]) -> bool:
    """Claude Code's sandbox cannot start inside another, and the user may count on its network rules."""
    if program_of(harness) != "claude":
        return False
    folders = (Path(_CLAUDE.paths(environ)[0]), worktree / ".claude")
    files = [folder / "settings.json" for folder in folders]
    files += [worktree / ".claude/settings.local.json", Path("/etc/claude-code/managed-settings.json")]
    enabled = False
    for file in files:
        with suppress(OSError, ValueError, LookupError, TypeError):
            enabled = json.loads(file.read_bytes())["sandbox"]["enabled"] is True
    # Without these it runs commands unconfined.
    return enabled and all(shutil.which(name, path=environ.get("PATH")) for name in _CLAUDE_SANDBOX_NEEDS)


def _transcript(environ: Mapping[str, str]) -> list[str]:
    """That of the scripted agent, which itself says what is wrong with a script."""
    script = Path(environ["PWD"], environ.get("FOUNDRY_SCRIPT") or ".foundry/script.json")
    with suppress(OSError, ValueError, LookupError, TypeError):
        return list(filter(None, [json.loads(script.read_bytes())["transcript"]]))
    return []
