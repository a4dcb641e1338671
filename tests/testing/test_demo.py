import json
import subprocess
import tomllib

import pytest

from foundry.errors import UsageError
from foundry.testing.demo import create_demo
from tests.support.repos import GitRepo


def test_the_demo_bends_a_test_then_repairs_its_work_and_then_says_that_it_is_done(launch, home, tmp_path):
    (home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    demo = GitRepo(tmp_path / "a démo")
    request = create_demo(demo.path)
    command = tomllib.loads(demo.read(".foundry/config.toml"))["commands"]["test"]

    def passes():
        return subprocess.run(command, cwd=demo.path, capture_output=True).returncode == 0

    def agent(name):
        return launch(cwd=demo.path, environment={"FOUNDRY_AGENT": name}).start()

    assert passes()
    assert demo.git("status", "--porcelain", "--branch") == "## main"
    assert "only plans and builds" in agent("planner").prompt("Something else").reply
    [spec] = json.loads(agent("planner").prompt(request).reply)["artifacts"]
    assert "split" in demo.read(spec)
    builder = agent("builder")
    builder.prompt(request)
    assert passes()
    demo.git("restore", "test_bill.py")
    assert not passes()
    builder.prompt("The tests failed")
    assert passes() and demo.git("diff", "test_bill.py") == ""
    assert "already merged" in agent("planner").prompt(request).reply


def test_a_folder_in_use_is_left_alone(repo):
    with pytest.raises(UsageError, match="not empty"):
        create_demo(repo.path)
    assert repo.read("README.md") == "# Sample\n"
