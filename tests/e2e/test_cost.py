"""`foundry cost`."""

import re
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from foundry.api import costs
from foundry.events import phase, session
from foundry.events.values import Usage
from foundry.system.clock import now_ms
from foundry.testing import Turn, envelope, unreported, usage
from tests.support.records import HOUR, START
from tests.support.standings import begun, follow_up, renamed, worked

DAY = 24 * HOUR


def store(project, name, built, start):
    project.damaged = True  # It follows no rules.
    with project.history.repository.store.open_log() as log:
        log.append([replace(each, at=each.at - START + start) for each in renamed(built, name)])


def dollars(rows, key):
    return {row[key]: row["usage"]["usd"] for row in rows}


def test_spend_is_added_up_and_a_fork_counts_only_its_own(project):
    project.configure('[prices."scripted"]\ninput = 1000\noutput = 0')
    project.pipeline('name = "one"\nagent = "scout"', 'name = "two"\nagent = "scout"')
    project.script(Turn(usage(500), envelope(), repeat=True))
    project.run()
    project.foundry("fork", "last", "--from", "two", exits=0)
    project.run("--budget-tokens", "1", status="failed")

    spent = project.json("cost")

    assert (spent["total"]["runs"], spent["total"]["usage"]["usd"]) == (3, 2.0)
    assert dollars(spent["outcomes"], "status") == {"accepted": 1.5, "failed": 0.5}
    assert dollars(spent["models"], "model") == {"scripted": 2.0}
    assert re.search(r"Total +3 +[\d,]+ +\$2.00\n", project.foundry("cost", exits=0).stdout)


def test_spend_without_a_price_or_a_report_is_marked_and_never_guessed(project):
    project.script(Turn(usage(500), envelope()))
    project.run(pipeline="scout")
    assert re.search(r"Total +1 +\d+ +no price", project.foundry("cost", exits=0).stdout)

    project.configure('[prices."scripted"]\ninput = 1000\noutput = 0')
    project.script(Turn(usage(250), envelope()))
    project.run(pipeline="scout")
    project.script(Turn(unreported(), envelope()))
    project.run(pipeline="scout")

    total = project.json("cost")["total"]
    assert (total["usage"]["usd"], total["partial_usd"], total["usage"]["complete"]) == (None, 0.25, False)
    assert re.search(r"Total +3 +\d+\+ +\$0.25\+", project.foundry("cost", exits=0).stdout)


def test_one_turn_is_split_at_local_midnight(project):
    project.env["TZ"] = "IST-5:30"
    midnight = (now_ms() // DAY - 2) * DAY - 11 * HOUR // 2
    built = begun().start("build").request().prompt().add(session.UsageReported(Usage(1, usd=1.0)))
    built.add(session.UsageReported(Usage(1, usd=2.0)), session.TurnEnded("completed"), after=60_000)
    store(project, "run_late", built.end("killed"), midnight - 30_000)

    days = (datetime.fromtimestamp((midnight + shift) / 1000, UTC).date() for shift in (0, DAY))
    assert dollars(project.json("cost")["days"], "day") == dict(zip(map(str, days), (1.0, 2.0), strict=True))


def test_an_old_run_counts_only_what_it_spent_in_the_window(project):
    built = follow_up(worked(begun().start("build").turn(usage=None).finish()), "More", after=29 * DAY)
    store(project, "run_old", worked(built, usage=Usage(7, usd=3.0)), now_ms() - 30 * DAY)

    assert project.history.cost().total.usage == Usage(7, usd=3.0)
    whole = project.history.cost("31d").total.usage
    assert (whole.usd, whole.complete) == (3.25, False)


def test_a_damaged_run_is_named_and_an_old_one_is_not_even_read(project, monkeypatch):
    broken = begun().add(phase.PhaseFinished("no-such-phase", "fail", "", ""))
    store(project, "run_broken", broken, now_ms() - DAY)
    store(project, "run_old", worked(begun()), now_ms() - 8 * DAY)
    store(project, "run_crashed", begun().start("build").turn(), now_ms() - DAY)
    folded, trace_of = [], costs.trace_of
    monkeypatch.setattr(
        costs, "trace_of", lambda records, detail: folded.append(records[0].run) or trace_of(records, detail)
    )

    spent = project.history.cost()

    assert folded == ["run_crashed"] and [each.run for each in spent.damaged] == ["run_broken"]
    assert (spent.total.usage.usd, spent.total.usage.complete) == (0.25, False)
    assert [row.status for row in spent.outcomes] == ["failed"]
    assert "Not counted: run_broken" in project.foundry("cost", exits=0).stdout


@pytest.mark.parametrize("since", ["7", "-1d", "soon", ""])
def test_a_bad_duration_is_bad_usage(project, since):
    done = project.foundry("cost", "--since", since, "--json", exits=2)
    assert done.stdout == "" and "is not a duration" in done.stderr


def test_a_repository_without_runs_has_no_spend_and_gets_no_log(project):
    assert "No spend" in project.foundry("cost", "--since", "999999999w", exits=0).stdout
    assert not project.history.repository.store.root.exists()
