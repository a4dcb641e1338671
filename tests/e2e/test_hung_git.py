"""A program that git waits for never holds up a stop, and is not left running."""

import signal

import psutil
import pytest

from foundry.system.process import pids
from foundry.testing import Turn, envelope, run
from tests.e2e.test_merge import accept, lands, state
from tests.support.stopping import BUILD, RUN, Hold
from tests.support.waiting import wait_until


class Hang:
    """A program that ignores SIGTERM, as does the process that it waits for."""

    def __init__(self, project):
        self._pids, self.path = project.outside / "pids", project.outside / "hang"
        self.path.write_text(f"#!/bin/sh\ntrap '' TERM\nsleep 100 &\necho $$ $! >> {self._pids}\nwait\n")
        self.path.chmod(0o755)

    def wait(self, owner):
        wait_until(lambda: self._pids.exists() and self._pids.read_text())
        children = psutil.Process(owner.pid).children
        wait_until(lambda: any("foundry.system.process.cancellable" in each.cmdline() for each in children()))

    def is_running(self):
        return any(pids.identity(int(pid)) for pid in self._pids.read_text().split())


def stop(project, owner, hang, how):
    if how == "kill":
        project.foundry("kill", "last", exits=0)
    else:
        owner.send_signal(getattr(signal, how))
    owner.communicate(timeout=60)
    if how == "SIGKILL":
        wait_until(lambda: not project.history.count(live=True))
        wait_until(lambda: not hang.is_running())
    assert not hang.is_running()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["SIGINT", "kill", "SIGKILL"])
@pytest.mark.parametrize("setting", ["gpg.program", "filter.f.smudge"])
def test_a_merge_stops_and_changes_nothing(project, repo, setting, how):
    accept(project)
    if setting == "gpg.program":
        repo.commit({"moved": ""})
        repo.git("config", "commit.gpgSign", "true")
    repo.write({".git/info/attributes": "new.txt filter=f\n"})
    hang, before = Hang(project), state(repo)
    repo.git("config", setting, str(hang.path))
    owner = project.start("merge", "last")
    hang.wait(owner)

    stop(project, owner, hang, how)

    assert state(repo) == before
    assert not (repo.path / ".git/index.lock").exists()
    repo.git("config", "--unset", setting)
    repo.git("config", "commit.gpgSign", "false")
    lands(project)


@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
@pytest.mark.parametrize("direction", ["smudge", "clean"])
def test_a_run_stops_and_resumes(project, repo, direction, how):
    hang = Hang(project)
    repo.write({".git/info/attributes": f"{'README.md' if direction == 'smudge' else 'new'} filter=f\n"})
    repo.git("config", f"filter.f.{direction}", str(hang.path))
    project.pipeline(BUILD)
    project.script(*[Turn(run("echo x > new"), envelope())] * 2)
    owner = project.start(*RUN)
    hang.wait(owner)

    stop(project, owner, hang, how)

    repo.git("config", "--remove-section", "filter.f")
    project.foundry("resume", "last", exits=0)


@pytest.mark.slow
def test_a_filter_that_first_hangs_in_the_wind_down_is_ended(project, repo):
    hang, hold = Hang(project), Hold(project)
    repo.write({".git/info/attributes": "new filter=f\n"})
    repo.git("config", "filter.f.clean", str(hang.path))
    project.pipeline(BUILD)
    project.script(Turn(run(f"echo x > new; {hold.command}"), envelope()))
    owner = project.start(*RUN)
    hold.wait()

    stop(project, owner, hang, "kill")

    assert project.json("show", "last")["status"] == "killed"


@pytest.mark.parametrize("how", ["SIGINT", "kill"])
def test_a_discard_stops_and_loses_nothing(project, repo, how):
    _, worktree = accept(project)
    hang = Hang(project)
    worktree.write({"mine": "x"})
    repo.write({".git/info/attributes": "mine filter=f\n"})
    repo.git("config", "filter.f.clean", str(hang.path))
    owner = project.start("discard", "last")
    hang.wait(owner)

    stop(project, owner, hang, how)

    assert worktree.read("mine") == "x"
    repo.git("config", "--remove-section", "filter.f")
    project.foundry("discard", "last", exits=0)
