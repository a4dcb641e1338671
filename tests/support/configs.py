"""Writes configuration files as people do, and resolves them."""

from pathlib import Path

import platformdirs

from foundry.config.catalog import load_catalog
from foundry.config.resolve import resolve

GATES = (
    "artifacts_exist",
    "files_non_empty",
    "json_parses",
    "changes_made",
    "diff_matches_claims",
    "verdict_consistent",
    "command_passes",
    "tests_kept",
)


class Configs:
    def __init__(self, checkout: Path):
        self.checkout = checkout

    def project(self, name, content):
        return _write(self.checkout / ".foundry" / name, content)

    def user(self, name, content):
        return _write(platformdirs.user_config_path("foundry") / name, content)

    def pipeline(self, *phases):
        """Writes the pipeline `mine`. Each phase is the inside of an inline table."""
        tables = ",\n".join(f"{{ {phase} }}" for phase in phases)
        return self.project("pipelines/mine.toml", f"phase = [\n{tables}\n]\n")

    def catalog(self):
        return load_catalog(self.checkout)

    def plan(self, pipeline="mine", **flags):
        return resolve(self.catalog(), pipeline, gates=GATES, **flags)


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
