"""Foundry as a guest in another program."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import get_args

import psutil
import pytest
import trio

from foundry import Check, Foundry, UsageError, events
from foundry.events.record import AnyEvent
from tests.support.repos import GitRepo
from tests.support.stopping import BUILD

ASK = 'name = "ask"\nask = "Go on?"'


def prepare(foundry):
    return foundry.prepare("Do the job", pipeline="test")


def handlers():
    return {number: signal.getsignal(number) for number in signal.valid_signals()}


@contextmanager
def leaves_nothing():
    me = psutil.Process()
    threads, children, descriptors = set(threading.enumerate()), set(me.children()), me.num_fds()
    yield
    assert set(threading.enumerate()) <= threads
    assert set(me.children()) <= children
    assert me.num_fds() <= descriptors


def test_every_event_is_public():
    assert all(getattr(events, kind.__name__) is kind for kind in get_args(AnyEvent))


def test_a_run_prints_nothing_handles_no_signal_and_leaves_nothing(foundry, project, capfd):
    project.pipeline(f'{BUILD}\ngates = ["spy"]')
    before, during = handlers(), []
    foundry.register_gate("spy", lambda _: during.append(handlers()) or [Check("spy", True)])

    with leaves_nothing():
        assert prepare(foundry).run().status == "accepted"

    assert during == [before] and handlers() == before
    assert capfd.readouterr() == ("", "")


def test_a_background_run_is_followed_answered_and_read_again_from_a_cursor(foundry, project):
    project.pipeline(ASK)
    job = prepare(foundry)
    with pytest.raises(UsageError, match="not started"):
        job.wait()

    job.start()
    asked = next(r for r in foundry.follow(job.id) if isinstance(r.event, events.QuestionAsked))
    foundry.answer(job.id, approve=True)

    assert job.wait().status == "accepted"
    assert list(foundry.follow(job.id, after=asked.seq)) == foundry.events(job.id)[asked.seq :]
    with pytest.raises(UsageError, match="started already"):
        job.run()


async def test_cancelling_one_task_kills_its_run_and_spares_the_other(foundry, project):
    project.pipeline(BUILD, ASK)
    doomed, spared, scope = prepare(foundry), prepare(foundry), trio.CancelScope()

    async def cancellable(task_status):
        with scope:
            await doomed.run_async(task_status=task_status)

    with leaves_nothing():
        async with trio.open_nursery() as nursery:
            await nursery.start(cancellable)
            await nursery.start(spared.run_async)
            async for record in foundry.follow_async(doomed.id):
                if isinstance(record.event, events.QuestionAsked):
                    scope.cancel()
            async for record in foundry.follow_async(spared.id):
                if isinstance(record.event, events.QuestionAsked):
                    foundry.answer(spared.id, approve=True)

    assert scope.cancelled_caught
    assert [foundry.summary(job.id).status for job in (doomed, spared)] == ["killed", "accepted"]


async def test_a_refusal_reaches_a_trio_caller_as_itself(foundry, project):
    project.pipeline('name = "noop"\nrun = "true"')
    done = await prepare(foundry).run_async()

    with pytest.raises(UsageError, match="nothing to merge"):
        await foundry.prepare_merge(done.id).run_async()


def test_runs_on_threads_keep_to_their_own_repository_and_environment(project, tmp_path):
    project.pipeline('name = "note"\nrun = "echo $WHO > who.txt"')
    pipeline = ".foundry/pipelines/test.toml"
    other = GitRepo.create(tmp_path.resolve() / "other", {pipeline: project.repo.read(pipeline)})
    repos = {"one": project.repo, "two": project.repo, "three": other}
    jobs = [prepare(Foundry(repo.path, env=os.environ | {"WHO": who})) for who, repo in repos.items()]

    with leaves_nothing(), ThreadPoolExecutor(3) as threads:
        runs = list(threads.map(lambda job: job.run(), jobs))

    for (who, repo), run in zip(repos.items(), runs, strict=True):
        assert repo.git("show", f"{run.branch}:who.txt") == who
    assert "WHO" not in os.environ


def test_a_detached_run_gets_the_environment_too(project):
    project.pipeline('name = "note"\nrun = "echo $WHO > who.txt"')
    foundry = Foundry(project.repo.path, env=os.environ | {"WHO": "me", "ODD": os.fsdecode(b"\xff")})

    list(foundry.follow(prepare(foundry).detach()))

    assert project.repo.git("show", f"{foundry.summary().branch}:who.txt") == "me"


def test_a_hung_gate_does_not_hold_up_a_kill_and_only_a_program_with_the_gate_goes_on(foundry, project):
    project.pipeline(f'{BUILD}\ngates = ["slow"]', 'name = "after"\nrun = "true"')
    entered, release = threading.Event(), threading.Event()

    def slow(_):
        entered.set()
        yield Check("slow", release.wait())

    foundry.register_gate("slow", slow)
    job = prepare(foundry)
    with pytest.raises(UsageError, match="slow"):
        job.detach()
    job.start()
    entered.wait()
    job.kill()
    assert job.wait().status == "killed"
    release.set()

    before = foundry.events(job.id)
    assert "not registered here: slow" in project.foundry("resume", job.id, exits=2).stderr
    with pytest.raises(UsageError, match="slow"):
        Foundry(project.repo.path).prepare_fork(job.id, "build")
    assert foundry.events(job.id) == before
    assert foundry.prepare_resume(job.id).run().status == "accepted"
    assert Foundry(project.repo.path).prepare_fork(job.id, "after").spec.fork.phase == "after"
