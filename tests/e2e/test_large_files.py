"""A text file of 100 MB, where each process may have 2 GB of address space."""

import sys

import pytest

from foundry.testing import Turn, envelope, provider_error, sneak
from tests.support.tasks import add, feature, make_library

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces `ulimit -v`")

# Short lines cost the most, and these compress well.
MAKE = "yes 1,2 | head -c 100000000 > data.csv"


@pytest.mark.slow
@pytest.mark.parametrize("where", ["change", "base"])
def test_every_command_copes(project, where):
    make_library(project)
    if where == "base":
        # With this, git compares the lines of a file of any size.
        project.repo.commit({".gitattributes": "*.csv diff\n"})
        project.repo.git("-c", f"alias.make=!{MAKE}", "make")
        project.repo.git("add", "data.csv")
        project.repo.git("commit", "-qm", "Add the data")
    project.launcher = ("sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh")
    change = sneak(MAKE if where == "change" else "echo 3,4 >> data.csv")
    project.script(Turn(change, *feature("one"), provider_error()))
    assert add(project, "one", status="failed")["diffstat"]["files"] == 3
    project.script(Turn(envelope()))

    run = project.json("resume", "last")

    assert "data.csv" in project.foundry("show", "--diff", exits=0).stdout
    project.foundry("show", "--html", project.outside / "run.html", exits=0)
    assert "data.csv" in (project.outside / "run.html").read_text()
    blob = project.repo.git("rev-parse", f"{run['branch']}:data.csv")
    project.repo.commit({"moved.txt": ""})
    project.foundry("merge" if where == "change" else "discard", "last", exits=0)
    kept = project.json("show", "last")["saved_as"] or "main"
    assert project.repo.git("rev-parse", f"{kept}:data.csv") == blob
