"""Installs Gitea, actionlint and GitHub's descriptions of its API: `python -m tests.forge.install`.

They go into FOUNDRY_FORGE_CACHE, by default .cache/forge. Running it again changes nothing.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support import conda

CACHE = Path(os.environ.get("FOUNDRY_FORGE_CACHE") or Path(__file__).parents[2] / ".cache/forge").resolve()

PROGRAMS = ("gitea=1.25.5", "actionlint=1.7.12")
PREFIX = conda.prefix_of(CACHE, *PROGRAMS)
GITEA, ACTIONLINT = PREFIX / "bin/gitea", PREFIX / "bin/actionlint"
# The packages are large, and one file of each is needed.
OPENAPI, GRAPHQL = CACHE / "openapi-24.0.0.json", CACHE / "graphql-schema-16.0.0.json"
DESCRIPTIONS = {
    OPENAPI: ("@octokit/openapi@24.0.0", "package/generated/api.github.com.json"),
    GRAPHQL: ("@octokit/graphql-schema@16.0.0", "package/schema.json"),
}


def require(program, source):
    if not shutil.which(program):
        sys.exit(f"These tests need {program}, to fetch from {source}. Put it on your PATH, and try again.")


def install_description(path, package, member):
    require("npm", "its registry")
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        if subprocess.run(["npm", "pack", "--silent", package], cwd=folder).returncode:
            sys.exit(f"npm could not fetch {package}.")
        with tarfile.open(next(Path(folder).glob("*.tgz")), "r|gz") as archive:
            found = next(each for each in archive if each.name == member)
            Path(folder, "partial").write_bytes(archive.extractfile(found).read())
        Path(folder, "partial").rename(path)


def main():
    CACHE.mkdir(parents=True, exist_ok=True)
    conda.install(CACHE, *PROGRAMS)
    print(f"{', '.join(PROGRAMS)}: {PREFIX}")
    for path, (package, member) in DESCRIPTIONS.items():
        if not path.exists():
            install_description(path, package, member)
        print(f"{package}: {path}")


if __name__ == "__main__":
    main()
