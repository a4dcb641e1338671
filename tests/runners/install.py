"""Installs the real test runners that these tests drive: `python -m tests.runners.install`.

They go into FOUNDRY_RUNNER_CACHE, by default .cache/runners. Running it again changes nothing.
"""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from tests.agents import install as agents
from tests.support import conda

CACHE = Path(os.environ.get("FOUNDRY_RUNNER_CACHE") or Path(__file__).parents[2] / ".cache/runners").resolve()

PACKAGES = ("vitest@5.1.2", "jest@30.5.2", "mocha@12.0.3", "c8@12.0.0")
NODE_MODULES = CACHE / "_".join(PACKAGES) / "node_modules"
# What the corpus's projects are installed and built with.
TOOLS = ("yarn@1.22.22", "bun@1.5.0", "typescript@5.9.3")
TOOL_MODULES = CACHE / "_".join(TOOLS) / "node_modules"
UV = CACHE / "uv==0.14.0"
# What only the sandbox's tests use.
MORE_TOOLS = ("pnpm@12.31.0", "husky@9.1.7")
MORE_MODULES = CACHE / "_".join(MORE_TOOLS) / "node_modules"
PRE_COMMIT = CACHE / "pre-commit==4.7.0"
SETUPTOOLS = CACHE / "setuptools==80.9.0"

# Links to each toolchain's own folder: a version manager's shim would not work with the tests' HOME.
NODE, GO, RUST = CACHE / "node", CACHE / "go", CACHE / "rust"
LFS, MISE = CACHE / "lfs", CACHE / "mise"


def link_node_modules(folder):
    """Each package apart, since vite writes to `node_modules` itself, and one test would affect the next."""
    (folder / "node_modules").mkdir()
    for package in (*NODE_MODULES.glob("[!.]*"), NODE_MODULES / ".bin"):
        (folder / "node_modules" / package.name).symlink_to(package)


def answer(*command):
    return subprocess.check_output(command, text=True).strip()


def has(program, option, least):
    """Whether the program is on PATH, at version 1.`least` or later."""
    return shutil.which(program) and int(re.search(r"1\.(\d+)", answer(program, option))[1]) >= least


def from_conda(package):
    return conda.install(CACHE, package)


def find_node():
    return Path(agents.NODE.resolve() if agents.NODE.exists() else agents.find_node()).parents[1]


def find_go():
    return answer("go", "env", "GOROOT") if has("go", "version", 24) else from_conda("go-nocgo=1.26.3")


def find_rust():
    return answer("rustc", "--print", "sysroot") if has("cargo", "-V", 85) else from_conda("rust=1.96.0")


def find_lfs():
    found = shutil.which("git-lfs")
    return Path(found).resolve().parents[1] if found else from_conda("git-lfs=3.7.1")


def find_mise():
    found = shutil.which("mise")
    return Path(found).resolve() if found else from_conda("mise=2026.4.3") / "bin/mise"


def install_packages(packages, modules, *flags):
    # The folder gets its name last, so that an interrupted install is never taken for a whole one.
    partial = CACHE / "partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    flags += ("--no-audit", "--no-fund", "--no-package-lock")
    env = {**os.environ, "PATH": f"{NODE / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    if subprocess.run(["npm", "install", "--prefix", partial, *flags, *packages], env=env).returncode:
        sys.exit(f"npm could not install {', '.join(packages)}.")
    partial.rename(modules.parent)


def install_uv():
    if subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--target", UV, UV.name]
    ).returncode:
        sys.exit(f"pip could not install {UV.name}.")


def download_setuptools():
    """As a wheel, for builds that are offline."""
    pip = [sys.executable, "-m", "pip", "download", "--quiet"]
    if subprocess.run([*pip, "--dest", SETUPTOOLS, SETUPTOOLS.name]).returncode:
        sys.exit(f"pip could not download {SETUPTOOLS.name}.")


def install_pre_commit():
    """In a virtualenv, since its hook starts it as a module."""
    venv.create(PRE_COMMIT, clear=True, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", PRE_COMMIT / "bin/python"]
    if subprocess.run([*pip, "install", "--quiet", PRE_COMMIT.name]).returncode:
        sys.exit(f"pip could not install {PRE_COMMIT.name}.")


def main():
    if not shutil.which("npm"):
        sys.exit("npm was not found. Install Node.js, then run this again.")
    MISE.mkdir(parents=True, exist_ok=True)
    finders = {NODE: find_node, GO: find_go, RUST: find_rust, LFS: find_lfs, MISE / "mise": find_mise}
    for link, find in finders.items():
        if not link.exists():
            link.unlink(missing_ok=True)
            link.symlink_to(find())
        print(f"{link.name}: {link.resolve()}")
    if not NODE_MODULES.exists():
        install_packages(PACKAGES, NODE_MODULES, "--ignore-scripts")
    print(f"{', '.join(PACKAGES)}: {NODE_MODULES}")
    for tools, modules in ((TOOLS, TOOL_MODULES), (MORE_TOOLS, MORE_MODULES)):
        if not modules.exists():
            install_packages(tools, modules)  # Install scripts put the binaries of bun and pnpm in place.
        print(f"{', '.join(tools)}: {modules}")
    if not UV.exists():
        install_uv()
    print(f"{UV.name}: {UV}")
    if not any(SETUPTOOLS.glob("*.whl")):
        download_setuptools()
    if not (PRE_COMMIT / "bin/pre-commit").exists():
        install_pre_commit()
    print(f"{PRE_COMMIT.name}: {PRE_COMMIT}")


if __name__ == "__main__":
    main()
