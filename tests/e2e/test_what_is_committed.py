"""A commit holds the run's work, all of it and nothing else, or the run says what is missing."""

from pathlib import Path

import pytest

from foundry.events.run import QuestionAsked
from foundry.testing import Turn, envelope, run, sneak, write
from tests.support.stopping import BUILD
from tests.support.waiting import wait_until

WORK = (write("a.txt", "a\n"), envelope())


def on_branch(project, document, path):
    return project.repo.git("show", f"{document['branch']}:{path}")


@pytest.mark.parametrize(
    "step", [write("lib/u.sh", "true\n"), run("mkdir lib; echo true > lib/u.sh")], ids=["edit", "shell"]
)
def test_work_that_needs_an_ignored_file_does_not_land_and_the_file_is_kept(project, step):
    project.repo.commit({"app.sh": "true\n", ".gitignore": "lib/\n"})
    project.configure('merge = "auto"')
    project.pipeline(BUILD, 'name = "check"\nrun = "sh app.sh"')
    project.script(Turn(step, write("app.sh", ". ./lib/u.sh\n"), envelope()))

    result = project.run()

    assert result["merge_detail"].startswith("without lib/u.sh")
    assert "lib/u.sh" in result["warnings"][-1]
    project.foundry("discard", "last", exits=0)
    kept = project.history.repository.store.run_folder(result["id"]) / "kept"
    assert (kept / "lib/u.sh").read_text() == "true\n"
    assert str(kept) in project.json("show", "last")["warnings"][-1]


def test_debris_that_the_agent_fixed_is_named_but_tool_output_is_not(project):
    project.repo.commit({".gitignore": "dist/\n*.log\ngen/\n"})
    tools = "mkdir -p dist gen; echo $$ | tee dist/app.js debug.log junit.xml timings gen/app.js"
    project.configure('merge = "auto"')
    check = f"{tools}; touch golden; grep good golden"
    project.pipeline(f'{BUILD}\ngates = [{{ gate = "command_passes", run = "{check}" }}]')
    project.script(Turn(*WORK), Turn(sneak(f"{tools}; echo good > golden"), envelope()))

    result = project.run()

    assert not result["merged"]
    assert "first: golden. " in result["warnings"][-1]


@pytest.mark.parametrize("then", [(), ('name = "next"\nrun = "true"',), ('name = "next"\nagent = "scout"',)])
def test_a_process_that_outlives_a_turn_cannot_change_a_protected_file(project, then):
    project.repo.commit({"ci/x": "ok\n"})
    project.configure('protected = ["ci/"]')
    project.pipeline(BUILD, 'name = "approve"\nask = "Ship?"', *then)
    project.script(Turn(*WORK), Turn(envelope()))
    process = project.start("run", "Do the job", "-p", "test")
    project.wait_for(QuestionAsked)
    # As an MCP server could.
    (Path(project.json("show", "last")["worktree"]) / "ci/x").write_text("bad\n")
    project.foundry("answer", "last", "--approve", exits=0)
    process.communicate()

    result = project.json("show", "last")
    assert (result["status"], on_branch(project, result, "ci/x")) == ("accepted", "ok")
    assert "(ci/x). They were put back" in result["warnings"][-1]


def test_a_killed_check_cannot_change_a_protected_file_but_a_person_can(project):
    began = project.outside / "began"
    project.repo.commit({"ci/x": "ok\n"})
    check = f"echo bad > ci/x; ! mkdir {began} || sleep 60"
    project.configure('protected = ["ci/"]')
    project.pipeline(f'{BUILD}\ngates = [{{ gate = "command_passes", run = "{check}" }}]')
    project.script(Turn(*WORK))
    project.start("run", "Do the job", "-p", "test")
    wait_until(began.exists)
    project.foundry("kill", "last", exits=0)
    Path(project.json("show", "last")["worktree"], "ci/mine").write_text("mine")

    result = project.json("resume", "last")

    assert [on_branch(project, result, name) for name in ("ci/x", "ci/mine")] == ["ok", "mine"]


def test_gates_find_a_file_whose_name_holds_a_secret(project):
    project.repo.commit({".gitignore": ".env\n"})
    project.repo.write({".env": "DB_PASSWORD=myapp_dev\n"})
    project.configure('copy = [".env"]')
    project.pipeline(f'{BUILD}\ngates = ["artifacts_exist", "diff_matches_claims"]')
    path = "specs/myapp_dev.md"
    project.script(Turn(write(path, "Plan\n"), envelope(artifacts=[path], changed_files=[f"./{path}"])))

    gates = project.run()["phases"][0]["gates"]

    assert [check["item"] for gate in gates for check in gate["checks"]] == ["specs/[masked].md"] * 2


def test_setups_edits_are_committed_only_where_a_phase_changed_the_file_too(project):
    project.repo.commit({"one.lock": "1\n", "two.lock": "1\n"})
    project.configure('merge = "auto"\nsetup = "echo 2 | tee one.lock two.lock"')
    project.script(Turn(envelope()))
    assert "Nothing changed" in project.run(pipeline="scout")["outcome_detail"]
    project.pipeline(BUILD, 'name = "check"\nrun = "grep 2 one.lock"')
    project.script(Turn(run("echo 3 >> two.lock"), envelope()))

    assert project.run()["merged"]

    assert [project.repo.read(name) for name in ("one.lock", "two.lock")] == ["1\n", "2\n3\n"]


def test_what_a_run_phase_commits_on_another_branch_is_on_the_runs_branch_too(project):
    project.pipeline(
        BUILD, 'name = "release"\nrun = "git switch -qc release && git add -A && git commit -qm R"'
    )
    project.script(Turn(*WORK))

    assert on_branch(project, project.run(), "a.txt") == "a"
    project.foundry("merge", "last", exits=0)


def test_a_signer_that_fails_leaves_the_run_resumable(project):
    project.repo.git("config", "commit.gpgSign", "true")
    project.repo.git("config", "gpg.program", "false")
    project.pipeline(BUILD)
    project.script(Turn(*WORK))
    assert "gpg failed" in project.run(status="failed")["outcome_detail"]
    project.repo.git("config", "commit.gpgSign", "false")

    assert on_branch(project, project.json("resume", "last"), "a.txt") == "a"
