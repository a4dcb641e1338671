"""Pinned test runners for the projects that Foundry is run on, installed once into .cache/benchmarks."""

import os
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

from benchmarks.measure import Unavailable
from benchmarks.sandbox import USERS_ENVIRONMENT

# pip needs a project's build backend even to download its sdist.
BACKENDS = ("flit-core==4.2.0", "hatchling==1.27.0", "setuptools==80.9.0")
PYTHON = (*BACKENDS, "setuptools-scm==8.3.1", "pytest==8.4.2", "mock==5.2.0", "pytest-cov==6.2.1")
NODE = ("mocha@10.8.2", "chai@4.5.0", "is-buffer@2.0.5")

CACHE = Path(__file__).parents[1] / ".cache/benchmarks"
# Named by what is in it, so that a new pin leaves behind all that the old tools measured.
FOLDER = CACHE / sha256(repr((sys.version, PYTHON, NODE)).encode()).hexdigest()[:12]
VIRTUALENV = FOLDER / "venv"
MODULES = FOLDER / "node_modules"


def activate() -> None:
    """Puts the tools into this process's environment, which a sandbox restores."""
    if not shutil.which("npm"):
        raise Unavailable("it needs Node.js 20.8 or newer, with npm.")
    if not (done := FOLDER / "installed").exists():
        fetch(sys.executable, "-m", "venv", "--clear", VIRTUALENV)
        fetch(VIRTUALENV / "bin/pip", "install", *PYTHON)
        fetch("npm", "install", "--prefix", FOLDER, "--ignore-scripts", "--no-audit", *NODE)
        done.touch()
    path = os.pathsep.join(map(str, (VIRTUALENV / "bin", MODULES / ".bin", os.environ["PATH"])))
    os.environ.update(PATH=path, VIRTUAL_ENV=str(VIRTUALENV), NODE_PATH=str(MODULES))


def fetch(*command: str | Path) -> None:
    """Runs pip or npm outside the sandbox, where their settings say which registry to use."""
    done = subprocess.run(
        command, env=USERS_ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise Unavailable(f"`{' '.join(map(str, command))}` exited with {done.returncode}\n{done.stderr}")
