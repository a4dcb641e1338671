"""Nothing that a run starts outlives it, and a hostile machine gets a plain message."""

import json
import os
import resource
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import apsw
import psutil
import pytest
from msgspec.structs import replace

from foundry.events.log import Log
from foundry.events.phase import CommandFinished
from foundry.events.run import Notified, ProcessEnded, ProcessStarted, RunFinished
from foundry.system.process import pids
from foundry.system.process.children import FORCE_PORTABLE
from foundry.testing import Turn, die, envelope, sneak, write
from tests.support.driving import FOUNDRY
from tests.support.leftovers import UNTRACEABLE, Leftovers
from tests.support.namespaces import with_a_small_disk
from tests.support.stopping import BUILD, RUN, Hold, assert_ended, crash, running, start_held, still_running
from tests.support.waiting import wait_until

MAY_ESCAPE = set() if sys.platform == "linux" else UNTRACEABLE


@pytest.fixture
def leftovers(project):
    with Leftovers(project.outside / "leftovers") as leftovers:
        yield leftovers


def start_leaving(project, leftovers, starter="command"):
    project.pipeline(BUILD if starter == "agent" else running(leftovers.command()))
    project.script(Turn(sneak(shlex.join(leftovers.command())), envelope()))
    owner = project.start(*RUN)
    leftovers.wait_until_started()
    project.wait_for(ProcessStarted)
    return owner


@pytest.mark.parametrize(("starter", "portable"), [("command", ""), ("agent", ""), ("agent", "1")])
@pytest.mark.parametrize("how", ["kill", "crash"])
def test_no_leftover_outlives_the_run(project, leftovers, starter, portable, how):
    project.env[FORCE_PORTABLE] = portable
    owner = start_leaving(project, leftovers, starter)

    if how == "kill":
        project.foundry("kill", "last", exits=0)
    else:
        crash(project, owner)

    assert leftovers.survivors() <= (UNTRACEABLE if portable else MAY_ESCAPE)
    assert still_running(project) == []


@pytest.mark.parametrize("portable", ["", "1"])
def test_the_sweep_ends_what_it_can_trace_when_the_keepers_were_killed_too(project, leftovers, portable):
    project.env[FORCE_PORTABLE] = portable
    owner = start_leaving(project, leftovers)
    keeper = psutil.Process(project.events(ProcessStarted)[0].pid).parent()
    doomed = [psutil.Process(owner.pid), keeper.parent(), keeper]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed:
            process.send_signal(number)
    crash(project, owner)
    assert "plain" in leftovers.survivors()

    project.foundry("kill", "--all", exits=0)

    assert leftovers.survivors() <= UNTRACEABLE
    assert_ended(project, "failed")


@pytest.mark.parametrize("starter", ["command", "gate", "hook"])
def test_what_a_command_leaves_behind_ends_with_its_phase(project, leftovers, starter):
    leave, hold = shlex.join(leftovers.command(stay=False)), Hold(project)
    phases = {
        "command": [running(leave, "leave")],
        "gate": [f'{BUILD}\ngates = [{{ gate = "command_passes", run = {json.dumps(leave)} }}]'],
        "hook": [running("touch a.txt", "make"), 'name = "commit"\ncommit = "Add a"'],
    }
    if starter == "hook":
        project.repo.write({".git/hooks/pre-commit": f"#!/bin/sh\n{leave}\n"})
        (project.repo.path / ".git/hooks/pre-commit").chmod(0o755)
    project.pipeline(*phases[starter], running(hold.command))
    project.script(Turn(envelope()))

    owner = project.start(*RUN)
    hold.wait()

    assert leftovers.started() and leftovers.survivors() <= MAY_ESCAPE
    hold.release()
    assert owner.wait() == 0


def test_a_dead_agent_and_its_leftovers_are_gone_before_the_next_one_starts(project, leftovers):
    hold, once = Hold(project), shlex.quote(str(project.outside / "once"))
    leave = f"mkdir {once} && {shlex.join(leftovers.command(stay=False))} >/dev/null 2>&1"
    project.pipeline(BUILD)
    project.script(Turn(sneak(leave), die(), sneak(hold.command), write("a.txt", "a"), envelope()))

    owner = project.start(*RUN)
    hold.wait()

    assert leftovers.started() and leftovers.survivors() <= MAY_ESCAPE
    order = [type(event) for event in project.events(ProcessStarted | ProcessEnded)]
    assert order == [ProcessStarted, ProcessEnded, ProcessStarted]
    hold.release()
    assert owner.wait() == 0


def test_a_command_may_leave_a_sleeper_read_stdin_and_print_any_bytes(project):
    pid = project.outside / "pid"
    project.pipeline(running(f"sleep 600 & echo $! > {pid}; cat; printf 'ok \\377\\376'"))

    owner = project.start(*RUN, stdin=subprocess.PIPE)

    assert owner.wait() == 0
    assert project.events(CommandFinished)[0].excerpt == "ok \ufffd\ufffd"
    assert pids.identity(int(pid.read_text())) is None


def test_300_mb_of_output_takes_flat_memory_and_keeps_its_end(project):
    hold = Hold(project)
    project.pipeline(running(f"yes 'a line of output' | head -c 300000000; echo THE END; {hold.command}"))
    owner, peak = project.start(*RUN), 0

    def printed():
        nonlocal peak
        peak = max(peak, psutil.Process(owner.pid).memory_info().rss)
        return (project.outside / "reached").exists()

    wait_until(printed)
    hold.release()

    assert owner.wait() == 0
    assert peak < 120_000_000
    (finished,) = project.events(CommandFinished)
    assert finished.excerpt.endswith("THE END\n")
    assert 100_000_000 < Path(finished.output).stat().st_size < 102_000_000
    Path(finished.output).unlink()


def test_reading_shows_a_dead_run_as_failed_and_only_a_launch_records_it(project):
    owner, hold = start_held(project)
    crash(project, owner)
    dead, before = project.history.find("last"), project.events()

    assert project.json("list")[0]["status"] == "failed"
    assert [phase["status"] for phase in project.json("show")["phases"]] == ["fail"]
    project.foundry("watch", "last", exits=3)
    assert project.events() == before

    hold.release()
    project.run()

    assert_ended(project, "failed", dead)
    assert len(project.events(RunFinished, dead)) == len(project.events(Notified, dead)) == 1


def test_a_stranger_with_a_recorded_pid_and_command_lives(project):
    owner, _ = start_held(project)
    recorded = project.wait_for(ProcessStarted)
    crash(project, owner)
    stranger = subprocess.Popen(recorded.command, start_new_session=True)
    try:
        last = project.history.events("last")[-1]
        with Log(project.history.repository.store.database) as log:
            log.append([replace(last, seq=last.seq + 1, event=replace(recorded, pid=stranger.pid))])

        project.foundry("kill", "last", exits=0)

        assert stranger.poll() is None
        assert_ended(project, "failed")
    finally:
        stranger.kill()
        stranger.wait()


def test_another_launch_leaves_a_live_run_alone(project):
    owner, hold = start_held(project)
    project.wait_for(ProcessStarted)
    live, before = project.history.find("last"), project.events()
    project.pipeline(running("true"), name="quick")

    project.run(pipeline="quick")

    assert project.events(run=live) == before
    hold.release()
    assert owner.wait() == 0


def test_output_that_cannot_be_stored_fails_the_run_and_ends_the_command(project):
    project.pipeline(running("yes"))
    owner = project.start(
        *RUN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000,) * 2)
    )

    stdout, _ = owner.communicate()

    assert owner.returncode == 3 and "free space" in stdout
    assert_ended(project, "failed")


def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(project):
    store = project.history.repository.store.root
    store.mkdir(exist_ok=True)
    project.configure(f'writable = ["{store}"]')
    project.pipeline(running(f"mkdir {project.outside}/once || exit 0; cat /dev/zero > {store}/filler; yes"))
    foundry = shlex.join(FOUNDRY)
    script = f"{foundry} {shlex.join(RUN)}; echo exit $?; rm {store}/filler; {foundry} resume last"

    told = subprocess.run(
        [*with_a_small_disk(store), "sh", "-c", script],
        cwd=project.repo.path,
        env=os.environ | project.env,
        capture_output=True,
        text=True,
    )

    assert told.returncode == 0 and "exit 3" in told.stdout, told
    assert "the disk is full" in told.stderr and "Traceback" not in told.stderr


@pytest.mark.parametrize("cause", ["corrupt", "Upgrade Foundry"])
def test_a_log_that_cannot_be_read_is_named_and_left_as_it_is(project, cause):
    project.pipeline(running("true"))
    store = project.history.repository.store
    store.open_log().close()
    if cause == "corrupt":
        store.database.write_bytes(b"not a database" * 500)
    else:
        newer = apsw.Connection(str(store.database))
        newer.pragma("user_version", 99)
        newer.close()
    before = store.database.read_bytes()

    for command in (RUN, (*RUN, "--detach"), ("list",), ("kill", "--all")):
        told = project.foundry(*command)
        assert told.returncode != 0 and cause in told.stderr, told

    assert store.database.read_bytes() == before
    store.database.unlink()  # The fixture reads the log as it cleans up.


@pytest.mark.slow
def test_a_locked_log_is_named_and_cannot_keep_a_run_from_being_killed(project):
    impatient = "import foundry.events.log as log, foundry.cli as cli; log.BUSY_TIMEOUT_S = 1; cli.main()"
    project.command = (sys.executable, "-P", "-c", impatient)
    owner, _ = start_held(project)
    project.wait_for(ProcessStarted)
    other = apsw.Connection(str(project.history.repository.store.database))
    other.execute("BEGIN IMMEDIATE")
    try:
        told = project.foundry("kill", "last", exits=1)

        assert "locked by another program" in told.stderr
        assert still_running(project) == []
        assert owner.wait() == -signal.SIGKILL
        assert "locked by another program" in project.foundry(*RUN, exits=3).stderr
    finally:
        other.close()
