"""Setup and test commands of a Node project."""

import re
from pathlib import Path
from typing import Any

from foundry.config.detect.part import Part, above, all_of, inside, names
from foundry.config.project_files import (
    files_below,
    has_lock,
    read_json,
    read_text,
    read_yaml,
    strings,
    table,
)

MANIFESTS = ("package.json",)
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
_BUILD_EVERY_MEMBER = {"npm": "npm run build --workspaces --if-present", "pnpm": "pnpm --recursive run build"}
_FANS_OUT = re.compile(
    r"--workspaces|\s-ws\b|\bpnpm\b.*\s(-r|--recursive)\b|\b(workspaces|turbo|lerna|run-many)\s"
)
_NARROWS = re.compile(r"\s(-F|--(filter|scope|include|exclude|ignore|since|affected|projects))\b")


def part(root: Path, folder: Path) -> Part:
    package = read_json(folder / "package.json")
    if not package:
        return Part()
    home = _home(root, folder)
    (tool, setup), members = _installer(root, home), _members(folder)
    # `bun test` is bun's own runner, not the script.
    run = "bun run test" if tool == "bun" else f"{tool} test"
    if _has_tests(package):
        return Part(setup, run, lambda at: _runs(package, at.relative_to(folder), at in members), home)

    tested = [path for path, member in members.items() if _has_tests(member)]
    scripted = sum("test" in table(each, "scripts") for each in (package, *members.values()))
    if tested and len(tested) == scripted and tool in _TEST_EVERY_MEMBER:
        return Part(setup, _TEST_EVERY_MEMBER[tool], tested.__contains__, home)
    return Part(setup, all_of(inside(folder, path, run) for path in tested), tested.__contains__, home)


def has_tests(folder: Path) -> bool:
    return any(map(_has_tests, (read_json(folder / "package.json"), *_members(folder).values())))


def published_as(folder: Path) -> str | None:
    name = read_json(folder / "package.json").get("name")
    return name if isinstance(name, str) else None


def depends_on(root: Path, folder: Path) -> set[str]:
    package = read_json(folder / "package.json")
    return {name for key in package if key.lower().endswith("dependencies") for name in table(package, key)}


def build_command(root: Path, file: Path, start: Path) -> str | None:
    """The script that may make `file`, as it is run from `start`. A workspace is built as a whole."""
    folders = above(root, file)
    folder = next((each for each in folders if "build" in _scripts(each)), None)
    if folder is None:
        return None
    home = _home(root, folder)
    tool, _ = _installer(root, home)
    if "build" not in _scripts(home) and tool in _BUILD_EVERY_MEMBER:
        return inside(start, home, _BUILD_EVERY_MEMBER[tool])
    return inside(start, home if "build" in _scripts(home) else folder, f"{tool} run build")


def _scripts(folder: Path) -> dict[str, Any]:
    return table(read_json(folder / "package.json"), "scripts")


def _home(root: Path, folder: Path) -> Path:
    """A member is installed with its workspace, by that one's tool."""
    return next((parent for parent in above(root, folder) if folder in _members(parent)), folder)


def _installer(root: Path, folder: Path) -> tuple[str, str | None]:
    """The package manager, and its command if there is anything to install."""
    package = read_json(folder / "package.json")
    locked = [tool for tool, locks in _LOCKS.items() if any(has_lock(root, folder / lock) for lock in locks)]
    declared, _, version = str(package.get("packageManager")).partition("@")
    tool = declared if declared in _LOCKS else next(iter(locked), "npm")
    berry = tool == "yarn" and (
        re.match(r"[2-9]", version) or "\n__metadata:" in read_text(folder / "yarn.lock")
    )
    frozen, loose = _INSTALL["berry" if berry else tool]
    if tool == "yarn" and not berry and _members(folder):
        frozen += " && yarn check --integrity"  # Its install compares only the root's manifest with the lock.
    needs_install = package.get("dependencies") or package.get("devDependencies") or _members(folder)
    return tool, frozen if tool in locked else loose if needs_install else None


def _runs(package: dict[str, Any], other: Path, is_member: bool) -> bool:
    """Whether the test script is seen to test `other`. If in doubt, it is better tested twice."""
    script = package["scripts"]["test"]
    return names(script, other) or bool(
        is_member and _FANS_OUT.search(script) and not _NARROWS.search(script)
    )


def _has_tests(package: dict[str, Any]) -> bool:
    script = table(package, "scripts").get("test")
    return isinstance(script, str) and bool(script.strip()) and "no test specified" not in script


def _members(folder: Path) -> dict[Path, dict[str, Any]]:
    """The package.json of each workspace member, by its folder."""
    package = read_json(folder / "package.json")
    patterns = [
        *strings(package.get("workspaces")),
        *strings(table(package, "workspaces").get("packages")),
        *strings(read_yaml(folder / "pnpm-workspace.yaml").get("packages")),
    ]
    found: set[Path] = set()
    for pattern in patterns:
        matches = _matching(folder, pattern.lstrip("!/"))
        found = found - matches if pattern.startswith("!") else found | matches
    return {path: read_json(path / "package.json") for path in sorted(found - {folder})}


def _matching(folder: Path, pattern: str) -> set[Path]:
    pattern = str(Path(pattern, "package.json"))
    if "**" not in pattern:
        return {file.parent for file in folder.glob(pattern) if ".." not in file.relative_to(folder).parts}
    # A glob would walk every node_modules.
    steps = (
        "(.*/)?" if step == "**" else re.escape(step).replace(r"\*", "[^/]*") + "/"
        for step in pattern.split("/")
    )
    shape = re.compile("".join(steps))
    files = files_below(folder, "package.json")
    return {file.parent for file in files if shape.fullmatch(f"{file.relative_to(folder)}/")}
