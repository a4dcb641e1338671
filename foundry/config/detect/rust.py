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


def published_as(folder: Path) -> str | None:
    name = table(read_toml(folder / "Cargo.toml"), "package").get("name")
    return name if isinstance(name, str) else None


def depends_on(root: Path, folder: Path) -> set[str]:
    cargo = read_toml(folder / "Cargo.toml")
    inherited = {
        key: source
        for parent in above(root, folder)
        for key, source in table(read_toml(parent / "Cargo.toml"), "workspace", "dependencies").items()
    }
    return {
        str((table(inherited.get(key)) | table(source)).get("package", key))
        for section in (cargo, *table(cargo, "target").values())
        for kind in ("dependencies", "dev-dependencies", "build-dependencies")
        for key, source in table(section, kind).items()
    }
