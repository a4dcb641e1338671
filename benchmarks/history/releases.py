"""Public releases, each downloaded and unpacked once."""

import shutil
import tarfile
import tempfile
from pathlib import Path

from benchmarks.history.projects import Project
from benchmarks.toolchain import CACHE, VIRTUALENV, fetch

GENERATED = shutil.ignore_patterns("PKG-INFO", "*.egg-info", "__pycache__")


def folder(project: Project, version: str) -> Path:
    return CACHE / "releases" / project.label / version


def download(project: Project, version: str) -> None:
    if (release := folder(project, version)).exists():
        return
    release.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        scratch = Path(name)
        if project.runner == "pytest":
            sdist = ("--no-deps", "--no-build-isolation", "--no-binary", project.name, "--dest", scratch)
            fetch(VIRTUALENV / "bin/pip", "download", *sdist, f"{project.name}=={version}")
        else:
            fetch("npm", "pack", "--pack-destination", scratch, f"{project.name}@{version}")
        (archive,) = scratch.iterdir()
        with tarfile.open(archive) as tar:
            # Debian 12's Python has no filters.
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(scratch / "unpacked")
        (top,) = (scratch / "unpacked").iterdir()
        shutil.copytree(top, scratch / "stripped", ignore=GENERATED).rename(release)
