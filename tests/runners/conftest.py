"""Real toolchains for tests that have a temporary HOME. `install.py` provides them."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.runners import install, required
from tests.runners.corpus import packages
from tests.support.recording import Checkout, environment


@pytest.fixture
def toolchains(monkeypatch):
    """Puts Python, Node, vitest, jest, mocha, c8, go and cargo on PATH, for whatever the test starts."""
    programs = [
        install.NODE_MODULES / ".bin",
        *(link / "bin" for link in (install.NODE, install.GO, install.RUST)),
    ]
    required.folders(*programs)
    for name in [name for name in os.environ if name.startswith(("GO", "CARGO_", "RUST", "NODE_", "npm_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", environment(Path(sys.executable).parent, *programs)["PATH"])
    # Shared, since building Go's standard library takes longer than all of these tests.
    monkeypatch.setenv("GOCACHE", str(install.CACHE / "go-build"))
    for name, value in {
        "CI": "true",
        "CGO_ENABLED": "0",
        "GOPROXY": "off",
        "GOTOOLCHAIN": "local",
        "CARGO_NET_OFFLINE": "true",
        "npm_config_update_notifier": "false",
    }.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def node_modules(tmp_path):
    """Lets every project below `tmp_path` import the runners, as if it had installed them."""
    install.link_node_modules(tmp_path)


@pytest.fixture
def system_node():
    """The folder of the machine's own Node, often an older one. Ask for it before `toolchains`."""
    return Path(shutil.which("node") or install.NODE / "bin/node").parent


@pytest.fixture
def checkout(toolchains, node_modules, tmp_path):
    return Checkout(tmp_path.resolve(), environment())


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    return packages.publish(tmp_path_factory.mktemp("packages"))
