"""Installs the real agent CLIs that these tests drive. It needs npm and the network, which the tests lack.

They go into FOUNDRY_AGENT_CACHE, by default .cache/agents. Running it again changes nothing.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

CACHE = Path(os.environ.get("FOUNDRY_AGENT_CACHE") or Path(__file__).parents[2] / ".cache/agents").resolve()


class Package(NamedTuple):
    """A maker's npm package. `binary` is the program's path inside it."""

    name: str
    version: str
    binary: str

    @property
    def folder(self):
        return CACHE / f"{self.name.replace('/', '-').lstrip('@')}-{self.version}"

    @property
    def program(self):
        return self.folder / "node_modules" / self.name / self.binary


AGENTS = {
    "droid": Package("@factory/cli-linux-x64", "0.225.2", "bin/droid"),
}


def install(package):
    # The folder gets its name last, so that an interrupted install is never taken for a whole one.
    partial = package.folder.with_name(f"{package.folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    pinned = f"{package.name}@{package.version}"
    flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
    if subprocess.run(["npm", "install", "--prefix", partial, *flags, pinned]).returncode:
        sys.exit(f"npm could not install {pinned}.")
    partial.rename(package.folder)
    package.program.chmod(0o755)


def main():
    if not shutil.which("npm"):
        sys.exit("npm was not found. Install Node.js, then run this again.")
    for name, package in AGENTS.items():
        if not package.folder.exists():
            install(package)
        print(f"{name} {package.version}: {package.program}")


if __name__ == "__main__":
    main()
