from foundry.events import session
from foundry.events.values import Usage
from foundry.projections.dumps import dump
from tests.support.records import HOUR, RunBuilder, repaired_run


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_cost_is_broken_down_and_recovered_spend_goes_to_the_turn_that_was_cut():
    built = RunBuilder().start("build").turn(usage=None, ending="died")
    built.request(interrupted=True).add(session.UsageReported(Usage(50, usd=0.5), recovered=True))
    built.prompt(model="opus").add(session.UsageReported(Usage(7, usd=1.0)), session.TurnEnded("completed"))
    cost = dump("cost", built.turn("gates", usage=None, model="opus").records)

    turns = columns(cost["turns"], "cause", "model", "tokens")
    assert turns == [("task", "sonnet", 50), ("task", "opus", 7), ("gates", "opus", None)]
    models = [(each["model"], each["usage"]["usd"], each["usage"]["complete"]) for each in cost["models"]]
    assert models == [("sonnet", 0.5, True), ("opus", 1.0, False)]
    assert cost["total"]["usage"] == cost["agents"][0]["usage"] == cost["phases"][0]["usage"]
    assert cost["total"]["tokens"] == 57


def test_tools_are_spans_and_every_run_of_a_gate_is_kept():
    records = repaired_run().records
    tools = columns(dump("tools", records), "title", "ok", "duration_ms")
    assert tools == [("cli.py", True, 1000), ("git push", False, 5000)]
    assert columns(dump("tools", records[:8]), "ok", "ended_at") == [(None, None)]
    assert columns(dump("gates", records), "seq", "gate") == [(25, "changes_made"), (38, "changes_made")]


def test_a_span_that_a_sweep_closes_ends_when_the_run_did():
    built = RunBuilder().start("build").request().prompt().add(session.ToolStarted("t", "Execute"))
    built.end("failed", wind_down=[session.ToolFinished("t", False)], after=HOUR)
    assert columns(dump("tools", built.records), "duration_ms") == [(0,)]


def test_a_reloaded_session_keeps_its_row():
    built = RunBuilder().start("build").turn(ending="died").request()
    built.add(session.SessionOpened("s1", None, reloaded=True), session.PromptSent("Go on"))
    rows = columns(dump("sessions", built.records), "id", "model", "turns", "reloads")
    assert rows == [("s1", "sonnet", 2, 1)]
