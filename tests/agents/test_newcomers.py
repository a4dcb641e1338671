"""From `foundry doctor` to a first accepted run, with Foundry's wheel and by its own messages alone."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents.install import ADAPTERS, AGENTS, DEPENDENCIES, NODE
from tests.agents.scripted_model import ScriptedModel, envelope, shell
from tests.support.repos import GitRepo

KEY = "sk-proj-4fT9xQ2mVb7LcR1nZs8KdW3h"
# The makers' own programs, which the adapters' packages also hold.
PROGRAMS = {
    "claude": AGENTS["claude-agent-acp"].folder
    / "node_modules/@anthropic-ai/claude-agent-sdk-linux-x64/claude",
    "codex": AGENTS["codex-acp"].folder / "node_modules/@openai/codex/bin/codex.js",
}
TEST = "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self): assert calc.{}\n"
FILES = {
    "Makefile": "test:\n\tpython3 -m unittest\n",
    "calc.py": "one = 1\n",
    "test_one.py": TEST.format("one"),
}
WORK = [
    shell("mkdir specs && echo Add two. > specs/two.md"),
    envelope(artifacts=["specs/two.md"]),
    shell("echo 'two = 2' >> calc.py && sed s/one/two/ test_one.py > test_two.py"),
    envelope(changed_files=["calc.py", "test_two.py"], commit_message="Add two"),
]


@pytest.fixture(scope="session")
def foundry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foundry")
    pip, offline = (sys.executable, "-m", "pip", "--isolated", "-q"), ("--no-index", "-f", DEPENDENCIES)
    checkout = Path(__file__).parents[2]
    subprocess.run([*pip, "wheel", *offline, "--no-deps", "--wheel-dir", folder, checkout], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    install = ("--python", folder / "bin/python", "install", "--no-compile", *offline)
    subprocess.run([*pip, *install, *folder.glob("*.whl")], check=True)
    return folder / "bin/foundry"


@pytest.mark.parametrize("agent", PROGRAMS)
def test_someone_with_only_that_agent_and_a_key_gets_to_an_accepted_run(agent, foundry, home, tmp_path):
    repo, prefix = GitRepo.create(home / "calc", FILES), tmp_path / "prefix"
    (prefix / "bin").mkdir(parents=True)
    npm = shutil.which("npm", path=f"{NODE.resolve().parent}{os.pathsep}{os.environ['PATH']}")
    for name, program in {"foundry": foundry, "node": NODE, "npm": npm, agent: PROGRAMS[agent]}.items():
        (prefix / "bin" / name).symlink_to(program)
    # The machine's own folders may hold other agents.
    for program in Path("/usr/bin").iterdir():
        if program.name not in (*AGENTS, *PROGRAMS) and not (prefix / "bin" / program.name).exists():
            (prefix / "bin" / program.name).symlink_to(program)
    env = {
        "HOME": str(home),
        "PATH": str(prefix / "bin"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "npm_config_prefix": str(prefix),
        "npm_config_offline": "true",
        "npm_config_cache": str(ADAPTERS / "cache"),
        "npm_config_registry": (ADAPTERS / "registry").read_text().strip(),
    }

    def typed(line, exits=0):
        done = subprocess.run(
            f"exec {line}", shell=True, cwd=repo.path, env=env, capture_output=True, text=True, input=""
        )
        assert done.returncode == exits, f"{line}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    with ScriptedModel(WORK) as model:
        if agent == "claude":
            env |= {"ANTHROPIC_BASE_URL": model.origin, "ANTHROPIC_API_KEY": KEY}
        else:
            env["OPENAI_API_KEY"] = KEY
            # The scripted model knows this model's tools.
            GitRepo(home).write({".codex/config.toml": f'openai_base_url = "{model.url}"\nmodel = "gpt-5.5"'})

        (fix,) = re.findall(r"Fix: .*?`(.+?)`", typed("foundry doctor", exits=1))
        typed(fix)
        assert typed("foundry doctor").endswith("No check failed.\n")
        typed("foundry init")
        said = typed('foundry run "Add two"')
        typed(re.search(r"foundry merge \w+", said)[0])

    assert json.loads(typed("foundry show --json"))["status"] == "accepted" and "two" in repo.read("calc.py")
    assert [path for path in home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == []
    shutil.rmtree(prefix)
