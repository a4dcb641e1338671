"""Many runs on one repository at the same moment."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from foundry.events.run import Merged

WORK = 'name = "work"\nrun = "echo done > $FOUNDRY_RUN_ID.txt"\nrecheck = false'


def run_together(project, count, *arguments):
    started = [project.start("run", f"Job {n}", "-p", "test", "--json", *arguments) for n in range(count)]
    with ThreadPoolExecutor(count) as pool:
        outputs = list(pool.map(lambda process: process.communicate(), started))
    assert [said for process, said in zip(started, outputs, strict=True) if process.returncode] == []
    return [json.loads(stdout) for stdout, _ in outputs]


@pytest.mark.slow
@pytest.mark.parametrize(("count", "base"), [(16, "origin/main"), (32, "main")])
def test_runs_that_start_at_once_all_finish_with_their_own_work(project, repo, count, base):
    repo.git("remote", "add", "origin", str(repo.path))
    repo.git("fetch", "origin")
    project.pipeline(WORK)

    runs = run_together(project, count, "--base", base)

    assert len({run["branch"] for run in runs}) == count
    for run in runs:
        assert repo.git("diff", "--name-only", "main", run["branch"]) == f"{run['branch'].split('/')[1]}.txt"


@pytest.mark.slow
@pytest.mark.parametrize("checked_out", ["main", "topic"])
def test_automatic_merges_all_land_in_turn(project, repo, checked_out):
    repo.git("switch", "-C", checked_out)
    project.configure('merge = "auto"')
    arrived = project.outside / "arrived"
    barrier = f"echo x >> {arrived}; until test $(wc -l < {arrived}) -ge 8; do sleep 0.1; done"
    together = f'name = "together"\nrun = "{barrier}"\nrecheck = false\ntimeout = "2m"'
    project.pipeline(WORK, together, 'name = "check"\nrun = "test -e $FOUNDRY_RUN_ID.txt"')

    runs = run_together(project, 8, "--base", "main")

    assert [run["merge_detail"] for run in runs if not run["merged"]] == []
    merges = [project.events(Merged, run["branch"].split("/")[1])[0] for run in runs]
    assert sum(merge.combined for merge in merges) == 7
    assert repo.git("ls-tree", "--name-only", "main").count(".txt") == 8
    assert repo.git("status", "--porcelain", "-uno") == ""
    assert "foundry/" not in repo.git("branch") + repo.git("worktree", "list")
