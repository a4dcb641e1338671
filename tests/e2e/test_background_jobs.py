"""What an agent leaves running ends with its turn. The agent and its servers stay."""

import shlex
import sys

import pytest

from foundry.events.session import SessionOpened
from foundry.system.process.children import FORCE_PORTABLE
from foundry.testing import Turn, envelope, sneak, write
from tests.support.leftovers import UNTRACEABLE, Leftovers
from tests.support.stopping import BUILD, RUN, Hold, running


@pytest.mark.parametrize("portable", ["", "1"])
def test_jobs_are_gone_when_the_check_runs_and_the_session_goes_on(project, portable):
    project.env[FORCE_PORTABLE], hold = portable, Hold(project)
    project.pipeline(BUILD, running(f"{hold.command}; test -e b.txt") + '\nfeedback_to = "build"')
    with Leftovers(project.outside / "leftovers") as leftovers:
        leave = sneak(shlex.join(leftovers.command(stay=False)))
        project.script(Turn(leave, write("a.txt", "a"), envelope()), Turn(sneak("touch b.txt"), envelope()))

        owner = project.start(*RUN)
        hold.wait()

        assert leftovers.started()
        assert leftovers.survivors() <= (UNTRACEABLE if portable or sys.platform != "linux" else set())
    hold.release()
    assert owner.wait() == 0
    assert len(project.events(SessionOpened)) == 1
