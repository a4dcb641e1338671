"""The test command of a Cargo package or workspace."""

import re
from pathlib import Path

from foundry.config.detect.part import Part, above
from foundry.config.project_files import files_below, has_lock, is_member, read_text, read_toml, table

MANIFESTS = ("Cargo.toml",)
# A test attribute, or an example in a doc comment.
_TEST = re.compile(r"#\[(cfg\()?[\w:]*test|//[/!] *```")


def part(root: Path, folder: Path) -> Part:
    cargo = read_toml(folder / "Cargo.toml")
    if not cargo:
        return Part()
    options = " --workspace" if "workspace" in cargo else ""
    home = next((parent for parent in above(root, folder) if _has_member(parent, folder)), folder)
    options += " --locked" if has_lock(root, home / "Cargo.lock") else ""
    return Part(test=f"cargo test{options}", reaches=lambda crate: _has_member(folder, crate))


def _has_member(folder: Path, crate: Path) -> bool:
    return is_member(table(read_toml(folder / "Cargo.toml"), "workspace"), folder, crate)


def has_tests(folder: Path) -> bool:
    return any(_TEST.search(read_text(file)) for file in files_below(folder, "*.rs"))
