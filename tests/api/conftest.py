import os

import pytest

from foundry import Foundry
from foundry.testing import Turn, envelope, write


@pytest.fixture
def foundry(project):
    project.script(
        Turn(write("specs/plan.md", "Plan.\n"), envelope(artifacts=["specs/plan.md"]), agent="planner"),
        Turn(write("a.txt", "a\n"), envelope(changed_files=["a.txt"]), agent="builder", repeat=True),
    )
    return Foundry(project.repo.path, env=os.environ | project.env)
