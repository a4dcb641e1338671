"""The queue: runs that are only events until a slot is free."""

import os
import signal
from pathlib import Path

import pytest

from foundry import Foundry, UsageError
from foundry.config.harnesses import BUILTIN_HARNESSES
from foundry.events.queue import RunDequeued, RunPaused
from foundry.events.run import RunOwned
from foundry.system.clock import now_ms
from foundry.system.locks import is_held
from foundry.testing import Turn, envelope, hang, provider_error, wait_for, write
from tests.support.stopping import BUILD
from tests.support.tasks import PIPELINE, adds, enqueue, feature, make_library, settle, statuses, told
from tests.support.waiting import wait_until


@pytest.fixture
def library(project):
    return make_library(project)


@pytest.fixture
def quick(project):
    """Its `build-test` is a builder alone."""
    project.pipeline(BUILD, name="build-test")
    return project


def stop_owner(project, run, number):
    os.kill(project.events(RunOwned, run)[-1].pid, number)
    wait_until(lambda: not is_held(project.history.repository.store.lock_file(run)))


def test_a_queued_run_is_only_events_and_starts_from_the_base_of_its_turn(quick):
    gate = quick.outside / "gate"
    quick.script(adds("a", wait_for(gate)), adds("b", wait_for(gate)), adds("c"))
    (task := quick.outside / "c.md").write_bytes("\ufeffAdd c\r\n".encode())

    first, second = enqueue(quick, "a", "b")
    [third] = quick.foundry("queue", *PIPELINE, task, exits=0).stdout.split()

    waiting = quick.json("show", third)
    assert statuses(quick, [first, second, third]) == ["running", "running", "queued"]
    assert waiting["request"] == "Add c" and not Path(waiting["worktree"]).exists()
    assert [type(each).__name__ for each in quick.events(run=third)] == ["RunStarted", "RunQueued"]
    assert quick.foundry("list", "--live", "--count").stdout == "3\n"
    for command in ("resume", "discard"):
        assert "is queued" in quick.foundry(command, third, exits=2).stderr
    assert "it is queued" in quick.foundry("clean", exits=0).stdout
    moved = quick.repo.commit({"later.txt": "x"})
    gate.touch()
    assert quick.json("watch", third)["base_commit"] == moved
    settle(quick, [first, second, third], *["accepted"] * 3)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        (b" \n", "empty"),
        (b"x" * 5_000_000, "larger than 4 MB"),
        (b"\xff\xfe", "UTF-8"),
        (b"a\0", "NUL"),
    ],
    ids=range(5),
)
def test_a_bad_task_file_is_named_and_nothing_of_its_batch_is_queued(quick, content, words):
    good, bad = quick.outside / "good.md", quick.outside / "bad.md"
    good.write_text("Add a")
    if content is not None:
        bad.write_bytes(content)

    done = quick.foundry("queue", *PIPELINE, good, bad, exits=2)

    assert str(bad) in done.stderr and words in done.stderr
    assert (done.stdout, quick.history.count()) == ("", 0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("-m", "a", "-j", 0), "from 1 to"),
        (("-m", "a", "--total-tokens", 0), "above 0"),
        (("-m", "a", "--total-usd", 5, "--model", "scripted"), "has no price"),
        (("--chain",), "none was given"),
    ],
)
def test_a_mistake_queues_nothing(quick, arguments, words):
    assert words in quick.foundry("queue", *arguments, *PIPELINE, exits=2).stderr
    assert not quick.history.count()


def test_kill_takes_a_run_out_and_kill_all_starts_no_other(quick):
    quick.script(adds("a", hang()), adds("b"), adds("c"))
    runs = enqueue(quick, "a", "b", "c", options=["-j", 1])

    assert f"foundry resume {runs[1]}" in quick.foundry("kill", runs[1], exits=0).stdout
    assert statuses(quick, runs) == ["running", "killed", "queued"]
    quick.foundry("kill", "--all", exits=0)

    settle(quick, runs, *["killed"] * 3)
    assert not quick.events(RunDequeued, runs[2])
    moved = quick.repo.commit({"later.txt": "x"})
    assert quick.json("resume", runs[1])["base_commit"] == moved


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_queue_outlives_its_processes_and_only_queue_sets_it_going(quick, number):
    quick.script(adds("a", hang()), adds("b"))
    runs = enqueue(quick, "a", "b", options=["-j", 1])
    wait_until(lambda: told(quick))
    stop_owner(quick, runs[0], number)

    quick.foundry("doctor")
    quick.foundry("clean", exits=0)
    assert statuses(quick, runs)[1] == "queued"
    assert runs[0] in quick.foundry("queue", exits=0).stdout

    settle(quick, runs, "accepted", "accepted")


def test_a_chain_builds_on_the_work_before_it_and_lands_in_order(library):
    library.script(adds("a"), adds("b"))
    first, second = enqueue(library, "a", "b", options=["--chain"])
    settle(library, [first, second], "accepted", "accepted")

    run = library.json("show", second)

    assert (run["after"], run["base_commit"]) == (first, library.history.summary(first).commit)
    assert (run["files"], run["proof"]["base_passed"]) == (["b.py", "test_b.py"], 2)
    assert [each["id"] for each in library.json("merge", second)] == [first, second]


def test_a_chain_stops_at_a_run_without_work_and_goes_on_after_its_resume(quick):
    quick.script(
        Turn(envelope(status="fail"), when="Add a"),
        Turn(*feature("a"), envelope(), when="Retry"),
        adds("b"),
        adds("c"),
    )
    runs = enqueue(quick, "a", "b", "c", options=["--chain"])
    settle(quick, runs, "rejected", "queued", "queued")
    assert f'foundry resume {runs[0]} "TEXT"' in quick.history.summary(runs[1]).held
    quick.foundry("kill", runs[2], exits=0)
    assert "has not ended" in quick.foundry("resume", runs[2], exits=2).stderr

    quick.json("resume", runs[0], "Retry")

    settle(quick, runs, "accepted", "accepted", "killed")


def test_a_run_never_lands_with_an_unproven_predecessor_inside_it(project):
    make_library(project, 'merge = "auto"')
    project.script(Turn(write("a.py", ""), envelope(untested="None can"), when="Add a"), adds("b"))
    first, second = enqueue(project, "a", "b", options=["--chain"])
    settle(project, [first, second], "unproven", "accepted")
    start = project.repo.git("rev-parse", "main")

    for arguments in ([second], ["--all", "--repair"]):
        assert f"builds on {first}" in project.json("merge", *arguments, exits=1)[0]["merge_detail"]

    assert project.repo.git("rev-parse", "main") == start
    assert [each["id"] for each in project.json("merge", second, first)] == [first, second]


def test_a_run_that_waits_for_a_person_frees_its_slot(project):
    project.pipeline('name = "ask"\nask = "Well?"', name="build-test")

    runs = enqueue(project, "a", "b", options=["-j", 1])

    settle(project, runs, "waiting", "waiting")


@pytest.mark.slow
def test_a_pause_holds_its_harness_back_and_takes_a_slot_again_when_it_is_over(quick):
    gate = quick.outside / "gate"
    quick.configure(
        f'[harnesses.other]\nprotocol = "droid"\ncommand = {list(BUILTIN_HARNESSES["scripted"].command)}'
    )
    brief = provider_error("429 Retry after 1s", "model_rate_limited")
    quick.script(adds("a", wait_for(quick.outside / "go"), brief), adds("b"), adds("c", wait_for(gate)))
    runs = enqueue(quick, "a", "b", options=["-j", 1]) + enqueue(quick, "c", options=["--harness", "other"])

    (quick.outside / "go").touch()
    settle(quick, runs, "paused", "queued", "running")
    assert "scripted" in quick.history.summary(runs[1]).held
    wait_until(lambda: now_ms() > quick.events(RunPaused, runs[0])[0].until + 1000)
    assert statuses(quick, runs) == ["paused", "queued", "running"]
    gate.touch()

    settle(quick, runs, *["accepted"] * 3)


def test_a_wrong_key_holds_the_queue_until_the_failed_are_resumed(quick):
    quick.script(adds("a", provider_error()), adds("b"))
    runs = enqueue(quick, "a", "b", options=["-j", 1])
    settle(quick, runs, "failed", "queued")
    assert "could not sign in" in quick.history.summary(runs[1]).held

    assert quick.foundry("resume", "--failed", exits=0).stdout.split() == runs[:1]

    settle(quick, runs, "accepted", "accepted")
    assert "No run has failed" in quick.foundry("resume", "--failed", exits=0).stderr


def test_an_old_refusal_holds_no_new_task_and_queue_lifts_its_hold(quick):
    quick.script(adds("a", provider_error()), adds("b"), adds("c"))
    runs = enqueue(quick, "a", "b", options=["-j", 1])
    settle(quick, runs, "failed", "queued")

    runs += enqueue(quick, "c")
    settle(quick, runs, "failed", "queued", "accepted")
    quick.foundry("queue", exits=0)

    settle(quick, runs, "failed", "accepted", "accepted")


def test_resume_failed_names_a_run_that_cannot_go_on(quick):
    quick.script(adds("a"))
    run = quick.run("--budget-tokens", 1, request="Add a", pipeline="build-test", status="failed")

    assert "budget is spent" in quick.foundry("resume", "--failed", exits=1).stderr
    quick.foundry("resume", "--failed", "--budget-tokens", 9000, exits=0)

    assert run["cause"] == "budget"
    settle(quick, [run["id"]], "accepted")


@pytest.mark.parametrize(
    ("flag", "total", "spent"),
    [("--total-tokens", 600, "642 of 600 tokens"), ("--total-usd", 0.5, "$0.6 of $0.5")],
)
def test_a_total_stops_the_queue_and_says_what_is_left(quick, flag, total, spent):
    quick.configure("[prices.scripted]\ninput = 1000\noutput = 0")
    quick.script(*map(adds, "abcd"))
    runs = enqueue(quick, *"abcd", options=["-j", 1, flag, total])
    settle(quick, runs, "accepted", "accepted", "queued", "queued")

    said = quick.foundry("queue", exits=0).stdout
    assert spent in said and "2 tasks left" in said and flag in said
    quick.foundry("queue", flag, total * 10, "-j", 2, exits=0)

    settle(quick, runs, *["accepted"] * 4)


def test_a_run_whose_base_is_gone_fails_and_the_next_starts(quick):
    gate = quick.outside / "gate"
    quick.script(adds("a", wait_for(gate)), adds("c"))
    quick.repo.git("branch", "topic")
    runs = enqueue(quick, "a", options=["-j", 1])
    runs += enqueue(quick, "b", options=["-j", 1, "--base", "topic"]) + enqueue(quick, "c")
    quick.repo.git("branch", "-D", "topic")
    gate.touch()

    settle(quick, runs, "accepted", "failed", "accepted")
    assert "'topic'" in quick.history.summary(runs[1]).outcome_detail


def test_the_api_queues_with_attachments_that_outlive_their_files(quick):
    gate, notes = quick.outside / "gate", quick.outside / "notes.txt"
    quick.script(adds("a", wait_for(gate)), adds("b"))
    notes.write_text("Round up")
    foundry = Foundry(quick.repo.path, env=os.environ | quick.env)
    with pytest.raises(UsageError, match="empty"):
        foundry.queue(["Add a", " "], pipeline="build-test")

    runs = foundry.queue(["Add a", "Add b"], pipeline="build-test", jobs=1, attach=[notes])
    notes.unlink()
    gate.touch()

    settle(quick, runs, "accepted", "accepted")
    assert all("Round up" in each for each in told(quick))
    assert [each.merged for each in foundry.merge(*foundry.mergeable())] == [True, True]


def test_a_chain_keeps_a_merged_predecessor_that_its_remote_base_lacks(project):
    project.pipeline(BUILD, name="build-test")
    project.configure('merge = "auto"')
    project.repo.git("remote", "add", "origin", str(project.repo.path))
    project.repo.git("fetch", "-q", "origin")
    project.repo.git("branch", "-q", "--set-upstream-to", "origin/main")
    project.script(adds("a"), adds("b"))

    first, second = enqueue(project, "a", "b", options=["--chain", "--base", "origin/main"])

    settle(project, [first, second], "accepted", "accepted")
    before, run = map(project.history.summary, (first, second))
    assert (before.merged, run.merged, run.base_commit) == (True, True, before.commit)


def test_tasks_that_are_queued_and_cannot_start_are_not_called_bad_usage(quick):
    quick.script(adds("a"))
    store = quick.history.repository.store
    store.open_log().close()
    (in_the_way := store.root / "runs").touch()

    said = quick.foundry("queue", *PIPELINE, "-m", "Add a", exits=1).stderr

    run = quick.history.find("last")
    assert f"{run} stays queued" in said and "foundry queue" in said
    in_the_way.unlink()
    quick.foundry("queue", exits=0)
    settle(quick, [run], "accepted")


@pytest.mark.slow
def test_a_piped_watch_tells_a_hold_once_and_ends_when_nothing_can_start_the_rest(quick):
    gate, page = quick.outside / "gate", quick.outside / "page.html"
    quick.script(adds("a", wait_for(gate)), adds("b"))
    runs = enqueue(quick, *"abcd", options=["-j", 1, "--total-tokens", 600])
    watch = quick.start("watch")
    assert "running" in watch.stdout.readline()
    gate.touch()

    assert watch.wait(60) == 3

    said = watch.stdout.read()
    assert f"{runs[1]}  accepted" in said and said.count("with 2 tasks left") == 1
    assert "2 runs are queued" in watch.stderr.read()
    quick.foundry("show", runs[2], "--html", page, exits=0)
    assert "The total is spent" in page.read_text()
