"""One damaged run harms no other, and says where it is damaged. A lost log and a full disk are named."""

import json
import os
import re
import shlex
import subprocess

import apsw
import pytest
from click.testing import CliRunner

from foundry import Foundry
from foundry.cli import main
from foundry.events.run import OWNER_GONE, QuestionAsked, RunFinished
from tests.support.driving import EXITS, FOUNDRY
from tests.support.namespaces import with_a_small_disk
from tests.support.records import RUN, RunBuilder
from tests.support.stopping import running
from tests.support.waiting import wait_until

DAMAGES = {
    "undecodable": (3, "UPDATE events SET payload = '{' WHERE seq = 3"),
    "no first event": (1, "DELETE FROM events WHERE seq = 1"),
    "gap": (3, "DELETE FROM events WHERE seq = 3"),
    "unknown phase": (3, "UPDATE events SET payload = replace(payload, 'build', 'ghost') WHERE seq = 3"),
    "another run's start": (1, f"UPDATE events SET payload = replace(payload, '{RUN}', 'run_x')"),
    "text for a time": (3, "UPDATE events SET at = 'noon' WHERE seq = 3"),
    "text for a seq": (3, "UPDATE events SET seq = 'x' || seq WHERE seq >= 3"),
    "number for a payload": (3, "UPDATE events SET payload = 7 WHERE seq = 3"),
    "bytes for an actor": (3, "UPDATE events SET actor = CAST(x'ff' AS TEXT) WHERE seq = 3"),
    "bytes for a run": (1, "UPDATE events SET run = CAST(run AS BLOB) WHERE seq = 1"),
}


def damage(project, sql, finished):
    project.damaged = True
    built = RunBuilder().start("build").turn()
    store = project.history.repository.store
    with store.open_log() as log:
        log.append((built.end("failed") if finished else built).records)
    database = apsw.Connection(str(store.database))
    database.execute(f"DROP TRIGGER events_never_change; {sql}")
    database.close()


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize(("seq", "sql"), DAMAGES.values(), ids=DAMAGES)
def test_the_damaged_event_is_named_and_the_rest_goes_on(project, monkeypatch, seq, sql, finished):
    damage(project, sql, finished)
    monkeypatch.chdir(project.repo.path)
    Foundry().sweep()

    for arguments in (["list"], ["list", "--live"]):
        assert CliRunner().invoke(main, arguments).exit_code == 0
    assert not finished or [each.id for each in project.history.runs()] == [RUN]
    for arguments in (["show"], ["dump", "cost"], ["dump", "events"], ["replay"]):
        result = CliRunner().invoke(main, [*arguments, RUN])
        assert result.exit_code == 1 and f"Event {seq} of {RUN} is damaged" in result.stderr
    assert ("worktree ready" in result.stdout) == (seq > 2)


def test_a_new_run_starts_beside_a_damaged_one(project):
    damage(project, DAMAGES["unknown phase"][1], finished=False)
    project.pipeline('name = "test"\nrun = "true"')
    project.run()
    assert [each["status"] for each in project.json("list")] == ["accepted", "failed"]


def changed(seq, field, value):
    return f"UPDATE events SET payload = json_set(payload, '$.{field}', json('{value}')) WHERE seq = {seq}"


MISFITS = {
    "a turn of no round": changed(4, "round", 99),
    "spend of no turn": changed(7, "turn", 99),
    "a resume of what never started": changed(3, "resumed", "true"),
    "a number that no mailbox takes": changed(1, "spec.plan.settings.envelope_retries", 10**30),
    "a checkout that is no path": changed(1, "spec.place.checkout", r'"/re\u0000po"'),
}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("finished", [True, False], ids=["finished", "unfinished"])
@pytest.mark.parametrize("sql", MISFITS.values(), ids=MISFITS)
def test_a_run_that_decodes_but_does_not_fit_blocks_no_command_for_the_others(project, sql, finished):
    damage(project, sql, finished)
    project.pipeline(running("date >> a.txt"))
    project.pipeline('name = "wait"\nask = "Well?"', name="wait")

    project.foundry("merge", project.run()["id"], exits=0)
    for target in ("last", "--all"):
        owner = project.start("run", "Wait", "-p", "wait")
        wait_until(lambda: any(each.pending for each in project.history.runs(live=True)))
        project.foundry("kill", target, exits=0)
        assert owner.wait() == EXITS["killed"]
    project.foundry("discard", "last", exits=0)
    cleaning = json.loads(project.foundry("clean", "--json").stdout)

    assert all(error.startswith(RUN) for error in cleaning["errors"])
    assert "killed, and can be resumed" in [each["reason"] for each in cleaning["kept"]]
    assert RUN in project.foundry("list", exits=0).stdout
    project.foundry("doctor", exits=0)


def test_a_damaged_message_does_not_stop_the_sweep(project):
    damage(project, f"INSERT INTO inbox (run, payload) VALUES ('{RUN}', x'ff')", finished=False)
    Foundry(project.repo.path).sweep()
    assert [each.status for each in project.events(RunFinished)] == ["failed"]


def test_a_run_that_is_damaged_while_it_is_live_can_still_be_killed(project):
    project.damaged = True
    project.pipeline('name = "wait"\nask = "Well?"')
    owner = project.start("run", "Wait", "-p", "test")
    project.wait_for(QuestionAsked)
    wait_until(lambda: "needs an answer" in owner.stdout.readline())
    apsw.Connection(str(project.history.repository.store.database)).execute(
        "DELETE FROM events WHERE seq = 3"
    )

    project.foundry("kill", "--all", exits=0)

    assert project.history.count(live=True) == 0


def test_an_emptied_log_is_named_and_nothing_is_taken_for_a_stray(project, monkeypatch):
    project.pipeline(running("true"))
    run, store = project.run()["id"], project.history.repository.store
    whole = store.database.read_bytes()
    store.database.write_bytes(b"")
    monkeypatch.chdir(project.repo.path)

    for arguments in (
        "doctor",
        "list",
        "show last",
        "clean",
        "kill --all",
        f"discard {run}",
        "run Go -p test",
    ):
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code != 0 and "is empty" in result.output, (arguments, result.output)
    assert store.database.read_bytes() == b"" and store.run_folder(run).is_dir()

    store.database.unlink()
    assert "missing, though" in CliRunner().invoke(main, "doctor").output
    store.database.write_bytes(whole)
    assert project.json("show", run)["status"] == "accepted"


def on_a_small_disk(project, script):
    """Runs `script` with the store on a disk of its own, which `fill` fills and `free` frees again."""
    store = project.history.repository.store.root
    store.mkdir()
    project.configure(f'writable = ["{store}"]')
    prelude = f"""
        foundry() {{ (cd {project.repo.path} && {shlex.join(FOUNDRY)} "$@"); }}
        fill() {{ cat /dev/zero > {store}/filler; }}
        free() {{ rm {store}/filler; }}
    """
    command = [*with_a_small_disk(store), "sh", "-c", prelude + script]
    subprocess.run(command, cwd=project.outside, env=os.environ | project.env)
    return lambda name: (project.outside / name).read_text()


@pytest.mark.parametrize("start", ["", "--detach; foundry watch last"], ids=["attached", "detached"])
def test_a_run_that_a_full_disk_stopped_says_so_until_it_is_resumed(project, start):
    filler, outside = project.history.repository.store.root / "filler", project.outside
    # The first time it fills the disk, and the second time it waits to be crashed.
    first = f"mkdir {outside}/once && {{ cat /dev/zero > {filler}; exit 0; }}"
    project.pipeline(running(f"{first}; touch {outside}/again; sleep 60"))

    read = on_a_small_disk(
        project,
        f"""{{ foundry run Go -p test {start}; }} > during 2>&1
        foundry show last > full 2>&1
        free
        foundry list --json > listed
        foundry replay last --json > replayed
        foundry doctor
        foundry dump events last > swept
        (cd {project.repo.path} && exec {shlex.join(FOUNDRY)} resume last) &
        until [ -e again ] || ! kill -0 $!; do sleep 0.05; done
        [ -e again ] && kill -9 $!
        foundry watch last --json > crashed
        """,
    )

    for said in (read("during"), read("full")):
        assert re.search(r"disk\s+(is|was)\s+full", said) and "is gone" not in said, said
    [finish] = (
        line for line in map(json.loads, read("swept").splitlines()) if line["type"] == "run_finished"
    )
    [listed], replayed = json.loads(read("listed")), json.loads(read("replayed"))
    assert "the disk was full" in finish["detail"] == listed["outcome_detail"] == replayed["outcome_detail"]
    assert json.loads(read("crashed"))["outcome_detail"] == OWNER_GONE


@pytest.mark.parametrize("before", ["", "foundry run Go -p test"], ids=["first run", "later run"])
def test_a_disk_that_is_full_from_the_start_is_named_and_harms_nothing(project, before):
    project.pipeline(running("true"))

    read = on_a_small_disk(
        project,
        f"""{before}
        fill
        foundry run Go -p test 2> refused
        foundry doctor > diagnosed
        free
        foundry run Go -p test --json > later
        """,
    )

    assert "the disk is full" in read("refused") and "the disk is full" in read("diagnosed")
    assert json.loads(read("later"))["status"] == "accepted"
