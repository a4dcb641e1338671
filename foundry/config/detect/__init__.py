"""A project's setup and test commands, guessed from its lock and project files.

This only reads files. One that is missing or broken counts as empty: the project's own tools
explain the fault better when they run.
"""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from foundry.config.detect.node import node_commands
from foundry.config.detect.python import python_commands
from foundry.config.project_files import read_text, read_toml
from foundry.events.values import Command, Value

_NOT_PARTS = {"docs", "doc", "examples", "example", "node_modules", "third_party", "vendor", "venv"}


class Project(Value, frozen=True):
    setup: Command | None = None
    test: Command | None = None


def detect_project(checkout: Path) -> Project:
    """Every language at the root counts. If none has a command, those one folder down do."""
    parts = _parts(checkout, nested=False) or [
        (_inside(folder, setup), _inside(folder, test))
        for folder in sorted(checkout.glob("[!.]*"))
        if folder.name not in _NOT_PARTS
        for setup, test in _parts(folder, nested=True)
    ]
    # A Makefile's test target is the project's own word on how to test, so it beats a guess.
    tests = _make(checkout, "test") or _all_of(test for _, test in parts) or _make(checkout, "check")
    return Project(setup=_all_of(setup for setup, _ in parts), test=tests)


def _parts(folder: Path, *, nested: bool) -> list[tuple[str | None, str | None]]:
    found = [python_commands(folder, nested=nested), node_commands(folder)]
    if cargo := read_toml(folder / "Cargo.toml"):
        found.append((None, "cargo test --workspace" if "workspace" in cargo else "cargo test"))
    if read_text(folder / "go.mod"):
        found.append((None, "go test ./..."))
    return [commands for commands in found if any(commands)]


def _make(folder: Path, target: str) -> str | None:
    text = next(filter(None, (read_text(folder / n) for n in ("GNUmakefile", "makefile", "Makefile"))), "")
    rule = rf"^(?:[\w./-]+ +)*{target}(?: +[\w./-]+)* *:(?!:*=)"
    return f"make {target}" if re.search(rule, text, re.MULTILINE) else None


def _inside(folder: Path, command: str | None) -> str | None:
    return command and f"(cd {shlex.quote(f'./{folder.name}')} && {command})"


def _all_of(commands: Iterable[str | None]) -> str | None:
    return " && ".join(filter(None, commands)) or None
