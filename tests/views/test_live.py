import re

import click
import pytest
from msgspec.structs import replace

from foundry.events import run, session
from foundry.events.spec import CommandPhase
from foundry.projections import fold
from foundry.projections.summary import Summary, abandoned
from foundry.views import text
from foundry.views.live.frame import Scene
from foundry.views.live.overview import overview
from tests.support.records import HOUR, START, RunBuilder, repaired_run


def staged(records):
    scene = Scene()
    scene.apply(records)
    return scene, fold(Summary(), records)


def bare(lines):
    return click.unstyle("\n".join(lines))


def frame(built, columns=100, rows=30, **options):
    scene, summary = staged(built.records)
    return bare(scene.frame(summary, columns, rows, hint="Ctrl-C", **options))


@pytest.mark.parametrize(("columns", "rows"), [(1, 1), (39, 9), (79, 23), (139, 50)])
def test_every_frame_fits_and_hostile_text_stays_text(columns, rows):
    records = repaired_run(lambda words: f"[/bold]日本{words}\x1b[5m\x1b]0;x\x07\u202e\r\t").records
    for cut in range(1, len(records) + 1):
        scene, summary = staged(records[:cut])
        live = scene.frame(
            summary, columns, rows, outputs={"test": "\x1b]0;x\x07" * (cut % 2)}, hint="Ctrl-C"
        )
        listed = overview([summary] * 3, START, columns, rows)
        assert len(live) <= rows and len(listed) <= rows
        for line in live + listed + scene.final(summary, columns):
            assert text.width(click.unstyle(line)) <= columns
            assert "\x1b[5m" not in line and not set(click.unstyle(line)) & set("\x1b\x07\u202e\r\n\t")


def test_a_repair_shows_as_rounds_with_its_setbacks():
    scene, summary = staged(repaired_run().records)
    shown = bare(scene.final(summary, 100))
    assert re.search(r"✓ build +·*▇+·+▇+·+ .* 3  sonnet +\$0.75", shown)
    assert re.search(r"✓ test +·+▒+·+▇+·", shown)
    assert "denied: command git push (not yet)" in shown and "undone, outside its boundary: ci/x" in shown


def test_the_shortest_red_test_still_parts_two_long_builds():
    built = RunBuilder().start("build").add(session.AgentSpoke("."), after=HOUR).finish()
    built.start("test").finish("fail").start("build")
    assert re.search(r"build +·▇+·▇+ ", frame(built, since_ms=HOUR))


def test_a_turn_shows_its_tool_its_context_and_its_last_words():
    built = RunBuilder(warnings=("Edits are left out",)).start("build").request().prompt()
    built.add(session.AgentSpoke("Look"), session.AgentSpoke("ing"), session.ContextReported(50_000, 200_000))
    shown = frame(built.add(session.ToolStarted("t", "Edit", "[red]cli.py")))
    assert re.search(r"build  Edit \[red]cli.py +context 50.0k \(25%\)\n│ Looking", shown)
    assert "warning: Edits are left out" in shown
    assert "Edit [" not in frame(built.add(session.ToolFinished("t", True)))


def test_a_small_window_follows_the_current_one_of_many_phases():
    built = RunBuilder([CommandPhase(name=f"p{n}", command="true") for n in range(500)])
    for n in range(250):
        built.start(f"p{n}").finish()
    shown = frame(built.start("p250"), 39, 9, outputs={"p250": "one\ntwo"})
    assert "● p250" in shown and "249 later" in shown and "│ two" in shown


def test_a_merge_has_its_own_time_after_the_outcome():
    built = RunBuilder(merge="auto")
    assert re.search(r"merge +·+ +queued", frame(built))
    built.add(run.RunEnding("accepted", ""), run.MergeProgressed("checking", "pytest"))
    assert "merge  checking the result: pytest" in frame(built)
    assert re.search(r"✓ merge +·+▇+ +7.0s", frame(built.add(run.Merged("main", "d" * 40), after=7000)))


def test_a_crash_leaves_nothing_running_and_a_resume_adds_no_dead_time():
    built = RunBuilder().start("build")
    scene, summary = staged(built.records)
    assert "■ build" in bare(scene.final(abandoned(summary), 80))
    built.end("failed", after=HOUR).resume().start("build", resumed=True)
    assert staged(built.records)[0].trace.axis_ms == 3000


def test_the_board_leads_with_who_needs_a_person_and_never_clips_a_question():
    asked = run.QuestionAsked("q", "build", "permission", "Run: " + "x" * 300 + " END")
    runs = [
        replace(fold(Summary(), built.records), id=name)
        for name, built in {
            "over": RunBuilder().end("rejected", "tests are red"),
            "busy": RunBuilder().start("test"),
            "asks": RunBuilder().start("build").add(asked),
        }.items()
    ]
    shown = bare(overview(runs, START, 79, 23))
    assert re.search(r"2 live, 1 needs you.*END.*foundry answer asks.*busy.*tests are red", shown, re.DOTALL)
    assert shown.count("x") == 300
    cramped = bare(overview(runs, START, 39, 9))
    assert "foundry watch asks" in cramped and "Run:" not in cramped
