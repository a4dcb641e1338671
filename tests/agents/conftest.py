"""Real agent CLIs against a scripted model, with no account and no network. Run: make test-agents"""

import os
import socket
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.agents import harnesses
from tests.agents.driving import AgentProject
from tests.agents.install import AGENTS, NODE
from tests.agents.scripted_model import DROID_MODEL, ScriptedModel
from tests.support.stopping import BUILD


class Rig(NamedTuple):
    """`env` is the whole environment for an agent, or for Foundry. Add steps to `model.script`."""

    home: Path
    env: dict[str, str]
    model: ScriptedModel


@pytest.fixture(scope="session", autouse=True)
def loopback_only():
    # Some kernels put unconfigured tunnel devices into every namespace, so routes tell more than devices.
    routes = [Path("/proc/net/route"), Path("/proc/net/ipv6_route")]
    words = {word for table in routes if table.exists() for word in table.read_text().split()}
    routed = {name for _, name in socket.if_nameindex()} & words
    if not routes[0].exists() or routed - {"lo"}:
        pytest.exit(
            "Real agents call their vendors, so these tests run only without a network (on Linux): "
            "make test-agents",
            returncode=pytest.ExitCode.USAGE_ERROR,
        )


@pytest.fixture
def rig(home, tmp_path_factory):
    programs = tmp_path_factory.mktemp("bin")
    installed = {"node": NODE} | {name: package.program for name, package in AGENTS.items()}
    for name, program in installed.items():
        if not program.exists():
            pytest.fail(f"{program} is missing. Run: python -m tests.agents.install", pytrace=False)
        (programs / name).symlink_to(program)
    env = {
        "HOME": str(home),
        "PATH": f"{programs}{os.pathsep}{os.defpath}",
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    with ScriptedModel() as model:
        for name, content in harnesses.settings(model).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(content)
        yield Rig(home, env | harnesses.variables(model), model)


@pytest.fixture
def droid_project(rig, repo, tmp_path):
    """`repo` with the real droid, driven through the installed `foundry` command."""
    with AgentProject(repo, tmp_path.resolve() / "outside", rig, "droid", DROID_MODEL) as project:
        yield project


@pytest.fixture(params=harnesses.MODELS)
def harness(request):
    return request.param


@pytest.fixture
def project(harness, rig, repo, tmp_path):
    with AgentProject(
        repo, tmp_path.resolve() / "outside", rig, harness, harnesses.MODELS[harness]
    ) as project:
        project.pipeline(BUILD)
        yield project
