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
    """A maker's npm package. `binary` is the program's path inside it.

    `beside` pins what the package itself leaves open.
    """

    name: str
    version: str
    binary: str
    beside: tuple[str, ...] = ()

    @property
    def folder(self):
        return CACHE / f"{self.name.replace('/', '-').lstrip('@')}-{self.version}"

    @property
    def program(self):
        return self.folder / "node_modules" / self.name / self.binary


# By the name of the program.
AGENTS = {
    "droid": Package("@factory/cli-linux-x64", "0.225.2", "bin/droid"),
    "opencode": Package("opencode-linux-x64", "1.19.6", "bin/opencode"),
    "claude-agent-acp": Package("@agentclientprotocol/claude-agent-acp", "0.117.1", "dist/index.js"),
    "codex-acp": Package(
        "@agentclientprotocol/codex-acp", "2.14.1", "dist/index.js", beside=("@openai/codex@0.177.4",)
    ),
    "gemini": Package("@google/gemini-cli", "0.72.0", "bundle/gemini.js"),
}

# Claude Code's adapter needs this version or a later one.
NODE_MAJOR = 22
CONDA_NODE = "22.22.3"
NODE = CACHE / "node"


def is_new_enough(node):
    version = subprocess.run([node, "--version"], capture_output=True, text=True, check=True).stdout
    return int(version.removeprefix("v").partition(".")[0]) >= NODE_MAJOR


def find_node():
    if (node := shutil.which("node")) and is_new_enough(node):
        # A version manager's shim would not work with the tests' own HOME and PATH.
        return subprocess.check_output([node, "--print", "process.execPath"], text=True).strip()
    if not shutil.which("micromamba"):
        sys.exit(
            f"The agents need Node.js {NODE_MAJOR} or newer. Put that on your PATH, or micromamba, "
            "which then fetches it from conda-forge, and run this again."
        )
    prefix = CACHE / f"nodejs-{CONDA_NODE}"
    shutil.rmtree(prefix, ignore_errors=True)
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge"]
    if subprocess.run([*create, "--override-channels", f"nodejs={CONDA_NODE}"]).returncode:
        sys.exit(f"micromamba could not install Node.js {CONDA_NODE}.")
    return prefix / "bin/node"


def install(package):
    # The folder gets its name last, so that an interrupted install is never taken for a whole one.
    partial = package.folder.with_name(f"{package.folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    pinned = f"{package.name}@{package.version}"
    flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
    if subprocess.run(["npm", "install", "--prefix", partial, *flags, pinned, *package.beside]).returncode:
        sys.exit(f"npm could not install {pinned}.")
    (partial / package.program.relative_to(package.folder)).chmod(0o755)
    partial.rename(package.folder)


def main():
    if not shutil.which("npm"):
        sys.exit("npm was not found. Install Node.js, then run this again.")
    if not (NODE.exists() and is_new_enough(NODE)):
        CACHE.mkdir(parents=True, exist_ok=True)
        NODE.unlink(missing_ok=True)
        NODE.symlink_to(find_node())
    for name, package in AGENTS.items():
        if not package.folder.exists():
            install(package)
        print(f"{name} {package.version}: {package.program}")


if __name__ == "__main__":
    main()
