"""The agents' instructions and settings that git ignores, which a worktree would therefore lack."""

import os
import re
from pathlib import Path

from foundry.workspace.git import Git

# Never a whole folder such as .claude, which may also hold sessions and other worktrees.
_NAMES = {
    "": "AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md GEMINI.md "
    ".mcp.json opencode.json opencode.jsonc",
    ".agents/": "skills",
    ".claude/": "CLAUDE.md settings.json settings.local.json agents hooks rules skills",
    ".codex/": "config.toml rules skills",
    ".factory/": "settings.json settings.local.json mcp.json droids skills",
    ".gemini/": "GEMINI.md settings.json policies skills",
    ".opencode/": "opencode.json opencode.jsonc agent agents skills",
}


def ignored_agent_files(checkout: Path, started_in: str) -> tuple[str, ...]:
    """As patterns for `copy`: those of the folder `started_in`, and of each above it."""
    names = [folder + name for folder, inside in _NAMES.items() for name in inside.split()]
    paths = (str(folder / name) for folder in (Path(started_in), *Path(started_in).parents) for name in names)
    present = [path for path in paths if os.path.lexists(checkout / path)]
    if not present:
        return ()
    tops = dict.fromkeys(path.partition("/")[0] for path in present)
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", "--", *tops)
    # Each entry is an ignored file or folder, which may hold one of the paths or lie inside one.
    entries = [entry.removesuffix("/") for entry in Git(checkout).fields(*listing)]
    found = (
        max(path, entry, key=len)
        for path in present
        for entry in entries
        if f"{path}/".startswith(f"{entry}/") or entry.startswith(f"{path}/")
    )
    return tuple(
        "/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", path) for path in dict.fromkeys(found) if path.isprintable()
    )
