"""Setup and test commands of a Node project."""

import re
import shlex
from pathlib import Path
from typing import Any

from foundry.config.project_files import has_lock, read_json, read_text, strings, table

_LOCKS = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
# With a lock file, and without one.
_INSTALL = {
    "npm": ("npm ci", "npm install --no-package-lock"),
    "pnpm": ("pnpm install --frozen-lockfile", "pnpm install --no-lockfile"),
    "yarn": ("yarn install --frozen-lockfile", "yarn install --no-lockfile"),
    "berry": ("yarn install --immutable", "yarn install"),
    "bun": ("bun install --frozen-lockfile", "bun install --no-save"),
}
_TEST_EVERY_MEMBER = {"npm": "npm test --workspaces --if-present", "pnpm": "pnpm --recursive run test"}


def node_commands(folder: Path) -> tuple[str | None, str | None]:
    package = read_json(folder / "package.json")
    if not package:
        return None, None
    locked = [tool for tool, names in _LOCKS.items() if any(has_lock(folder, name) for name in names)]
    declared, _, version = str(package.get("packageManager")).partition("@")
    tool = declared if declared in _LOCKS else next(iter(locked), "npm")
    members = _members(folder, package)

    berry = tool == "yarn" and (
        re.match(r"[2-9]", version) or "\n__metadata:" in read_text(folder / "yarn.lock")
    )
    frozen, loose = _INSTALL["berry" if berry else tool]
    needs_install = members or package.get("dependencies") or package.get("devDependencies")
    setup = frozen if tool in locked else loose if needs_install else None
    return setup, _test(tool, package, members)


def _test(tool: str, package: dict[str, Any], members: dict[str, dict[str, Any]]) -> str | None:
    # `bun test` is bun's own runner, not the script.
    run = "bun run test" if tool == "bun" else f"{tool} test"
    if _has_tests(package):
        return run
    tested = [name for name, member in members.items() if _has_tests(member)]
    if not tested:
        return None
    no_placeholders = len(tested) == sum("test" in table(member, "scripts") for member in members.values())
    if no_placeholders and tool in _TEST_EVERY_MEMBER and "test" not in table(package, "scripts"):
        return _TEST_EVERY_MEMBER[tool]
    return " && ".join(f"(cd {shlex.quote(f'./{name}')} && {run})" for name in tested)


def _has_tests(package: dict[str, Any]) -> bool:
    script = table(package, "scripts").get("test")
    return isinstance(script, str) and bool(script.strip()) and "no test specified" not in script


def _members(folder: Path, package: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The package.json of each workspace member, by its folder."""
    patterns = [
        *strings(package.get("workspaces")),
        *strings(table(package, "workspaces").get("packages")),
        *re.findall(r"""^\s*-\s*['"]?([^'"#\s]+)""", read_text(folder / "pnpm-workspace.yaml"), re.MULTILINE),
    ]
    found: set[Path] = set()
    for pattern in patterns:
        # A recursive pattern would walk every node_modules, so it is followed one level only.
        matches = folder.glob(re.sub(r"\*+", "*", pattern.lstrip("!/") or ".") + "/package.json")
        found = found - set(matches) if pattern.startswith("!") else found | set(matches)
    found.discard(folder / "package.json")
    return {str(path.parent.relative_to(folder)): read_json(path) for path in sorted(found)}
