"""What the tests of stopping share: runs that are held at a known point, and checks on how they ended."""

import json
import shlex

from foundry.events.run import ProcessEnded, ProcessStarted, RunFinished, RunOwned
from foundry.system.locks import is_held
from foundry.system.process import pids
from tests.support.waiting import wait_until

BUILD = 'name = "build"\nagent = "builder"'
RUN = ("run", "Do the job", "-p", "test")


def running(command, name="work"):
    """A `run` phase."""
    return f'name = "{name}"\nrun = {json.dumps(command)}'


class Hold:
    """A shell command that waits until it is released."""

    def __init__(self, project):
        self._reached, self._released = project.outside / "reached", project.outside / "released"
        reached, released = shlex.quote(str(self._reached)), shlex.quote(str(self._released))
        self.command = f"touch {reached}; until [ -e {released} ]; do sleep 0.05; done"

    def wait(self):
        wait_until(self._reached.exists)

    def release(self):
        self._released.touch()


def start_held(project, *arguments, **popen):
    """A run of one phase, once that phase is waiting."""
    hold = Hold(project)
    project.pipeline(running(hold.command))
    owner = project.start(*RUN, *arguments, **popen)
    hold.wait()
    return owner, hold


def crash(project, owner):
    """Returns once the keepers have let go of the run too."""
    owner.kill()
    owner.wait()
    wait_until(lambda: not is_held(project.history.repository.store.lock_file(project.history.find("last"))))


def owner_pid(project):
    return project.events(RunOwned)[-1].pid


def still_running(project, run="last"):
    return [p.command for p in project.events(ProcessStarted, run) if pids.identity(p.pid) == p.identity]


def assert_ended(project, status, run="last"):
    assert project.events(RunFinished, run)[-1].status == status
    assert still_running(project, run) == []
    assert len(project.events(ProcessStarted, run)) == len(project.events(ProcessEnded, run))
    assert "running" not in {phase.status for phase in project.history.summary(run).phases}
