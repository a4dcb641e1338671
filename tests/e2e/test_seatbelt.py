"""The sandbox of macOS."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "darwin", reason="needs macOS")


def test_require_confines_writes_to_the_run(project):
    project.configure('sandbox = "require"')
    project.pipeline(
        f"name = 'step'\nrun = 'touch made && ! touch ~/stray && ! touch {project.repo.path}/stray'"
    )

    run = project.run()

    assert (run["sandbox"], run["files"]) == ("seatbelt", ["made"])
