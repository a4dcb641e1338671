"""One Gitea for all workers, and a mock of GitHub for each test. `install.py` provides what they need."""

import json
import os
import shutil
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest

from foundry.system import tokens
from tests.forge import install
from tests.forge.gitea import Gitea, GiteaServer
from tests.forge.github import GitHub
from tests.forge.team import Team
from tests.support.waiting import wait_until

_GITEA_FOLDER = "FORGE_TESTS_GITEA"


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    if not all(path.exists() for path in (install.GITEA, *install.DESCRIPTIONS)):
        raise pytest.UsageError("Gitea was not found. Run `make test-forge`, which installs it.")
    os.environ[_GITEA_FOLDER] = folder = tempfile.mkdtemp(prefix="foundry-gitea-")
    server = GiteaServer(Path(folder))
    starting = threading.Thread(target=server.start)
    starting.start()

    def stop():
        starting.join()
        server.stop()
        shutil.rmtree(folder, ignore_errors=True)

    config.add_cleanup(stop)


@pytest.fixture(autouse=True)
def no_login(monkeypatch):
    own = (*tokens.GITHUB, *tokens.GITHUB_ENTERPRISE, *tokens.GITEA)
    for name in [name for name in os.environ if name in own or name.lower().endswith(("_proxy", "_askpass"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def gitea():
    file = Path(os.environ[_GITEA_FOLDER], "server.json")
    wait_until(file.exists, 170, every=0.1)
    server = json.loads(file.read_text())
    assert "error" not in server, server["error"]
    with closing(Gitea(**server)) as forge:
        yield forge


@pytest.fixture
def github(tmp_path):
    with closing(GitHub(tmp_path / "github")) as forge:
        yield forge
    assert not forge.violations, forge.violations[0]


@pytest.fixture
def forge(request):
    """The mock, unless the test is marked `on_both` or `on_gitea`."""
    return request.getfixturevalue(getattr(request, "param", "github"))


@pytest.fixture
def team(project, forge):
    return Team(project, forge)
