import re
import subprocess
import sys

import click
import pytest

from foundry.events import phase, run
from foundry.projections import fold
from foundry.projections.summary import Summary, abandoned, story_of
from foundry.projections.trace import trace_of
from foundry.views import text
from foundry.views.outcome import banner, show
from foundry.views.retelling import Retelling
from foundry.views.story import show_phase
from foundry.views.tables import run_table, table
from foundry.views.timeline import MergeTimeline, Timeline
from tests.support.records import CLEAN, HOUR, RUN, START, RunBuilder, repaired_run


def told(records, detailed=False):
    timeline = Retelling(everything=True) if detailed else Timeline()
    return "\n".join(line for record in records for line in timeline.lines(record))


def test_hostile_text_stays_text_on_every_screen_at_every_point():
    records = repaired_run(lambda words: f"{words}\x1b[5m\x1b]0;x\x07\u202e\r[/bold]").records
    screens = [told(records), told(records, detailed=True)]
    for cut in range(1, len(records) + 1):
        summary = fold(Summary(), records[:cut])
        screens += [banner(summary), show(summary), run_table([summary], START)]
        screens += [
            show_phase(story_of(trace_of(records[:cut]), name)) for name in ("build", "test", "commit")
        ]
    everything = "\n".join(screens)
    assert "[/bold]" in everything
    assert "\x1b[5m" not in everything
    assert not set(click.unstyle(everything)) & set("\x1b\x07\u202e\r")


def test_the_timeline_tells_a_failure_once_with_its_evidence():
    lines = click.unstyle(told(repaired_run().records)).splitlines()
    first = lines.index("  0:26  test    started")
    assert lines[first + 1 : first + 6] == [
        "  0:27  test    pytest -q (exit 1, 900ms)",
        "                  FAILED test_cli.py::test_verbose",
        "                  1 failed, 8 passed",
        "  0:28  test    failed in 2.0s",
        "  0:29  test    evidence sent back to build",
    ]


def test_the_timeline_cuts_long_evidence_and_keeps_its_end():
    built = RunBuilder().start("test").command(1, "\n".join(f"line {n}" for n in range(100)))
    shown = told(built.records)
    assert "(93 more lines)" in shown
    assert shown.endswith("line 99")


@pytest.mark.parametrize(
    "failure",
    [
        "not ok 1 - adds",
        "E   assert 1 == 2",
        "--- FAIL: TestAdd (0.00s)",
        "error[E0308]: mismatched types",
        "a.ts(1,1): error TS2322: wrong",
        "  \u2716 adds (1ms)",
        "TypeError: x is not a function",
    ],
)
def test_cut_evidence_keeps_the_first_failure_and_names_the_whole_output(failure):
    passes, table = [f"ok {n} - handles an error" for n in range(90)], ["# errors.js | 100"] * 200
    output = "\n".join([*passes, failure, "  the reason", *table, "# end"])
    built = RunBuilder().add(run.ProcessStarted(7, "", ("make",), "setup", output="/logs/001.log"))
    built.add(
        run.ProcessEnded(7, 1), phase.CommandFinished(None, "setup", "setup", "make", 1, output, "", 1, CLEAN)
    )
    built.add(run.RunFinished("failed", "setup failed"))
    for screen in (told(built.records), show(fold(Summary(), built.records))):
        for kept in (failure, "the reason", "# end", "whole output: /logs/001.log"):
            assert kept in screen
        assert screen.count("errors.js") < 24


@pytest.mark.parametrize(
    ("stages", "combined", "how"),
    [
        ([], False, ""),
        (["combining"], True, ", combined, with no check to run"),
        (["combining", "checking"], True, ", combined and checked again"),
        (["checking"], False, ", checked again"),
    ],
)
def test_a_merge_claims_only_the_checks_that_it_ran(stages, combined, how):
    built = repaired_run().add(run.MergeRequested(), run.MergeProgressed("checking"), run.MergeRefused("red"))
    built.add(run.MergeRequested(), *map(run.MergeProgressed, stages), run.Merged("main", "c" * 40, combined))
    assert fold(Summary(), built.records).merge_detail == f"Merged into main at cccccccccc{how}"
    assert click.unstyle(told(built.records)).endswith(f"merged into main at cccccccccc{how}")


def test_a_merge_is_told_on_its_own_clock_and_without_the_request():
    built = repaired_run()
    before = len(built.records)
    built.add(run.MergeRequested(), after=HOUR).add(run.Merged("main", "c" * 40), after=2000)
    timeline = MergeTimeline()
    lines = [timeline.lines(record) for record in built.records][before:]
    assert [click.unstyle(line) for each in lines for line in each] == [
        "  0:02  merge  merged into main at cccccccccc"
    ]


def test_show_tells_a_phase_that_waits_or_was_stopped_from_one_that_runs_or_failed():
    built = RunBuilder().start("build").add(run.QuestionAsked("q1", "build", "permission", "Push?"))
    summary = fold(Summary(), built.records)
    waiting, crashed = click.unstyle(show(summary)), click.unstyle(show(abandoned(summary)))
    assert "build (needs you)  running" in waiting
    assert "Next\n  foundry answer" in waiting
    assert "build (stopped)  fail" in crashed
    assert "fix the cause" not in crashed


def test_the_detailed_timeline_numbers_every_record():
    records = repaired_run().records
    numbers = re.findall(r"^ *(\d+) +\d+:\d\d ", click.unstyle(told(records, detailed=True)), re.MULTILINE)
    assert numbers == [str(record.seq) for record in records]


@pytest.mark.parametrize(
    ("built", "commands"),
    [
        (repaired_run(), ["merge", "resume", "discard"]),
        (repaired_run(merge="never"), ["show", "resume", "discard"]),
        (repaired_run().add(run.Merged("main", "d" * 40)), []),
        (RunBuilder().end("accepted", wind_down=[run.WorktreeRemoved()]), ["resume"]),
        (RunBuilder().end("rejected"), ["resume", "resume", "discard"]),
        (RunBuilder().end("killed"), ["resume", "resume", "discard"]),
        (RunBuilder().end("failed").add(run.DiscardRequested(), run.WorktreeRemoved()), []),
        (RunBuilder().add(run.QuestionAsked("q", "build", "phase", "Ship?")), ["answer", "answer"]),
    ],
)
def test_the_banner_offers_only_commands_that_fit(built, commands):
    offered = re.findall(rf"foundry (\w+) {RUN}", banner(fold(Summary(), built.records)))
    assert offered == ["show", *commands]


def test_show_leads_a_rejection_with_its_evidence():
    built = RunBuilder().start("build").turn(usage=None).finish("fail", evidence="FAILED test_x")
    shown = click.unstyle(show(fold(Summary(), built.end("rejected", "build failed").records)))
    assert shown.startswith("Rejected: Add a --verbose flag\n  build failed\n\nEvidence\n  FAILED test_x\n")
    assert re.search(r"build +fail +1 +5.0s +sonnet +unreported", shown)


def test_show_names_removed_tests_with_their_reasons():
    assert "test_quiet: obsolete" in show(fold(Summary(), repaired_run().records))


def test_a_phase_is_shown_with_its_output_and_file():
    shown = show_phase(story_of(trace_of(repaired_run().records), "test"))
    assert shown.count("1 failed, 8 passed") == 1
    assert "/out/1.log" in shown


@pytest.mark.parametrize("columns", [50, 80, 120])
def test_screens_fit_the_terminal_and_keep_ids_whole(monkeypatch, columns):
    monkeypatch.setattr(text, "terminal_width", lambda: columns)
    listed = run_table([fold(Summary(), RunBuilder(request="日本語 " * 40).records)], START + HOUR)
    shown = show(fold(Summary(), RunBuilder(request="word " * 40).end("failed", "why " * 60).records))
    lines = click.unstyle(f"{listed}\n{shown.partition('Next')[0]}").splitlines()
    assert max(map(text.width, lines)) <= columns
    assert RUN in listed


def test_a_piped_table_is_not_clipped():
    assert "x" * 500 in table(["A"], [["x" * 500]])


def test_views_import_nothing_slow():
    code = (
        "import sys, foundry.views.outcome, foundry.views.timeline, foundry.views.story; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rich", "jinja2", "trio", "pykka", "psutil"} & set(loaded)


def test_a_failed_step_is_told_in_plain_words_with_the_way_on():
    built = RunBuilder().add(run.StepFailed("PrepareWorktree", "disk full")).end("failed", "disk full")
    built.add(run.StepFailed("RemoveWorktree", "busy"))
    shown = told(built.records) + banner(fold(Summary(), built.records))
    assert "could not prepare the worktree" in shown and "could not remove the worktree: busy" in shown
    assert "fix the cause, then resume" in shown and not re.search(r"\wWorktree", click.unstyle(shown))
