"""A detached run needs no terminal, and watching one changes nothing."""

import os
import signal
import subprocess
import sys

import msgspec
import psutil

from foundry import Foundry
from foundry.actors.messages import Begin
from foundry.api.launch import Order
from foundry.events.run import RunFinished, RunStarted
from tests.support.stopping import RUN, Hold, assert_ended, owner_pid, running, start_held


def test_detach_prints_only_the_id_and_the_run_outlives_its_terminal_and_its_watchers(project):
    starter, hold = start_held(project, "--detach", start_new_session=True)
    run = project.history.find("last")

    assert starter.communicate() == (f"{run}\n", "") and starter.returncode == 0
    assert os.getsid(owner_pid(project)) != starter.pid
    assert psutil.Process(owner_pid(project)).terminal() is None

    impatient, patient = project.start("watch", run), project.start("watch", run)
    impatient.stdout.readline()
    impatient.send_signal(signal.SIGINT)

    assert impatient.wait() == 130
    assert project.history.summary().status == "running"
    hold.release()
    assert patient.wait() == 0


def test_a_detached_run_is_killed_and_resumed_and_watch_exits_with_its_code(project):
    hold = Hold(project)
    project.pipeline(running(f"{hold.command}; false"))
    project.foundry(*RUN, "--detach", exits=0)
    hold.wait()

    os.kill(owner_pid(project), signal.SIGTERM)

    project.foundry("watch", "last", exits=130)
    assert_ended(project, "killed")
    hold.release()
    run = project.foundry("resume", "last", "--detach", exits=0).stdout.strip()
    assert project.json("watch", run, exits=1)["status"] == "rejected"


def test_a_run_whose_starter_was_interrupted_before_it_had_the_id_is_killed(project):
    project.pipeline(running(Hold(project).command))
    foundry = Foundry(project.repo.path)
    spec = foundry.prepare("Do the job", pipeline="test").spec
    order = Order(spec, Begin(spec.id, RunStarted(spec), embedded=False))
    reader, writer = os.pipe()
    os.close(reader)

    subprocess.run(
        [sys.executable, "-m", "foundry.api.detached", foundry.repository.store.root, spec.id],
        input=msgspec.json.Encoder().encode_lines([dict(os.environ), order]),
        stdout=writer,
    )
    os.close(writer)

    assert project.wait_for(RunFinished).status == "killed"
