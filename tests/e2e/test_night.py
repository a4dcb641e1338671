"""A night of twenty tasks in which much goes wrong, and the morning on which they all land."""

import contextlib
import re
import shlex
import subprocess
from collections import Counter

import apsw
import psutil
import pytest

from foundry.events.phase import TurnRequested
from foundry.events.queue import RunPaused
from foundry.events.run import BaseTakenIn, ProcessStarted, RunFinished, RunOwned
from foundry.events.session import TurnEnded
from foundry.system.locks import is_held
from foundry.testing import Turn, envelope, hang, provider_error, sneak, wait_for, write
from tests.support.tasks import UNITTEST, adds, enqueue, feature, make_library, settle, source, unit_test
from tests.support.waiting import wait_until

EVENING = ("cart", "left", "right", "sloppy", "beside", "limited", "tax")
CHAIN = ("first", "second", "third")
LATE = ("price", "talking", "proving", "stock", "order", "refund", "coupon", "invoice", "basket", "receipt")
TASKS = (*EVENING, *CHAIN, *LATE)
# The two that are at work when the processes are killed: one in its turn, and one in its proof.
CUT = ("talking", "proving")
PATIENCE_S = 600


@pytest.fixture
def night(project):
    # Every process inherits this, so survivors can be found without trusting the log.
    project.env["NIGHT"] = str(project.outside)
    make_library(project).script(*turns(project.outside))
    yield project
    project.foundry("kill", "--all")
    for process in survivors(project):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def turns(signs):
    """The files in `signs` keep both slots taken at the refusal and at the kill, so no start races those."""

    def show(sign):
        return sneak(f"touch {shlex.quote(str(signs / sign))}")

    quota = provider_error("402 Usage limit reached. Retry after 2s", "model_usage_exhausted")
    sticks_once = (
        f"import pathlib\nimport time\n\nsign = pathlib.Path({str(signs / 'proving')!r})\n"
        f"if not sign.exists():\n    sign.touch()\n    time.sleep({PATIENCE_S})\n\n"
    )
    special = {
        "left": adds("left", write("NEWS", "left\n")),
        "right": adds("right", write("NEWS", "right\n")),
        "sloppy": Turn(
            write("old.py", source("old", 2)), envelope(), when="Add sloppy|did not accept", repeat=True
        ),
        "beside": adds("beside", show("beside"), wait_for(signs / "paused")),
        "limited": adds("limited", wait_for(signs / "beside"), quota),
        "talking": adds("talking", show("talking"), hang()),
        "proving": Turn(
            wait_for(signs / "talking"),
            write("proving.py", source("proving")),
            write("test_proving.py", sticks_once + unit_test("proving")),
            envelope(commit_message="Add proving"),
            when="Add proving",
        ),
    }
    mended = (write("old.py", source("old")), *feature("sloppy"), envelope(commit_message="Add sloppy"))
    return [
        Turn(*mended, when="Leave old alone"),
        *(special.get(name) or adds(name) for name in TASKS),
        Turn(write("NEWS", "left\nright\n"), envelope(), when="These files conflict"),
    ]


def survivors(project):
    found = psutil.process_iter(["environ"])
    return [each for each in found if (each.info["environ"] or {}).get("NIGHT") == project.env["NIGHT"]]


def locked(project, runs):
    store = project.history.repository.store
    return {run for run in runs if is_held(store.lock_file(run))}


def kill_foundry(project, runs):
    """The owners and their keepers, at one stroke. Agents and commands are left for the sweep to find."""
    doomed = []
    for run in runs:
        owner = psutil.Process(project.events(RunOwned, run)[-1].pid)
        started = {each.pid for each in project.events(ProcessStarted, run)}
        for process in [owner, *owner.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                if started.isdisjoint(each.pid for each in [process, *process.parents()]):
                    doomed.append(process)
    assert len(doomed) >= 2 * len(runs)
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                act(process)
    wait_until(lambda: not locked(project, runs))


def whole_log(project):
    """Each event's run and type, in the order in which they were stored."""
    with contextlib.closing(apsw.Connection(str(project.history.repository.store.database))) as database:
        database.set_busy_timeout(30_000)
        return database.execute("SELECT run, type FROM events ORDER BY position").fetchall()


def assert_two_at_a_time(log):
    working, most = set(), 0
    for run, kind in log:
        if kind in ("run_dequeued", "run_woken"):
            working.add(run)
        elif kind in ("run_finished", "run_paused"):
            working.remove(run)
        assert run in working or kind not in ("phase_started", "prompt_sent")
        most = max(most, len(working))
    assert (most, working) == (2, set())


def assert_none_started_in_the_pause(project, log, run):
    kinds = [kind for _, kind in log]
    began, ended = log.index((run, "run_pausing")), log.index((run, "run_woken"))
    assert "run_dequeued" not in kinds[began:ended] and "run_dequeued" in kinds[ended:]
    assert [each.wait_ms for each in project.events(RunPaused, run)] == [2000]


def assert_the_list_tells_all(project, ids):
    listed = {each["id"]: each for each in project.json("list")}
    header, *lines = project.foundry("list", exits=0).stdout.splitlines()
    titles = list(re.finditer(r"\S+", header))
    starts = {title[0]: title.start() for title in titles}
    rows = {line.split()[0]: line for line in lines}
    assert listed.keys() == rows.keys() == set(ids.values())

    for name, run in ids.items():
        is_good = name != "sloppy"
        cells = {title: rows[run][start:].split("  ")[0] for title, start in starts.items()}
        document = listed[run]
        assert cells["REQUEST"] == document["request"] == f"Add {name}"
        assert cells["STATUS"] == document["status"] == ("accepted" if is_good else "rejected")
        assert cells["MODEL"] == document["model"] == "scripted"
        assert cells["NEXT"] == document["next"]
        assert document["next"].startswith(f"foundry {'merge' if is_good else 'resume'} {run}")
        assert cells["PROOF"] == ("1 new test" if is_good else "test failed")
        assert document["proof"]["newly_passing"] == [f"test_{name}.py::Test::test_it"] * is_good


def assert_each_landed_once(project, ids):
    repo = project.repo
    trailer = "%(trailers:key=Foundry-Run,valueonly,separator=%x2C)"
    commits = repo.git("log", "--no-merges", f"--format=%s {trailer}", "--grep=Foundry-Run").splitlines()
    assert sorted(commits) == sorted(f"Add {name} {run}" for name, run in ids.items())
    assert all(repo.read(f"{name}.py") == source(name) for name in (*TASKS, "old"))
    assert repo.read("NEWS") == "left\nright\n"
    assert not re.search(r"^\+(<{7}|={7}|>{7})", repo.git("log", "--all", "-p", "-m", "main"), re.M)
    assert repo.git("status", "--porcelain", "--untracked-files=no") == ""
    tests = subprocess.run(UNITTEST, shell=True, cwd=repo.path, capture_output=True, text=True)
    assert tests.returncode == 0 and "Ran 21 tests" in tests.stderr


def completed_turns(project, run):
    """Why each was given."""
    causes = {(each.round, each.turn): each.brief.cause for each in project.events(TurnRequested, run)}
    ends = project.events(TurnEnded, run)
    return [causes[each.round, each.turn] for each in ends if each.ending == "completed"]


@pytest.mark.slow
@pytest.mark.timeout(2 * PATIENCE_S)
def test_twenty_tasks_get_through_a_bad_night_and_all_land_in_the_morning(night):
    runs = enqueue(night, *EVENING, options=["-j", 2])
    runs += enqueue(night, *CHAIN, options=["--chain"]) + enqueue(night, *LATE)
    ids = dict(zip(TASKS, runs, strict=True))
    cut = {ids[name] for name in CUT}

    wait_until(lambda: night.events(RunPaused, ids["limited"]), PATIENCE_S, every=0.1)
    (night.outside / "paused").touch()
    wait_until((night.outside / "proving").exists, PATIENCE_S, every=0.1)
    wait_until(lambda: locked(night, runs) == cut)
    kill_foundry(night, cut)

    now = {each["id"]: (each["status"], each["cause"]) for each in night.json("list")}
    assert {now[run] for run in cut} == {("failed", "crash")} and now[runs[-1]] == ("queued", None)
    night.foundry("queue", exits=0)
    wait_until(lambda: not night.history.count(live=True), PATIENCE_S, every=0.2)
    settle(night, runs, *("rejected" if name == "sloppy" else "accepted" for name in TASKS))

    log = whole_log(night)
    assert_two_at_a_time(log)
    assert_none_started_in_the_pause(night, log, ids["limited"])
    assert Counter(run for run, kind in log if kind == "run_dequeued") == Counter([*runs, *cut])
    assert all([e.cause for e in night.events(RunFinished, run)] == ["crash", None] for run in cut)
    assert_the_list_tells_all(night, ids)
    assert [night.history.summary(ids[name]).proof.base_passed for name in CHAIN] == [1, 2, 3]

    assert night.json("resume", ids["sloppy"], "Leave old alone")["status"] == "accepted"
    landed = night.json("merge", "--all", "--repair")

    assert [(each["id"], each["merged"]) for each in landed] == [(run, True) for run in runs]
    assert [each.conflicts for each in night.events(BaseTakenIn, ids["right"])] == [("NEWS",)]
    assert_each_landed_once(night, ids)
    extra = {"sloppy": ["feedback", "follow_up"], "right": ["repair"]}
    for name, run in ids.items():
        assert completed_turns(night, run) == ["task", *extra.get(name, ())], name
    # The agent's own account has one more prompt for the refused turn, and one for the turn that was cut.
    assert len(night.transcript.prompts()) == len(TASKS) + sum(map(len, extra.values())) + 2

    assert (night.history.count(), night.history.count(live=True)) == (len(TASKS), 0)
    assert len(night.repo.git("worktree", "list").splitlines()) == 1
    assert night.repo.git("branch", "--list", "foundry/*") == ""
    wait_until(lambda: not survivors(night))
