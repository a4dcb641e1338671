"""The test command of a Go module or workspace."""

import os
import re
import shlex
from pathlib import Path

from foundry.config.detect.part import Part, above
from foundry.config.project_files import files_below, read_text

MANIFESTS = ("go.mod", "go.work")
_IMPORT = re.compile(r'^(?:import)?\s*(?:[\w.]+ +)?"([\w./~-]+)"', re.MULTILINE)


def part(root: Path, folder: Path) -> Part:
    if modules := _modules(folder):
        # `./...` stops at each module's edge.
        packages = (f"./{module.relative_to(folder) / '...'}" for module in modules)
        return Part(test=shlex.join(["go", "test", *packages]), reaches=modules.__contains__)
    if not read_text(folder / "go.mod"):
        return Part()
    workspace = next(filter(None, map(_modules, above(root, folder))), [folder])
    # Go refuses to work in a module that the workspace around it does not list.
    return Part(test="go test ./..." if folder in workspace else "GOWORK=off go test ./...")


def has_tests(folder: Path) -> bool:
    return any(files_below(folder, "*_test.go"))


def published_as(folder: Path) -> str | None:
    found = re.search(r'^module\s+"?([^\s"]+)', read_text(folder / "go.mod"), re.MULTILINE)
    return found[1] if found else None


def depends_on(root: Path, folder: Path) -> set[str]:
    required = set(read_text(folder / "go.mod").split())
    if not required or not any(map(_modules, (folder, *above(root, folder)))):
        return required
    # In a workspace, a module may import another without requiring it.
    imports = {
        Path(path) for file in files_below(folder, "*.go") for path in _IMPORT.findall(read_text(file))
    }
    return required | {str(module) for path in imports for module in (path, *path.parents)}


def _modules(folder: Path) -> list[Path]:
    text = re.sub(r"//.*", "", read_text(folder / "go.work"))
    uses = re.findall(r"^\s*use\b\s*(\([^)]*|.*)", text, re.MULTILINE)
    listed = (line.strip('("` \t') for use in uses for line in use.splitlines())
    modules = (Path(os.path.normpath(folder / name)) for name in listed if name)
    return [module for module in modules if module.is_relative_to(folder)]
