"""Stopping the real droid in the middle of a tool call, and going on."""

import shlex

import pytest

from foundry.events.session import SessionOpened
from tests.agents.scripted_model import INPUT_TOKENS, OUTPUT_TOKENS, envelope, execute, refuse
from tests.support.leftovers import Leftovers
from tests.support.stopping import BUILD, RUN, assert_ended, crash, still_running


@pytest.mark.parametrize("how", ["kill", "crash"])
def test_a_stop_leaves_nothing_and_resume_keeps_the_memory_and_counts_every_token(
    droid_project, tmp_path, how
):
    project = droid_project
    project.configure('autonomy = "high"')
    project.pipeline(BUILD)
    with Leftovers(tmp_path / "leftovers") as leftovers:
        project.script(execute("echo tangerine > a.txt"), execute(shlex.join(leftovers.command())))
        # droid may call its model once more between SIGTERM and its exit. A refusal keeps the bill certain.
        project.script(refuse(401))
        owner = project.start(*RUN)
        leftovers.wait_until_started()

        project.foundry("kill", "last", exits=0) if how == "kill" else crash(project, owner)

        assert leftovers.survivors() == set() and still_running(project) == []
    assert project.json("show")["status"] == {"kill": "killed", "crash": "failed"}[how]
    project.model.script[:] = [envelope()]

    run = project.json("resume", "last")

    assert_ended(project, "accepted")
    assert project.events(SessionOpened)[-1].reloaded and "tangerine" in project.conversation(-1)
    assert (run["usage"]["input_tokens"], run["usage"]["output_tokens"]) == (
        3 * INPUT_TOKENS,
        3 * OUTPUT_TOKENS,
    )
