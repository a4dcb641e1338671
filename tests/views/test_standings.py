"""Queued, paused, followed-up, repaired and ranked runs, in each view."""

import re
import time

import click
import pytest
from msgspec.structs import replace

from foundry.events import phase, run
from foundry.events.proof import Proof
from foundry.projections import fold
from foundry.projections.summary import Summary
from foundry.views import outcome, report, text
from foundry.views.comparison import comparison
from foundry.views.live.frame import Scene
from foundry.views.live.overview import overview
from foundry.views.live_runs import news
from foundry.views.retelling import Retelling, closing
from foundry.views.tables import proof_in_brief, run_table
from foundry.views.timeline import Timeline
from tests.support.records import COMMITTED, EDITED, HOUR, RUN, START, RunBuilder
from tests.support.reports import MARKUP, page_of
from tests.support.standings import (
    PROVEN,
    RIVALS,
    begun,
    eventful,
    failed,
    paused,
    queued,
    ranked,
    renamed,
    summarised,
    worked,
)

NOW = paused().records[-1].at
WHEN = "at 15:35 IST (in 2h 5m)"
HELD = "The key was refused. Fix it, then run `foundry queue`."
LONG = "Add split(), which shares a bill between people without losing a cent"


@pytest.fixture(autouse=True)
def in_india_now(monkeypatch):
    monkeypatch.setattr(outcome, "now_ms", lambda: NOW)
    monkeypatch.setattr(report, "now_ms", lambda: NOW)
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "IST-5:30")
        time.tzset()
        yield
    time.tzset()


def bare(shown):
    return click.unstyle(shown if isinstance(shown, str) else "\n".join(shown))


def frame(built, summary=None, since_ms=0):
    scene = Scene()
    scene.apply(built.records)
    return bare(
        scene.frame(summary or summarised(built), 100, 30, since_ms=since_ms, hint="Ctrl-C", now_ms=NOW)
    )


def told(built, timeline):
    return bare([line for record in built.records for line in timeline.lines(record)])


def test_a_paused_run_says_why_and_until_when_and_its_phase_has_not_failed():
    built = paused()
    summary = summarised(built)
    detailed = [outcome.show(summary), frame(built), page_of(built).partition("<body>")[2]]
    for screen in map(bare, [*detailed, outcome.banner(summary)]):
        assert WHEN in screen and "You have used your quota." in screen and f"foundry resume {RUN}" in screen
    for screen in map(bare, [run_table([summary], NOW), overview([summary], NOW, 100, 20)]):
        assert WHEN in screen and "quota" in screen
    assert re.search(r"build +paused", bare(detailed[0])) and "‖ build" in detailed[1]
    assert 'class="state paused"' in detailed[2] and "still working" not in detailed[2]


def test_a_pipe_and_a_replay_get_a_time_that_does_not_go_stale():
    summary = summarised(paused())
    for screen in (news(summary), closing(summary, RUN, "Not over.")):
        assert "goes on at 15:35 IST on Fri 15 Jan 2027." in screen


@pytest.mark.parametrize("built", [queued(), paused()], ids=["queued", "paused"])
def test_the_live_clock_stands_still_while_a_run_waits(built):
    assert frame(built, since_ms=HOUR) == frame(built)


def test_a_queued_run_has_not_begun_and_says_what_holds_it():
    built = queued("run_before00")
    shown = bare(outcome.show(summarised(built)))
    assert "in the queue, after run_before00" in shown
    assert not re.search("Worktree|Spend|Branch|unreported", shown + page_of(built).partition("<body>")[2])
    assert re.search(r"setup +·+ +queued", frame(built))
    held = summarised(built, held=HELD)
    for screen in (outcome.show(held), frame(built, held), overview([held], NOW, 100, 20)):
        assert HELD in bare(screen)


@pytest.mark.parametrize(
    ("ms", "words"),
    [(-5, "any moment now"), (1, "in 1s"), (59_001, "in 1m"), (HOUR, "in 1h"), (50 * HOUR, "in 2d 2h")],
)
def test_a_wait_is_rounded_up(ms, words):
    assert text.ahead(ms) == words


@pytest.mark.parametrize("rows", [5, 7, 9, 24, 60])
def test_a_long_queue_is_counted_on_the_board_and_hides_no_other_run(rows):
    waiting = summarised(queued())
    runs = [replace(waiting, id=f"run_q{n}", started_at=START + n) for n in reversed(range(1000))]
    runs += [summarised(failed("auth"), id="run_over"), summarised(begun(), id="run_busy")]
    shown = bare(overview(runs, NOW, 80, rows))
    assert "1,001 live, 1,000 queued" in shown and len(shown.splitlines()) <= rows
    listed = re.findall(r"run_\w+", shown)
    assert listed[:2] == ["run_busy", "run_q0"]
    assert len(listed) + sum(int(n.replace(",", "")) for n in re.findall(r"and (\S+) more", shown)) == 1002
    assert rows < 9 or listed[-1] == "run_over"


@pytest.mark.parametrize("timeline", [Timeline, Retelling])
def test_every_new_event_is_worded(timeline):
    shown = told(eventful(), timeline())
    until = "2027-01-15 11:05:10 UTC" if timeline is Retelling else "16:35 IST"
    for words in (
        "queued, with 2 runs at a time, after run_before00",
        "its turn has come",
        "pausing for a rate limit at the provider of claude",
        f"paused until {until} (in 2h 5m)",
        "woken by a person, after 1m 30s",
        "Prompt is too long",
        "trying the new tests of run_second00, run_third000",
        "passes all the new tests of run_third000",
        "ranked 2 of 3, and run_second00 won: it has the smaller diff",
        "with a follow-up, from phase build",
        "Call it --loud",
        "builder runs on codex, with gpt",
        "attached: shot.png",
        "builder is given the follow-up",
        "to repair the merge",
        "with conflicts in cli.py",
        "build   conflict markers are left in cli.py",
        "builder is asked to resolve the conflict markers",
        "the commit was refused: conflict markers are left in cli.py",
    ):
        assert words in shown
        shown = shown.partition(words)[2]


def test_a_refusal_of_the_final_commit_is_not_told_as_the_builders_own_evidence():
    built = begun().start("build").finish().add(phase.FeedbackSent("build", "build", "The commit failed"))
    assert told(built, Timeline()).endswith("the commit's refusal sent back to build")


def test_show_and_the_report_give_follow_ups_attachments_the_chain_and_rivals():
    built = eventful()
    for screen in (outcome.show(summarised(built)), page_of(built)):
        for words in ("Call it --loud", "shot.png", "run_before00", "run_third000", "2 of 3"):
            assert words in screen
        assert "run_second00: it has the smaller diff" in screen
    assert f"  cd /worktrees/{RUN} && codex resume s1 -m sonnet\n" in outcome.show(summarised(built))


def test_hostile_text_stays_text_at_every_point():
    built = eventful(lambda words: f"{words}{MARKUP}\x1b[5m\x1b]0;x\x07\u202e\r")
    screens, scene = [told(built, Timeline()), told(built, Retelling(everything=True))], Scene()
    for record in built.records:
        scene.apply([record])
        summary = fold(Summary(), built.records[: record.seq])
        summary = replace(summary, held="\x1b]0;x\x07\r" * (summary.status == "queued"))
        screens += [outcome.show(summary), news(summary), run_table([summary], NOW)]
        screens += [comparison([summary] * 2, NOW), comparison([summary] * 5, NOW)]
        screens += [*scene.frame(summary, 80, 24, hint="Ctrl-C"), *overview([summary], NOW, 80, 24)]
    assert "\x1b[5m" not in "".join(screens) and not set(bare(screens)) & set("\x1b\x07\u202e\r")
    assert "<script>" not in page_of(built) and "&lt;script&gt;" in page_of(built)


@pytest.mark.parametrize(
    ("built", "words"),
    [
        (worked(begun()), "1 new test"),
        (worked(begun(), detail="1 test fails without this change."), "1 now passes"),
        (worked(begun(), Proof(keeps_behaviour=True)), "keeps behaviour"),
        (worked(begun(), replace(PROVEN, doubts=("Flaky",))), "1 doubt"),
        (worked(begun(), None), "commands pass"),
        (begun().add(run.WorktreeReady(COMMITTED)).end("accepted"), "no tests"),
        (begun().add(run.WorktreeReady(EDITED)).end("unproven", "It is there already."), "no change"),
        (begun().start("test").finish("fail").end("rejected"), "test failed"),
        (failed("billing"), "billing"),
    ],
)
def test_the_proof_in_brief(built, words):
    assert proof_in_brief(summarised(built)) == words


@pytest.mark.parametrize("columns", [80, 100, 120, 200, None])
def test_list_tells_request_proof_model_and_next_step_at_every_width(monkeypatch, columns):
    monkeypatch.setattr(text, "terminal_width", lambda: columns)
    built = worked(begun(request=LONG), Proof(keeps_behaviour=True), model="anthropic/sonnet-4-5-20250929")
    runs = [fold(Summary(), renamed(built.add(run.MergeRefused("", "red")), "run_0123456789"))]
    runs += [summarised(queued(), held=reason) for reason in (HELD, "The total is spent.", HELD)]
    shown = bare(run_table(runs, NOW))
    assert re.search(r"keeps behaviour +\S*sonnet-4-5.* merge (run_0123456789 )?--repair", shown)
    assert LONG[:30] in shown and shown.count(HELD) == shown.count("The total is spent.") == 1
    assert max(map(len, shown.splitlines())) <= (columns or 999)
    if columns in (200, None):
        assert "foundry merge run_0123456789 --repair" in shown and "PIPELINE" in shown
    assert columns or (LONG in shown and "anthropic/sonnet-4-5-20250929" in shown)


@pytest.mark.parametrize("count", [2, 3, 12])
@pytest.mark.parametrize("columns", [60, 80, 200])
def test_a_comparison_fits_and_drops_nothing(monkeypatch, columns, count):
    monkeypatch.setattr(text, "terminal_width", lambda: columns)
    runs = [summarised(worked(begun(), model=f"model-{n:02}-large"), id=f"run_{n:010}") for n in range(count)]
    shown = bare(comparison(runs, NOW))
    assert max(map(len, shown.splitlines())) <= columns
    assert all(each.id in shown and each.model in shown for each in runs)
    for fact in ("1 new test", " 41", "2 files, +14 -3", "15s", "$0.25"):
        assert shown.count(fact) == count


def test_a_comparison_of_rivals_offers_the_best_that_can_still_land():
    runs = [fold(Summary(), renamed(ranked(), name)) for name in RIVALS]
    shown = bare(comparison(runs, NOW))
    assert re.search(r"Rank +1 +2 +3", shown) and shown.count("it has the smaller diff") == 1
    assert re.findall(r"foundry merge (\w+)", shown) == [RUN]
    runs[0] = replace(runs[0], discarded=True, worktree_removed=True)
    assert re.findall(r"foundry merge (\w+)", comparison(runs, NOW)) == [RIVALS[1]]


def test_a_run_that_ended_before_any_agent_started_has_nothing_unreported():
    def views(built):
        summary = summarised(built)
        return outcome.show(summary), run_table([summary], START), comparison([summary], START)

    assert not any("unreported" in each for each in views(RunBuilder().end("failed", "x")))
    asked = RunBuilder().start("build").request().prompt().end("killed", "x")
    assert all("unreported" in each for each in views(asked))
