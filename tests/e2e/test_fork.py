"""A fork begins where a phase of its parent began, and pays only for what follows."""

import os
import sys
from pathlib import Path

import pytest

from foundry import Foundry, UsageError
from foundry.events import QuestionAsked
from foundry.testing import Turn, envelope, write
from tests.support.driving import phase
from tests.support.stopping import BUILD
from tests.support.waiting import wait_until

PLAN = 'name = "plan"\nagent = "planner"'
ASK = 'name = "ask"\nask = "Go on?"'
PLANS = Turn(write("specs/plan.md", "Plan.\n"), envelope(summary="The grand plan"), agent="planner")


def builds(content):
    return Turn(write("a.txt", f"{content}\n"), envelope(summary=f"Wrote {content}"), agent="builder")


def command(name, line="true"):
    return f'name = "{name}"\nrun = "{line}"'


@pytest.fixture
def foundry(project):
    return Foundry(project.repo.path, env=os.environ | project.env)


def drop(project, run):
    project.foundry("discard", run, exits=0)
    for ref in project.repo.git("for-each-ref", "--format=%(refname)", f"refs/foundry/{run}/").split():
        project.repo.git("update-ref", "-d", ref)
    project.repo.git("gc", "-q", "--prune=now")


def test_a_fork_of_a_merged_run_reuses_its_plan_and_counts_only_its_own_spend(project):
    project.configure('copy = [".env"]\nsetup = "cp .env ready"')
    project.repo.commit({".gitignore": ".env\nready\n"})
    project.repo.write({".env": "old"})
    project.pipeline(PLAN, BUILD)
    project.script(PLANS, builds("first"))
    parent = project.run()
    project.foundry("merge", "last", exits=0)
    project.pipeline(command("unrelated"))
    project.repo.write({".env": "new"})
    project.script(builds("second"))

    fork = project.json(
        "fork", "last", "--from", "build", "--note", "Be {{ brief }}", "--model", "scripted-large"
    )

    assert (fork["parent"], fork["base_commit"]) == (parent["id"], parent["base_commit"])
    assert phase(fork, "plan")["reused"] and fork["usage"] == phase(fork, "build")["usage"]
    told = project.transcript.prompts("builder")[-1]
    assert "The grand plan" in told.text and "Be {{ brief }}" in told.text and told.model == "scripted-large"
    assert (
        project.repo.git("show", f"{fork['branch']}:a.txt", f"{fork['branch']}:specs/plan.md")
        == "second\nPlan."
    )
    assert Path(fork["worktree"], "ready").read_text() == "new"


def test_of_several_rounds_the_latest_fresh_start_counts_also_in_a_fork_of_a_fork(project, foundry):
    project.pipeline(BUILD, command("test", "grep good a.txt") + '\nfeedback_to = "build"', command("last"))
    project.script(builds("bad"), builds("good"))
    parent = project.run()["id"]
    child = foundry.prepare_fork(parent, "last").run().id
    direct = {name: foundry.prepare_fork(parent, name).spec.fork for name in ("build", "test")}
    drop(project, parent)

    assert project.repo.git("ls-tree", "--name-only", direct["build"].checkpoint.tree) == "README.md"
    assert project.repo.git("show", f"{direct['test'].checkpoint.tree}:a.txt") == "good"
    assert direct["test"].inherited[0].result["summary"] == "Wrote good"
    for name, fork in direct.items():
        again = foundry.prepare_fork(child, name).spec.fork
        assert (again.parent, again.checkpoint, again.inherited) == (child, fork.checkpoint, fork.inherited)
    drop(project, child)
    with pytest.raises(UsageError, match="no longer has the checkpoints"):
        foundry.prepare_fork(child, "test")


def test_feedback_to_an_inherited_phase_gives_a_fresh_session_the_task_too(project, foundry):
    test = command("test", "grep good a.txt || { echo not good enough; false; }")
    project.pipeline(BUILD, f'{test}\nfeedback_to = "build"\nfeedback_retries = 1')
    project.script(builds("bad"), builds("worse"))
    project.run(status="rejected")
    project.script(builds("good"))

    assert foundry.prepare_fork("last", "test").run().status == "accepted"

    told = project.transcript.prompts("builder")[-1]
    assert "Do the job" in told.text and "not good enough" in told.text


def test_a_fork_that_ended_before_its_worktree_outlives_its_cleaned_parent(project, foundry):
    project.pipeline(command("draft", "echo draft > a.txt"), command("redo", "echo final > a.txt"), BUILD)
    project.script(builds("built"))
    parent = project.run()["id"]
    agent = project.outside / "agent"
    project.configure(f'[harnesses.late]\nprotocol = "droid"\ncommand = ["{agent}"]')
    fork = foundry.prepare_fork(parent, "build", harness="late").run()
    assert (fork.status, fork.worktree_created) == ("failed", False)
    project.foundry("discard", parent, exits=0)
    foundry.clean(older_than="0.001s")
    project.repo.git("gc", "-q", "--prune=now")

    assert [run.id for run in foundry.runs()] == [fork.id]
    tree = foundry.prepare_fork(fork.id, "redo").spec.fork.checkpoint.tree
    assert project.repo.git("show", f"{tree}:a.txt") == "draft"


def test_a_live_parent_is_forked_from_a_phase_that_has_started_and_from_no_other(project, foundry):
    project.pipeline(command("first"), ASK, command("later"))
    parent = foundry.prepare("Do the job", pipeline="test").start()
    project.wait_for(QuestionAsked)

    for name, fault in (("later", "never started"), ("typo", "has no phase")):
        refused = project.foundry("fork", "last", "--from", name, exits=2).stderr
        assert fault in refused and "one of: first, ask." in refused
    assert (
        "No agent would read"
        in project.foundry("fork", "last", "--from", "ask", "--note", "Hi", exits=2).stderr
    )
    assert foundry.count() == 1
    assert foundry.prepare_fork("last", "ask", interactive=False).run().status == "rejected"
    foundry.answer(parent.id, approve=True)
    assert parent.wait().status == "accepted"


def test_a_model_stays_with_its_harness(project, foundry):
    project.pipeline(BUILD)
    project.script(builds("a"))
    project.run("--model", "scripted-large", "--budget-tokens", "9000")
    project.configure('[harnesses.other]\nprotocol = "droid"\ncommand = ["other"]')

    def builder(**flags):
        agent = foundry.prepare_fork("last", "build", **flags).spec.plan.agents["builder"]
        return agent.harness.name, agent.model

    assert builder() == builder(harness="scripted") == ("scripted", "scripted-large")
    assert builder(harness="other") == ("other", None)
    assert builder(harness="other", model="big") == ("other", "big")
    assert foundry.prepare_fork("last", "build").spec.plan.settings.budget.tokens == 9000
    with pytest.raises(UsageError, match="harness"):
        builder(harness="typo")


def test_a_check_that_was_due_in_the_parent_is_due_in_the_fork(project, foundry):
    project.repo.commit({"a.txt": "good enough\n"})
    project.configure('proof.new_test = false\n[commands]\ntest = "grep good a.txt"')
    test = 'name = "test"\ncommand = "test"'
    project.pipeline(BUILD, test, ASK, command("last"))
    project.script(builds("good"))
    job = foundry.prepare("Do the job", pipeline="test").start()
    project.wait_for(QuestionAsked)
    job.kill()
    Path(job.wait().worktree, "a.txt").write_text("bad\n")
    job = foundry.prepare_resume("last").start()
    wait_until(lambda: foundry.summary().pending)
    foundry.answer("last", approve=True)
    assert job.wait().status == "rejected"

    assert foundry.prepare_fork("last", "last").run().status == "rejected"


def test_an_agent_that_only_feedback_would_reach_must_be_installed_too(project):
    program = project.outside / "agent"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P -m foundry.testing.agent\n')
    program.chmod(0o755)
    project.configure(f'[harnesses.mine]\nprotocol = "droid"\ncommand = ["{program}"]')
    project.agent("first", 'envelope = "generic"')
    project.agent("between", 'envelope = "generic"\nharness = "mine"')
    project.pipeline(
        'name = "first"\nagent = "first"',
        'name = "between"\nagent = "between"',
        'name = "check"\nrun = "true"\nfeedback_to = "first"',
    )
    project.script(Turn(envelope()), Turn(envelope()))
    project.run()
    program.unlink()

    fork = project.json("fork", "last", "--from", "check", exits=3)

    assert f"`{program}` was not found" in fork["outcome_detail"]
