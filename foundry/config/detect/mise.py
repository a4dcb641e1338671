"""The test task of a project that uses mise."""

import shutil
from pathlib import Path

from foundry.config.project_files import read_toml, table

_FILES = tuple(
    start + end for start in ("mise", ".mise", ".config/mise") for end in (".toml", "/config.toml")
)
_TASK_FOLDERS = ("mise-tasks", ".mise-tasks", "mise/tasks", ".mise/tasks", ".config/mise/tasks")


def task_command(folder: Path, *, has_other: bool) -> str | None:
    """mise puts its own tools ahead of the run's, so another command is better unless it would miss `env`."""
    files = [read_toml(folder / name) for name in _FILES]
    if not any(files) or (has_other and not any(file.get("env") for file in files)):
        return None
    is_script = any((folder / name / "test").is_file() for name in _TASK_FOLDERS)
    has_task = is_script or any("test" in table(file, "tasks") for file in files)
    return "mise run test" if has_task and shutil.which("mise") else None
