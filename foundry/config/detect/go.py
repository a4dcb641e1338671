"""The test command of a Go module or workspace."""

import os
import re
import shlex
from pathlib import Path

from foundry.config.detect.part import Part, above
from foundry.config.project_files import files_below, read_text

MANIFESTS = ("go.mod", "go.work")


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


def _modules(folder: Path) -> list[Path]:
    text = re.sub(r"//.*", "", read_text(folder / "go.work"))
    uses = re.findall(r"^\s*use\b\s*(\([^)]*|.*)", text, re.MULTILINE)
    listed = (line.strip('("` \t') for use in uses for line in use.splitlines())
    modules = (Path(os.path.normpath(folder / name)) for name in listed if name)
    return [module for module in modules if module.is_relative_to(folder)]
