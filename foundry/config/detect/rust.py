"""The test command of a Cargo package or workspace."""

import re
from pathlib import Path

from foundry.config.detect.part import Part
from foundry.config.project_files import files_below, has_lock, is_member, read_text, read_toml, table

MANIFESTS = ("Cargo.toml",)
# A test attribute, or an example in a doc comment.
_TEST = re.compile(r"#\[(cfg\()?[\w:]*test|//[/!] *```")


def part(root: Path, folder: Path) -> Part:
    cargo = read_toml(folder / "Cargo.toml")
    if not cargo:
        return Part()
    options = " --workspace" if "workspace" in cargo else ""
    options += " --locked" if has_lock(root, folder / "Cargo.lock") else ""
    workspace = table(cargo, "workspace")
    return Part(test=f"cargo test{options}", reaches=lambda crate: is_member(workspace, folder, crate))


def has_tests(folder: Path) -> bool:
    return any(_TEST.search(read_text(file)) for file in files_below(folder, "*.rs"))
