"""A batch from its submission to its merge, with all that can be lost on the way."""

import signal
from collections import Counter

import pytest

from foundry.events.run import RunImported
from foundry.events.session import PromptSent
from foundry.testing import Turn, envelope, provider_error, sneak, wait_for, write
from tests.support.tasks import adds, source
from tests.support.waiting import wait_until

REJECTED = Turn(write("old.py", source("old", 2)), envelope(), when="Add sloppy|did not accept", repeat=True)


def at_work(fleet, name, but=None):
    """The worker whose agent has been given that task."""

    def has_it(worker):
        live = (run for run in worker.history.runs(live=True) if run.request == f"Add {name}")
        return worker is not but and any(worker.events(PromptSent, run.id) for run in live)

    return wait_until(lambda: next(filter(has_it, fleet.workers), None), 120, every=0.1)


@pytest.mark.timeout(900)
def test_thirty_tasks_survive_a_killed_worker_a_restarted_server_and_a_lost_submitter(fleet):
    home, go = fleet.home, fleet.home.outside / "go"
    names = ["held", *(f"task{number}" for number in range(29))]
    home.script(adds("held", sneak(f"until [ -e {go} ]; do sleep 1; done")), *map(adds, names[1:]))
    for _ in range(3):
        fleet.worker("-j", "1")
    submitter = home.start(*fleet.arguments(*names))

    lost = at_work(fleet, "held")
    wait_until(lambda: any(each.name() == "sleep" for each in lost.processes()))
    lost.process.kill()
    wait_until(lambda: not lost.processes(), every=0.2)
    go.touch()
    wait_until(lambda: home.history.count() >= 3, 120)
    fleet.server.kill()
    assert any("Cannot use the Temporal server" in line for line in submitter.stderr)
    fleet.server.start()
    imported = home.history.count()
    wait_until(lambda: home.history.count() >= imported + 5, 180)
    submitter.kill()

    wait_until(lambda: not {"queued", "running"} & set(fleet.statuses("collect")), 600, every=3)
    tasks, runs = fleet.tasks(), home.history.runs(None)
    assert [task["status"] for task in tasks] == ["accepted"] * 30
    assert Counter(run.request for run in runs) == Counter(f"Add {name}" for name in names)
    assert {task["run"] for task in tasks} == {run.id for run in runs}
    assert all(len(home.events(RunImported, run.id)) == 1 for run in runs)
    assert fleet.refs() == []
    assert "Merged 30 of 30" in home.foundry("merge", "--all", exits=0).stdout
    assert all(home.repo.read(f"{name}.py") == source(name) for name in names)
    assert fleet.remote.git("rev-parse", "main") == runs[0].base_commit


def test_a_lost_workers_task_moves(fleet):
    fleet.home.script(adds("cart", wait_for(go := fleet.home.outside / "go")))
    fleet.worker(), fleet.worker()
    fleet.submit("cart")
    lost = at_work(fleet, "cart")
    lost.process.kill()
    heir = at_work(fleet, "cart", but=lost)
    assert lost.processes() == []
    assert "attempt 2" in fleet.home.foundry("fleet", "status", exits=0).stdout
    go.touch()
    assert [task["run"] for task in fleet.collect_all()] == [heir.history.find("last")]


def test_a_rejection_comes_home_and_is_not_retried(fleet):
    fleet.home.script(adds("cart"), REJECTED)
    first, second = fleet.worker(), fleet.worker()
    told = fleet.home.foundry(*fleet.arguments("cart", "sloppy"), exits=1).stdout
    assert "1 accepted, 1 rejected" in told and "foundry merge --all" in told
    assert sorted(first.requests() + second.requests()) == ["Add cart", "Add sloppy"]
    assert fleet.refs() == [] and fleet.statuses("collect") == ["accepted", "rejected"]
    wait_until(lambda: not any(run.has_worktree for each in fleet.workers for run in each.history.runs()))
    fleet.home.foundry(*fleet.arguments("cart"), exits=0)


def test_a_merge_is_advised_only_while_there_is_something_to_merge(fleet):
    fleet.home.script(adds("cart"))
    fleet.worker()
    assert "foundry merge --all" in fleet.home.foundry(*fleet.arguments("cart"), exits=0).stdout
    fleet.home.foundry("merge", "last", exits=0)
    assert "foundry merge" not in fleet.home.foundry("fleet", "status", exits=0).stdout


def test_cancel_stops_the_runs_and_brings_them_home(fleet):
    fleet.home.script(Turn(write("half.py", ""), sneak("sleep 600"), repeat=True))
    worker = fleet.worker("-j", "2")
    fleet.submit("a", "b", "c")
    wait_until(lambda: sum("sleep" in each.name() for each in worker.processes()) == 2, every=0.2)
    assert sorted(fleet.statuses("cancel")) == ["cancelled", "killed", "killed"]
    wait_until(lambda: [each.pid for each in worker.processes()] == [worker.process.pid], every=0.2)
    assert [run.files for run in fleet.home.history.runs()] == [("half.py",)] * 2
    assert fleet.refs() == [] and worker.history.count() == 2


def test_without_a_worker_the_batch_says_so_and_ctrl_c_leaves_it_going(fleet):
    fleet.home.script(adds("cart"))
    submitter = fleet.home.start(*fleet.arguments("cart"))
    assert any("No worker is taking" in line for line in submitter.stderr)
    submitter.send_signal(signal.SIGINT)
    assert "keeps going" in submitter.communicate()[1] and submitter.returncode == 130
    assert "No worker" in fleet.home.foundry("fleet", "status", exits=0).stderr

    fleet.worker()
    wait_until(lambda: fleet.statuses() == ["ended"], every=0.5)
    assert fleet.home.history.count() == 0
    assert fleet.statuses("collect") == ["accepted"]


def test_a_batch_that_no_worker_has_seen_can_be_cancelled(fleet):
    fleet.submit("cart")
    assert fleet.statuses("cancel") == ["cancelled"] and fleet.refs() == []


def test_collect_submits_again_what_a_server_has_lost(fleet):
    fleet.home.script(adds("cart"))
    fleet.submit("cart")
    fleet.server.kill()
    for file in fleet.server.database.parent.glob("temporal.db*"):
        file.unlink()
    fleet.server.start()
    fleet.worker()
    assert [task["status"] for task in fleet.collect_all()] == ["accepted"]


def test_a_stopped_worker_hands_its_task_on(fleet):
    fleet.home.script(adds("cart", wait_for(go := fleet.home.outside / "go")))
    first = fleet.worker()
    fleet.submit("cart")
    at_work(fleet, "cart").process.terminate()
    assert first.process.wait() == 0 and first.processes() == []
    go.touch()
    second = fleet.worker()
    assert [task["run"] for task in fleet.collect_all()] == [second.history.find("last")]


def test_a_worker_that_cannot_sign_in_stops_before_it_fails_the_whole_batch(fleet):
    fleet.home.script(Turn(provider_error()))
    unfit = fleet.worker("-j", "1")
    fleet.submit("cart", "tax", "stock")
    assert unfit.process.wait() == 1 and "would fail every task" in unfit.log.read_text()
    fleet.home.script(*map(adds, ("cart", "tax", "stock")))
    fleet.worker()
    assert sorted(task["status"] for task in fleet.collect_all()) == ["accepted", "accepted", "failed"]


def test_a_result_waits_for_a_remote_that_is_down_and_is_not_made_again(fleet):
    fleet.home.script(adds("cart", wait_for(go := fleet.home.outside / "go")))
    worker = fleet.worker()
    fleet.submit("cart")
    at_work(fleet, "cart")
    away = fleet.remote.path.rename(fleet.remote.path.with_name("away"))
    go.touch()
    wait_until(lambda: "Still trying" in worker.log.read_text())
    assert "Cannot use the remote origin" in fleet.home.foundry("fleet", "collect", exits=1).stderr
    away.rename(fleet.remote.path)
    assert [task["status"] for task in fleet.collect_all()] == ["accepted"] and worker.history.count() == 1


def test_a_result_that_cannot_be_imported_stays_on_the_remote(fleet):
    fleet.home.script(adds("cart"))
    fleet.worker()
    fleet.submit("cart")
    wait_until(lambda: fleet.statuses() == ["ended"], every=0.5)
    fleet.home.configure("no such key = 1")
    assert "stays on the remote" in fleet.home.foundry("fleet", "collect", exits=1).stdout
    assert len(fleet.refs()) == 1 and fleet.home.history.count() == 0
    fleet.home.repo.git("checkout", ".")
    assert fleet.statuses("collect") == ["accepted"] and fleet.refs() == []


def test_a_result_that_the_remote_refuses_is_not_made_again(fleet):
    hook = '#!/bin/sh\n[ -z "$MACHINE" ] || { echo "No machines" >&2; exit 1; }\n'
    fleet.remote.write({"hooks/pre-receive": hook})
    fleet.home.script(adds("cart"))
    worker = fleet.worker()
    fleet.submit("cart")
    assert worker.process.wait() == 1 and "No machines" in worker.log.read_text()
    worker.serve()
    assert "The remote refused it" in fleet.collect_all()[0]["detail"]
    assert [run.has_worktree for run in worker.history.runs()] == [True] and fleet.refs() == []


def test_a_change_that_calls_a_missing_program_does_not_stop_its_worker(fleet):
    fleet.home.pipeline(
        'name = "build"\nagent = "builder"', 'name = "try"\nrun = "sh try"', name="build-test"
    )
    fleet.publish()
    fleet.home.script(adds("typo", write("try", "no-such-program\n")), adds("cart", write("try", "true\n")))
    worker = fleet.worker("-j", "1")
    for name, exits in (("typo", 1), ("cart", 0)):
        fleet.home.foundry(*fleet.arguments(name), exits=exits)
        assert "would fail every task" not in worker.log.read_text()
    assert [run.cause for run in fleet.home.history.runs()] == [None, "program"]


def test_collects_that_race_or_are_killed_import_each_run_once(fleet):
    home, names = fleet.home, ("cart", "tax", "stock")
    home.script(*map(adds, names))
    fleet.worker("-j", "3")
    fleet.submit(*names)
    wait_until(lambda: fleet.statuses() == ["ended"] * 3, every=1)
    killed = home.start("fleet", "collect")
    wait_until(home.history.count)
    killed.kill()
    assert [each.wait() for each in [home.start("fleet", "collect") for _ in range(2)]] == [0, 0]
    assert fleet.statuses() == ["accepted"] * 3 and fleet.refs() == []
    assert [len(home.events(RunImported, run.id)) for run in home.history.runs()] == [1] * 3


def test_a_batch_ends_though_its_remote_deletes_nothing(fleet):
    fleet.remote.write({"hooks/pre-receive": "#!/bin/sh\n! grep -q ' 00* '\n"})
    fleet.home.script(adds("cart"))
    fleet.worker()
    assert "stay on the remote" in fleet.home.foundry(*fleet.arguments("cart"), exits=0).stderr
    assert len(fleet.refs()) == 1


def test_ctrl_c_during_the_submission_says_what_is_left(fleet):
    pushed, go = fleet.home.outside / "pushed", fleet.home.outside / "go"
    hook = f"#!/bin/sh\ntouch {pushed}\nuntil [ -e {go} ]; do sleep 0.1; done\n"
    fleet.remote.write({"hooks/pre-receive": hook})
    submitter = fleet.home.start(*fleet.arguments("cart"))
    wait_until(pushed.exists)
    submitter.send_signal(signal.SIGINT)
    go.touch()
    assert "`foundry fleet cancel` drops it" in submitter.communicate()[1] and submitter.returncode == 130
    assert fleet.statuses("cancel") == ["cancelled"] and fleet.refs() == []
