"""What a run leaves behind, and how it exits."""

from pathlib import Path

import pytest

from foundry.testing import Turn, envelope, write
from tests.support.driving import phase
from tests.support.stopping import BUILD


@pytest.mark.parametrize("pipeline", ["prompt", "scout"])
def test_an_accepted_run_that_changed_nothing_leaves_no_worktree(project, pipeline):
    project.configure('setup = "touch installed"')
    project.script(Turn(envelope(summary="The answer is in the README", findings=["README.md:1"])))

    done = project.foundry("run", "Where is it?", "-p", pipeline, exits=0)

    assert "The answer is in the README" in done.stdout
    assert not Path(project.json("show")["worktree"]).exists()
    assert project.repo.git("branch", "--format=%(refname:short)") == "main"


def test_a_plan_is_committed_under_its_summary_if_it_proposes_no_message(project):
    project.script(Turn(write("specs/a.md", "Plan.\n"), envelope(summary="Plan a", artifacts=["specs/a.md"])))

    run = project.run(pipeline="plan")

    assert project.repo.git("log", "--format=%s", f"main..{run['branch']}") == "Plan a"


def test_work_is_committed_at_acceptance_and_debris_is_not(project):
    project.configure('setup = "touch installed"\n[commands]\ntest = "touch coverage.xml"')
    project.pipeline(BUILD, 'name = "test"\ncommand = "test"', 'name = "generate"\nrun = "touch generated"')
    project.script(Turn(write("a.txt", "a\n"), envelope(keeps_behaviour=True)))

    run = project.run()

    assert project.repo.git("diff", "--name-only", "main", run["branch"]).split() == ["a.txt", "generated"]


def test_optional_phases_may_fail_and_the_run_goes_on(project):
    project.agent("reader", 'envelope = "generic"\nprompt = "Scout said: {{ look.summary }}"')
    project.pipeline(
        'name = "look"\nagent = "scout"\noptional = true',
        'name = "lint"\nrun = "false"\noptional = true',
        'name = "read"\nagent = "reader"',
    )
    project.script(Turn(envelope(status="fail")), Turn(write("a.txt", "a\n"), envelope()))

    assert [p["status"] for p in project.run()["phases"]] == ["fail", "fail", "success"]


def test_a_timeout_rejects_the_run_and_its_work_is_kept(project):
    project.pipeline(BUILD, 'name = "test"\nrun = "sleep 600"\ntimeout = "100ms"')
    project.script(Turn(write("a.txt", "a\n"), envelope()))

    run = project.run(status="rejected")

    assert "timed out" in run["outcome_detail"]
    assert Path(run["worktree"], "a.txt").read_text() == "a\n"


@pytest.mark.parametrize(
    ("config", "words"),
    [('setup = "echo Broken; false"', "Broken"), ('[commands]\ntest = "no-such-runner"', "no-such-runner")],
    ids=["setup", "missing program"],
)
def test_what_cannot_work_fails_before_any_token_is_spent(project, config, words):
    project.configure(config if "[commands]" in config else f'{config}\n[commands]\ntest = "true"')
    project.script(Turn(envelope()))

    run = project.run(pipeline="plan-build-test", status="failed")

    assert words in run["outcome_detail"]
    assert phase(run, "plan")["attempts"] == 0 and project.transcript.prompts() == []


def test_an_unknown_gate_starts_nothing(project):
    project.pipeline(f'{BUILD}\ngates = ["change_made"]')

    assert "changes_made" in project.foundry("run", "Do the job", "-p", "test", exits=2).stderr
    assert project.history.count() == 0


def test_a_plan_that_git_ignores_is_not_lost_with_the_worktree(project):
    project.repo.commit({".gitignore": "specs/\n"})
    project.script(Turn(write("specs/a.md", "Plan.\n"), envelope(artifacts=["specs/a.md"])))

    run = project.run(pipeline="plan")

    assert Path(run["worktree"], "specs/a.md").read_text() == "Plan.\n"
    assert "specs/a.md" in run["outcome_detail"]


def test_the_verdict_on_an_optional_phase_is_no_commit_message(project):
    project.pipeline(f"{BUILD}\noptional = true", 'name = "commit"\ncommit = "{{ build.commit_message }}"')
    project.script(Turn(write("a.txt", "a\n"), repeat=True))

    run = project.run()

    assert project.repo.git("log", "--format=%s", f"main..{run['branch']}") == "Do the job"


def test_a_change_after_the_tests_passed_is_tested_before_it_is_committed(project):
    project.configure('[commands]\ntest = "grep Sample README.md"')
    project.pipeline('name = "test"\ncommand = "test"', 'name = "document"\nagent = "documenter"')
    project.script(Turn(write("README.md", "# Other\n"), envelope()))

    run = project.run(status="rejected")

    assert "`grep Sample README.md` exited with 1" in run["outcome_detail"]
    assert project.repo.git("rev-list", f"main..{run['branch']}") == ""


@pytest.mark.parametrize(("recheck", "exits"), [("true", 1), ("false", 0)])
def test_a_merge_reruns_a_command_gate(project, recheck, exits):
    gate = f'{{ gate = "command_passes", run = "test ! -e moved", recheck = {recheck} }}'
    project.pipeline(f'name = "build"\nagent = "builder"\ngates = [{gate}]')
    project.script(Turn(write("a.txt", "a\n"), envelope()))
    project.run()
    project.repo.commit({"moved": ""})

    project.foundry("merge", "last", exits=exits)

    assert (project.repo.path / "a.txt").exists() == (exits == 0)
