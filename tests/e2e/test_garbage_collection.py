"""`git gc --prune=now` and its kin, at the worst moments of a run."""

import os
import shutil

import pytest

from foundry.testing import Turn, envelope, write
from tests.support.stopping import BUILD

# Git finds what is reachable first, and deletes the rest afterwards. So a prune that began before an
# object had a ref deletes it even though it has one by then.
RACING_GIT = """\
#!/bin/sh
case " $* " in *" {moment} "*) [ -e {armed} ] && [ -e {worktrees}/*/*/dir/a.txt ] || exec {git} "$@" ;;
*) exec {git} "$@" ;; esac
others() {{ env -i PATH="$PATH" {git} -C {repo} "$@"; }}
doomed=$(others prune --dry-run --expire=now | sed -E 's|^(..)([^ ]*) .*|{repo}/.git/objects/\\1/\\2|')
{git} "$@" || exit
rm -f $doomed
echo raced >> {armed}
{{ others worktree prune; others gc --prune=now; others repack -ad; }} > /dev/null 2>&1
exit 0
"""


@pytest.mark.sampled(2)
@pytest.mark.parametrize("verb", ["resume", "discard"])
@pytest.mark.parametrize("moment", ["update-index", "write-tree", "update-ref"])
def test_no_work_is_lost(project, home, moment, verb):
    armed, folder = project.outside / "armed", project.outside / "bin"
    places = {"repo": project.repo.path, "worktrees": home / "foundry-worktrees", "armed": armed}
    project.repo.write(
        {str(folder / "git"): RACING_GIT.format(git=shutil.which("git"), moment=moment, **places)}
    )
    project.env["PATH"] = f"{folder}:{os.environ['PATH']}"
    project.pipeline(BUILD)
    project.script(Turn(write("dir/a.txt", "work\n"), envelope(), repeat=True))
    armed.touch()
    project.foundry("run", "Do the job", "-p", "test")
    assert armed.read_text().strip()
    armed.unlink()

    project.foundry(verb, "last", exits=0)

    run = project.json("show", "last")
    assert project.repo.git("show", f"{run['saved_as'] or run['branch']}:dir/a.txt") == "work"
    project.repo.git("fsck")


def test_the_work_that_a_discard_saves_outlasts_a_prune_that_is_under_way(project):
    project.pipeline(BUILD, 'name = "check"\nrun = "false"')
    project.script(Turn(write("dir/a.txt", "work\n"), envelope()))
    project.run(status="rejected")
    before = set(project.repo.path.glob(".git/objects/??/*"))

    project.foundry("discard", "last", exits=0)

    for file in set(project.repo.path.glob(".git/objects/??/*")) - before:
        file.unlink()
    assert project.repo.git("show", f"{project.json('show', 'last')['saved_as']}:dir/a.txt") == "work"
