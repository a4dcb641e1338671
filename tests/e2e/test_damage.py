"""One damaged run harms no other, and says where it is damaged."""

import apsw
import pytest
from click.testing import CliRunner

from foundry import Foundry
from foundry.cli import main
from foundry.events.run import QuestionAsked, RunFinished
from tests.support.records import RUN, RunBuilder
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
