import sys

import pytest
from click.testing import CliRunner

from foundry import History
from foundry.cli import main
from foundry.cli.watch_all import _polls
from foundry.events import phase, session
from foundry.projections.summary import story_of
from foundry.projections.trace import trace_of
from tests.support.records import CLEAN, RUN, SPENT, RunBuilder, repaired_run

MISFITS = {
    "spend of no turn": session.UsageReported(SPENT, round=1, turn=7),
    "the end of no round": phase.PhaseFinished("build", "success", round=9),
    "another phase's round": phase.PhaseStarted("test", CLEAN, round=1),
    "a removed test without a name": phase.EnvelopeParsed("build", {"tests_removed": [{}]}),
}


@pytest.mark.parametrize("event", MISFITS.values(), ids=MISFITS)
def test_an_event_that_does_not_fit_is_damage_to_its_run_alone(event, project, monkeypatch):
    project.damaged = True
    records = RunBuilder().start("build").add(event).end("failed").records
    with project.history.repository.store.open_log() as log:
        log.append(records)
    monkeypatch.chdir(project.repo.path)

    for arguments in (["list"], ["watch"], ["kill", "--all"]):
        assert CliRunner().invoke(main, arguments).exit_code == 0
    assert "Event 4 of" in History().runs()[0].outcome_detail
    for arguments in (["show", RUN], ["show", RUN, "build"], ["dump", "tools"], ["replay"]):
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 1 and f"Event 4 of {RUN} is damaged" in result.stderr
    assert "worktree ready" in result.stdout


def test_the_board_outlives_a_run_that_is_damaged_while_it_is_watched(project, monkeypatch):
    project.damaged = True
    monkeypatch.setattr("foundry.api.follower.is_held", lambda _: True)
    monkeypatch.setattr("foundry.cli.watch_all._POLL_S", 0)
    built, polls = RunBuilder().start("build"), _polls(project.history)
    with project.history.repository.store.open_log() as log:
        log.append(built.records)
        assert [run.status for run in next(polls)] == ["running"]
        log.append(built.add(MISFITS["spend of no turn"]).records[-1:])
    assert [run.outcome_detail[:7] for run in next(polls)] == ["Event 4"]
    polls.close()


@pytest.mark.parametrize(("detail", "kept"), [("outline", False), ("current", False), ("full", True)])
def test_only_a_full_trace_holds_the_output_of_tools(detail, kept):
    output = "x" * len(detail) * 1000
    built = RunBuilder().start("build").request().prompt()
    built.add(session.ToolStarted("t", "Read"), session.ToolFinished("t", True, output))
    before = sys.getrefcount(output)
    trace = trace_of(built.records, detail)
    assert (sys.getrefcount(output) > before, len(trace.turns)) == (kept, 1)


def test_a_call_that_is_closed_after_its_turn_has_ended_still_gets_its_result():
    built = RunBuilder().start("build").request().prompt().add(session.ToolStarted("t", "Read"))
    built.add(session.TurnEnded("died"), session.ToolFinished("t", False, session.CALL_ABANDONED))
    [call] = story_of(trace_of(built.records), "build").rounds[0].steps[0].tools
    assert (call.ok, call.output) == (False, session.CALL_ABANDONED)


def test_a_phase_has_a_pair_of_trees_for_each_round_that_changed_something():
    trace = trace_of(repaired_run().records)
    assert [node.changes for node in trace.phases.values()] == [[("t0", "t1")], [], []]
    assert trace.changes == (CLEAN.head, "t1")
