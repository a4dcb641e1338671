"""The workflows that the guide offers."""

import re
import subprocess
from pathlib import Path

from tests.forge import install

GUIDE = Path(__file__).parents[2] / "docs/guides/ci.md"


def complaints(workflow):
    done = subprocess.run([install.ACTIONLINT, "-"], input=workflow, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_actionlint_passes_each_workflow_in_the_guide():
    workflows = re.findall(r"(?ms)^```ya?ml\n(.*?)^```", GUIDE.read_text())

    assert {complaints(each) for each in workflows} == {(0, "")}
    assert "invalid activity type" in complaints(workflows[0].replace("[labeled]", "[labelled]"))[1]
