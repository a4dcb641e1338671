"""Installs the real agent CLIs that these tests drive, and two public projects for them to work on.

It needs npm and the network, which the tests lack. All goes into FOUNDRY_AGENT_CACHE, by default
.cache/agents. Running it again changes nothing.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support import conda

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

# Each holds the release as `source`, beside what its setup needs without a network.
PYTHON_PROJECT = CACHE / "cachetools-6.2.6"
NODE_PROJECT = CACHE / "object-path-0.11.8"
WHEELS = ("pytest==8.4.2", "setuptools==80.9.0", "wheel==0.45.1")
NPM_FLAGS = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock")

# What a newcomer downloads: the adapters, unpinned as in Foundry's advice, and what Foundry's wheel needs.
ADAPTERS = CACHE / "adapters"
_PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
_NEEDS = (*_PROJECT["build-system"]["requires"], *_PROJECT["project"]["dependencies"])
DEPENDENCIES = CACHE / f"dependencies-{hashlib.sha256(repr((_NEEDS, sys.version)).encode()).hexdigest()[:8]}"


def is_new_enough(node):
    version = subprocess.run([node, "--version"], capture_output=True, text=True, check=True).stdout
    return int(version.removeprefix("v").partition(".")[0]) >= NODE_MAJOR


def find_node():
    if (node := shutil.which("node")) and is_new_enough(node):
        # A version manager's shim would not work with the tests' own HOME and PATH.
        return subprocess.check_output([node, "--print", "process.execPath"], text=True).strip()
    return conda.install(CACHE, f"nodejs={CONDA_NODE}") / "bin/node"


@contextmanager
def filling(folder):
    """The folder gets its name last, so that an interrupted install is never taken for a whole one."""
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    partial.rename(folder)


def call(*command):
    if subprocess.run(command).returncode:
        sys.exit(f"This failed, for the reason above: {' '.join(map(str, command))}")


def install(package):
    with filling(package.folder) as folder:
        call(
            "npm",
            "install",
            "--prefix",
            folder,
            *NPM_FLAGS,
            f"{package.name}@{package.version}",
            *package.beside,
        )
        (folder / package.program.relative_to(package.folder)).chmod(0o755)


def unpack(folder):
    """Turns the one archive in `folder` into `source`."""
    (archive,) = folder.iterdir()
    with tarfile.open(archive) as tar:
        # Debian 12's Python has no filters.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder)
    archive.unlink()
    (top,) = folder.iterdir()
    return top.rename(folder / "source")


def download_python_project():
    name, _, version = PYTHON_PROJECT.name.rpartition("-")
    download = (sys.executable, "-m", "pip", "download", "--quiet", "--dest")
    with filling(PYTHON_PROJECT) as folder:
        call(*download, folder, "--no-deps", "--no-binary", name, f"{name}=={version}")
        unpack(folder)
        call(*download, folder / "wheels", *WHEELS)


def download_node_project():
    with filling(NODE_PROJECT) as folder:
        call(
            "npm",
            "pack",
            "--silent",
            "--pack-destination",
            folder,
            "@".join(NODE_PROJECT.name.rsplit("-", 1)),
        )
        source = unpack(folder)
        call(
            "npm", "install", "--prefix", source, "--cache", folder / "cache", "--loglevel=error", *NPM_FLAGS
        )
        shutil.rmtree(source / "node_modules")
        # npm files its cache under the registry's address.
        (folder / "registry").write_bytes(subprocess.check_output(["npm", "config", "get", "registry"]))


def download_adapters():
    with filling(ADAPTERS) as folder:
        names = (AGENTS[name].name for name in ("claude-agent-acp", "codex-acp"))
        places = ("--prefix", folder / "trial", "--cache", folder / "cache")
        # npm chooses the newest release that suits the Node.js which runs it.
        path = f"PATH={NODE.resolve().parent}{os.pathsep}{os.environ['PATH']}"
        call("env", path, "npm", "install", "--global", *places, "--loglevel=error", *NPM_FLAGS, *names)
        shutil.rmtree(folder / "trial")
        (folder / "registry").write_bytes(subprocess.check_output(["npm", "config", "get", "registry"]))


def download_dependencies():
    with filling(DEPENDENCIES) as folder:
        call(sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder, *_NEEDS)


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
    for folder, download in (
        (PYTHON_PROJECT, download_python_project),
        (NODE_PROJECT, download_node_project),
        (ADAPTERS, download_adapters),
        (DEPENDENCIES, download_dependencies),
    ):
        if not folder.exists():
            download()
        print(f"{folder.name}: {folder}")


if __name__ == "__main__":
    main()
