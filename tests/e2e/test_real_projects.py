"""Checks judge the worktree's code, with the project's own tools."""

import json
import shlex
import sys

import pytest

from foundry.testing import Turn, envelope, write
from tests.support.driving import Project, phase
from tests.support.projects import CALC, editable_project
from tests.support.stopping import BUILD

TEST = 'name = "test"\ncommand = "test"'
COMMIT = 'name = "commit"\ncommit = "Do the job"'


def builds(project, path, content):
    project.script(Turn(write(path, content), envelope(summary="built", keeps_behaviour=True)))


def changed(project, run):
    return project.repo.git("diff", "--name-only", "main", run["branch"]).splitlines()


def test_an_editable_install_in_the_active_virtualenv_does_not_hide_a_break(tmp_path):
    repo, virtualenv = editable_project(tmp_path.resolve() / "calc")
    before = virtualenv.fingerprint()
    with Project(repo, tmp_path / "outside") as project:
        project.env |= virtualenv.activated() | {"PYTHONDONTWRITEBYTECODE": "1"}
        project.pipeline(BUILD, TEST, 'name = "script"\nrun = "calc"')

        builds(project, "src/calc/__init__.py", CALC.replace("a + b", "a - b"))
        assert "-1 != 5" in project.run(status="rejected")["evidence"]

        builds(project, "src/calc/__init__.py", CALC.replace("a + b", "b + a"))
        run = project.run()
        assert f"{run['worktree']}/src/calc" in project.foundry("show", "last", "script").stdout
        assert changed(project, run) == ["src/calc/__init__.py"]
    assert virtualenv.fingerprint() == before


@pytest.mark.parametrize(
    ("configuration", "said"),
    [
        ('commands.test = "no-such-runner -q"', "`no-such-runner` is not on PATH"),
        ('commands.test = "true"\nsetup = "no-such-installer ci"', "no-such-installer"),
        ('commands.test = "true"\nsetup = ["no-such-installer", "ci"]', "no-such-installer"),
        ('commands.test = "true"\nsetup = "echo registry $((6 * 7)) is down; exit 4"', "registry 42 is down"),
    ],
)
def test_a_missing_program_or_a_failed_setup_fails_the_run_before_any_agent(project, configuration, said):
    project.configure(configuration)
    project.pipeline(BUILD, TEST)
    builds(project, "a.txt", "a\n")

    run = project.run(status="failed")

    assert said in run["outcome_detail"] + run["evidence"]
    assert (phase(run, "build")["attempts"], run["usage"]) == (0, None)


def test_an_agent_program_with_a_relative_path_is_looked_for_in_the_worktree(project):
    agent = f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m foundry.testing.agent\n"
    project.repo.commit({"tools/agent": agent})
    project.repo.write({"tools/uncommitted": agent})
    project.pipeline(BUILD)
    builds(project, "a.txt", "a\n")

    project.configure('harnesses.scripted.command = ["tools/agent"]')
    project.foundry("run", "Do it", "-p", "test", cwd=project.repo.path / "tools", exits=0)

    project.configure('harnesses.scripted.command = ["tools/uncommitted"]')
    assert "is not in the worktree" in project.run(status="failed")["outcome_detail"]


def test_code_that_an_ignored_hook_reformats_is_checked_again_and_committed(project):
    seen = project.outside / "seen"
    hook = "#!/bin/sh\ngrep -q tidy a.txt && exit 0\necho tidy > a.txt\nexit 1\n"
    project.repo.write({".husky/_/.gitignore": "*\n", ".husky/_/pre-commit": hook})
    project.repo.git("config", "core.hooksPath", ".husky/_")
    project.configure(f'commands.test = "cat a.txt >> {seen}"')
    project.pipeline(BUILD, TEST, COMMIT)
    builds(project, "a.txt", "messy\n")

    run = project.run()

    assert seen.read_text() == "messy\ntidy\n"
    assert project.repo.git("show", f"{run['branch']}:a.txt") == "tidy"


def test_copies_and_what_setup_and_tests_leave_stay_out_of_git_and_no_agent_is_blamed(project):
    project.repo.commit({".gitignore": ".env\n"})
    project.repo.write({".env": "TOKEN=hunter2hunter2\n"})
    project.configure(
        'copy = [".env"]\nsetup = "test -s .env && touch stamp"\n'
        'commands.test = "test -f stamp && grep -q TOKEN .env && echo 90 > coverage.xml"'
    )
    project.pipeline(BUILD, TEST, 'name = "look"\nagent = "scout"', COMMIT)
    project.script(
        Turn(write(".gitignore", "*.log\n"), envelope(summary="built", keeps_behaviour=True)),
        Turn(envelope(summary="ok")),
    )

    run = project.run()

    assert changed(project, run) == [".gitignore"]
    assert [each["attempts"] for each in run["phases"]] == [1, 1, 1, 1]


def test_commands_get_the_runs_variables_no_input_and_no_way_back_to_the_checkout(project):
    checkout, out = project.repo.path, project.outside
    project.env |= {"DATABASE": f"sqlite:///{checkout}/dev.db", "MINE": "kept", "VIRTUAL_ENV": "/nowhere"}
    look = f"env > {out}/env; cat > {out}/stdin; cp $FOUNDRY_CONTEXT {out}/context"
    project.pipeline(BUILD, f'name = "look"\nrun = "{look}"')
    builds(project, "a.txt", "a\n")

    done = project.foundry("run", "Do $(it)", "-p", "test", "--json", input="typed", exits=0)

    run = json.loads(done.stdout)
    env = dict(line.partition("=")[::2] for line in (out / "env").read_text().splitlines())
    assert [env[f"FOUNDRY_{name}"] for name in ("RUN_ID", "BRANCH", "BASE")] == [
        run["id"],
        run["branch"],
        "main",
    ]
    assert (env["DATABASE"], env["MINE"]) == (f"sqlite:///{run['worktree']}/dev.db", "kept")
    assert "VIRTUAL_ENV" not in env
    assert (out / "stdin").read_text() == ""
    context = json.loads((out / "context").read_text())
    assert (context["request"], context["envelopes"]["build"]["summary"]) == ("Do $(it)", "built")
