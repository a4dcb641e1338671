"""What works in the checkout works in a run. Where it cannot, the run says why before any agent starts."""

import json
import os
import re
import socket
from pathlib import Path

import pytest

from foundry.events.run import ProcessStarted
from foundry.system.ports import PORTS, PortRange
from foundry.testing import sneak
from tests.support.repos import GitRepo
from tests.support.tasks import UNITTEST, add, adds, make_library, told, unit_test
from tests.support.waiting import wait_until

SCRIPT = "#!/bin/sh\necho {}\n"


def findings(project):
    return {each["id"]: each for each in json.loads(project.foundry("doctor", "--json").stdout)}


def needing(project, check, settings=""):
    """The test command runs `check` first."""
    make_library(project).script(adds("new"))
    project.configure(f"{settings}\n[commands]\ntest = {json.dumps(f'{check} && {UNITTEST}')}\n")


def program(path, says):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(SCRIPT.format(says))
    path.chmod(0o755)


def advised(run):
    """The line that the outcome says to add."""
    return re.search(r"[Ss]et `(\w+ = [^`]+)`", run["outcome_detail"])[1]


def test_a_folder_beside_the_checkout_that_a_manifest_names_is_there_in_every_tree(project):
    program(project.repo.path.parent / "shared/tool", "ok")
    project.repo.commit({"web/package.json": '{"dependencies": {"shared": "file:../../shared"}}'})
    project.repo.commit({"check": "../shared/tool\n"})
    needing(project, "sh check", 'setup = ""')

    run = add(project, "new")
    project.repo.commit({"moved": ""})
    project.foundry("merge", "last", exits=0)

    assert not Path(run["worktree"]).parent.exists()
    assert (project.repo.path.parent / "shared/tool").exists()


@pytest.mark.parametrize("needed", ["local/data.txt", "../shared/data.txt", "../../far/data.txt"])
def test_a_file_that_only_the_checkout_reaches_is_named_with_a_line_that_settles_it(project, needed):
    project.repo = GitRepo.create(project.repo.path.parent / "nest/repo", {".gitignore": "local/\n"})
    project.repo.commit({"check": f"cat {needed}\n"})
    project.repo.write({needed: "Data\n"})
    needing(project, "sh check")

    run = add(project, "new", status="failed")

    assert (run["cause"], told(project)) == ("base", [])
    assert advised(run) in findings(project)["last-start"]["detail"]
    config = project.repo.read(".foundry/config.toml")
    project.configure(f"{advised(run)}\n{config}")
    assert "failed, and" not in findings(project)["last-start"]["detail"]
    add(project, "new")


def test_an_ignored_module_that_setup_imports_is_named(project):
    project.repo.commit({".gitignore": "_version.py\n", "src/shop/__init__.py": "import shop._version\n"})
    project.repo.write({"src/shop/_version.py": ""})
    needing(project, "true", "setup = 'PYTHONPATH=src python -c \"import shop\"'")

    run = add(project, "new", status="failed")

    assert advised(run) == 'copy = ["/src/shop/_version.py"]'


def test_tests_that_fail_for_want_of_an_ignored_file_are_warned_of_while_the_rest_judge(project):
    project.repo.commit(
        {".gitignore": "big.csv\n", "test_big.py": unit_test("old") + "        open('big.csv')\n"}
    )
    project.repo.write({"big.csv": "1\n"})
    needing(project, "true")

    assert any('copy = ["/big.csv"]' in warning for warning in add(project, "new")["warnings"])


def test_a_suite_that_cannot_load_without_an_ignored_file_is_not_said_to_have_passed(project):
    project.repo.commit({".gitignore": ".env\n"})
    project.repo.write({".env": "SHOP_URL=x\n"})
    needing(project, "true")
    project.repo.commit({"old.py": "import os\nos.environ['SHOP_URL']\n"})

    run = add(project, "new", status="failed")

    assert advised(run) == 'copy = ["/.env"]'
    assert "` passed" not in run["outcome_detail"]


def test_a_tool_that_trusts_only_the_checkout_stops_the_run_once_and_blames_no_work(project):
    refuses = f'test "$PWD" = {project.repo.path} || {{ echo "$PWD/tool.toml is not trusted"; exit 1; }}\n'
    project.repo.commit({"check": refuses})
    needing(project, "sh check")

    run = add(project, "new", status="failed")

    assert f"Have it trust all that is below {Path(run['worktree']).parent}." in run["outcome_detail"]
    assert told(project) == []
    project.foundry("resume", "last")
    assert told(project)


def test_a_base_that_is_red_for_its_own_reasons_goes_to_the_builder(project):
    project.repo.commit({".gitignore": ".env\n"})
    project.repo.write({".env": ""})
    needing(project, "cat new.py")

    add(project, "new")


def test_a_tool_on_path_in_an_ignored_folder_is_used_and_doctor_agrees(project):
    project.repo.commit({".gitignore": "own-tool\nnode_modules/\n", ".tools/bin/tracked": ""})
    folders = [project.repo.path / folder for folder in (".tools/bin", "node_modules/.bin")]
    program(folders[0] / "own-tool", "ok")
    program(folders[1] / "undeclared", "ok")
    project.env["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])

    needing(project, "own-tool")
    assert findings(project)["commands"]["ok"]
    add(project, "new")

    for name in ("undeclared", ".tools/bin/own-tool"):
        project.configure(f'[commands]\ntest = "{name}"\n')
        cause = add(project, "new", status="failed")["outcome_detail"]
        assert f"`{name}` is not" in cause and cause in findings(project)["commands"]["detail"]


def test_a_program_that_the_agents_build_left_is_not_committed_unless_it_is_test_data(project):
    builds = "mkdir -p test/data; cp /bin/sh test/runner; cp /bin/sh test/data/sample"
    make_library(project).script(adds("new", sneak(builds)))

    assert add(project, "new")["files"] == ["new.py", "test/data/sample", "test_new.py"]


def test_live_runs_get_ports_of_their_own(project):
    go = project.outside / "go"
    waits = f"echo $FOUNDRY_PORT > {project.outside}/$FOUNDRY_RUN_ID; until test -e {go}; do sleep 0.05; done"
    project.pipeline(f'name = "serve"\nrun = "{waits}"')
    runs = [project.foundry("run", "Serve", "-p", "test", "--detach", exits=0).stdout.strip() for _ in "ab"]
    for run in runs:
        project.wait_for(ProcessStarted, run)
        wait_until(lambda file=project.outside / run: file.exists() and file.read_text())
    first, second = (int((project.outside / run).read_text()) for run in runs)

    assert abs(first - second) >= PORTS
    # As a run of another repository would, whose id leads it to the same range.
    rival = PortRange(runs[0])
    rival.release()
    assert abs(rival.first - first) >= PORTS
    for port in range(first, first + PORTS):
        socket.create_server(("127.0.0.1", port)).close()
    go.touch()
    wait_until(lambda: not project.history.count(live=True))


def test_a_range_with_a_busy_port_is_passed_over():
    usual = PortRange("name")
    usual.release()

    with socket.create_server(("127.0.0.1", usual.first + PORTS - 1)):
        other = PortRange("name")
        other.release()

    assert other.first != usual.first
