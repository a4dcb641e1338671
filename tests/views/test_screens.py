import re
import subprocess
import sys

import click
import pytest

from foundry.events import run
from foundry.projections.base import fold
from foundry.projections.story import PhaseStory
from foundry.projections.summary import Summary
from foundry.views import text
from foundry.views.listing import run_table, table
from foundry.views.outcome import banner, show
from foundry.views.retelling import Retelling
from foundry.views.story import show_phase
from foundry.views.timeline import Timeline
from tests.support.records import HOUR, RUN, START, RunBuilder, repaired_run


def told(records, detailed=False):
    timeline = Retelling(everything=True) if detailed else Timeline()
    return "\n".join(line for record in records for line in timeline.lines(record))


def test_hostile_text_stays_text_on_every_screen_at_every_point():
    records = repaired_run(lambda words: f"{words}\x1b[5m\x1b]0;x\x07\u202e\r[/bold]").records
    screens = [told(records), told(records, detailed=True)]
    for cut in range(len(records) + 1):
        summary = fold(Summary(), records[:cut])
        screens += [banner(summary), show(summary), run_table([summary], START)]
        screens += [show_phase(fold(PhaseStory(name), records[:cut])) for name in ("build", "test", "commit")]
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


def test_the_detailed_timeline_numbers_every_record():
    records = repaired_run().records
    numbers = re.findall(r"^ *(\d+) +\d+:\d\d ", click.unstyle(told(records, detailed=True)), re.MULTILINE)
    assert numbers == [str(record.seq) for record in records]


@pytest.mark.parametrize(
    ("built", "commands"),
    [
        (repaired_run(), ["merge", "discard"]),
        (repaired_run(merge="never"), ["discard"]),
        (repaired_run().add(run.Merged("main", "d" * 40)), []),
        (RunBuilder().end("accepted", wind_down=[run.WorktreeRemoved()]), []),
        (RunBuilder().end("rejected"), ["discard"]),
        (RunBuilder().end("killed"), ["resume", "discard"]),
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
    assert shown.startswith(f"Rejected  {RUN}\n  build failed\n\nEvidence\n  FAILED test_x\n")
    assert re.search(r"build +fail +1 +5.0s +sonnet +unreported", shown)


def test_show_names_removed_tests_with_their_reasons():
    assert "test_quiet: obsolete" in show(fold(Summary(), repaired_run().records))


def test_a_phase_is_shown_with_its_output_and_file():
    shown = show_phase(fold(PhaseStory("test"), repaired_run().records))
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
