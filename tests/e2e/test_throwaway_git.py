"""Whatever becomes of the throwaway git folder, the run goes on with the files."""

import pytest

from foundry.testing import Turn, envelope, sneak, write
from tests.support.repos import GitRepo

IN_IT = 'cd "$(git rev-parse --git-dir)" && '


@pytest.mark.parametrize("damage", ["echo '[' > config", "echo > HEAD", "echo x > packed-refs", "rm -r ./*"])
def test_an_agent_that_breaks_it_loses_no_work(project, damage):
    project.pipeline('name = "build"\nagent = "builder"')
    project.script(Turn(write("a.txt", "a\n"), sneak(IN_IT + damage), envelope()))

    assert project.run()["files"] == ["a.txt"]


def test_a_commands_commit_stays_though_it_broke_the_settings(project):
    commit = "echo a > a && git add a && git commit -qm Mine"
    project.pipeline(f"name = 'step'\nrun = '''{commit} && {IN_IT} echo [ > config'''")

    assert project.repo.git("log", "--format=%s", f"main..{project.run()['branch']}") == "Mine"


def test_a_commit_that_was_fetched_without_its_parents_becomes_plain_work(project, tmp_path):
    project.repo.git("clone", "-q", ".", str((origin := GitRepo(tmp_path / "origin")).path))
    for text in "12":
        origin.commit({"a": text})
    fetch = f"git fetch --depth=1 {origin.path.as_uri()} && git reset --hard FETCH_HEAD"
    project.pipeline(f"name = 'step'\nrun = '{fetch}'")

    assert project.repo.git("show", f"{project.run()['branch']}:a") == "2"
    project.repo.git("fsck")
