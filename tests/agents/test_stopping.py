"""On every real harness, a run that is stopped while the agent's command runs makes no further model call.

The command's silence does not stop the run.
"""

import pytest

from foundry.system.process.children import FORCE_PORTABLE
from tests.agents.driving import AgentProject
from tests.agents.harnesses import MODELS
from tests.agents.scripted_model import envelope, shell
from tests.support.stopping import BUILD, RUN, crash, still_running
from tests.support.waiting import wait_until


@pytest.mark.parametrize("how", ["crash", "portable_crash", "kill"])
@pytest.mark.parametrize("harness", MODELS)
def test_a_stopped_agent_does_not_call_its_model_again(harness, how, rig, repo, tmp_path):
    outside = tmp_path.resolve() / "outside"
    reached = outside / "reached"
    repo.commit({"work": f"touch {reached}\nexec sleep 600\n"})

    with AgentProject(repo, outside, rig, harness, MODELS[harness]) as project:
        project.env[FORCE_PORTABLE] = "1" if how == "portable_crash" else ""
        project.configure('autonomy = "high"')
        project.pipeline(BUILD)
        project.script(shell("sh work"), envelope())
        owner = project.start(*RUN, "--no-input")
        wait_until(reached.exists)

        if how == "kill":
            project.start("kill", "last").wait()
        else:
            crash(project, owner)
        owner.wait()

        assert still_running(project) == []
        assert len(project.model.requests) == 1


def test_a_quiet_build_may_outlast_the_idle_timeout(project):
    # A session must open in that time too.
    project.configure('idle_timeout = "20s"')
    project.script(shell("sleep 25 && touch built"), envelope())

    run = project.run()

    assert project.repo.git("diff", "--name-only", "main", run["branch"]) == "built"
