"""Phases side by side, on every screen."""

import re

import click
from msgspec.structs import replace

from foundry.events import phase, run, session
from foundry.events.spec import Plan
from foundry.events.values import Action
from foundry.projections.summary import summary_of
from foundry.projections.trace import trace_of
from foundry.views.live.frame import Scene
from foundry.views.live.overview import overview
from foundry.views.live_runs import news
from foundry.views.outcome import show
from foundry.views.preview import preview, show_preview
from foundry.views.retelling import Retelling
from foundry.views.timeline import Timeline
from tests.support.records import GROUPED, RUN, START, in_a_group
from tests.support.reports import page_of


def summary(built):
    return summary_of(trace_of(built.records))


def told(built, timeline):
    return click.unstyle("\n".join(line for record in built.records for line in timeline.lines(record)))


def frame(built, columns=100, rows=34):
    scene = Scene()
    scene.apply(built.records)
    outputs = {lane: f"tail of {file}" for lane, file in scene.output_files().items()}
    return click.unstyle(
        "\n".join(scene.frame(summary(built), columns, rows, outputs=outputs, hint="Ctrl-C"))
    )


def busy():
    built, lint, types, style, safety = in_a_group()
    built.add(*lint.launch("ruff"), *types.launch("mypy"))
    for member in (style, safety):
        built.add(*member.request(), *member.prompt())
        built.add(*member.does(session.ToolStarted("t1", "Read", f"{member.name}.py")))
    built.add(*safety.does(run.QuestionAsked("q1", "safety", "permission", "Read .env?")))
    return built, lint, types, style, safety


def rejected():
    built, lint, types, style, safety = in_a_group()
    long = "\n".join(f"error: line {n}" for n in range(99))
    built.add(*lint.launch("ruff"), *types.launch("mypy"), *types.exit(1, long))
    built.add(*lint.exit(0, "1 file fixed", rewrote=("a.py",)), *style.finish(), *safety.finish())
    built.add(
        *types.finish("fail", "exited 1", long), *lint.finish("fail", "it rewrote a.py", "1 file fixed")
    )
    return built.end("rejected", "lint and types failed")


def test_the_live_view_says_what_each_member_does_and_which_one_waits():
    shown = frame(busy()[0])
    assert re.findall(r"^([●?]) (\w+)", shown, re.MULTILINE) == [
        *(("●", name) for name in ("lint", "types", "style")),
        ("?", "safety"),
    ]
    for doing in ("lint  $ ruff\n│ tail of /out/lint.log", "types  $ mypy\n│ tail of /out/types.log"):
        assert doing in shown
    assert "style  Read style.py" in shown and "safety  waiting for an answer\n│ Read .env?" in shown


def test_the_bars_of_a_group_overlap():
    bars = re.findall(r"^[●?] \w+ +([·▇]+)", frame(busy()[0]), re.MULTILINE)
    assert len(bars) == 4 and len(set(bars)) == 1 and bars[0].count("▇") > 20


def test_a_small_window_holds_a_group():
    shown = frame(busy()[0], 39, 9).split("\n")
    assert len(shown) <= 9 and max(map(len, shown)) <= 39 and "safety  waiting for an answer" in shown


def test_lines_keep_their_members_apart_though_ids_collide():
    built, _, _, style, safety = busy()
    for member in (style, safety):
        built.add(*member.does(session.PermissionRequested("p", (Action("read", member.name),))))
    built.add(
        *style.does(session.RequestDecided("p", False)), *safety.does(session.ToolFinished("t1", False))
    )
    built.add(*safety.does(session.AgentSpoke("Hm")), *style.does(session.AgentSpoke("Fine")))
    built.add(*safety.does(session.TurnEnded("died"), run.Warned("slow")))
    built.add(phase.FeedbackSent("lint", "build", "red", also=("types",)))
    shown = told(built, Retelling())
    for line in (
        "phases: build, lint + types + style + safety, commit",
        "types   started in group checks",
        "style   denied: read style",
        "safety  failed: Read safety.py",
        "last said: Hm\n",
        "safety  warning: slow",
        "run     evidence of lint, types sent back to build",
    ):
        assert line in shown


def test_the_timeline_gives_each_failure_its_own_time_and_output():
    shown = told(rejected(), Timeline())
    assert re.search(r"types   types \(exit 1.*whole output: /out/types.log\n.*lint ", shown, re.DOTALL)
    assert "lint    lint (exit 0, but it rewrote a.py, 900ms)" in shown
    assert "types   failed in 9.0s\n" in shown and "lint    failed in 10s\n" in shown


def test_show_and_the_report_give_the_evidence_of_each_failed_member():
    shown, page = click.unstyle(show(summary(rejected()))), page_of(rejected())
    assert "Evidence\n  lint: it rewrote a.py\n    1 file fixed\n  types: exited 1\n" in shown
    assert "whole output: /out/types.log" in shown and "style (in checks)" in shown
    for name in ("lint", "types"):
        assert f"foundry show {RUN} {name}" in shown and f"See what happened in {name}" in page
    assert "lint: it rewrote a.py\n1 file fixed\n\ntypes: exited 1" in page


def test_the_report_draws_every_open_member_as_under_way_and_one_as_waiting():
    timeline = page_of(busy()[0]).partition("Timeline")[2].partition("legend")[0]
    assert re.findall(r'class="state (\w+)"', timeline) == ["running"] * 3 + ["waiting"]


def test_every_question_is_shown_with_the_command_that_answers_it():
    built, _, _, style, _ = busy()
    asking = summary(built.add(*style.does(run.QuestionAsked("q2", "style", "question", "Tabs?"))))
    drawn = click.unstyle("\n".join(overview([asking], START, 100, 20)))
    for screen in (news(asking), drawn, show(asking), page_of(built)):
        assert "--question q1 --approve" in screen and "--question q2 --approve TEXT" in screen
    assert "checks 2-5/6" in drawn and "style asks: Tabs?" in drawn


def test_a_dry_run_says_which_phases_run_at_once():
    spec = in_a_group()[0].records[0].event.spec
    shown = show_preview(preview(replace(spec, plan=Plan("checks", GROUPED[1:3]))))
    assert "group checks: at once with types" in shown and "group checks: at once with lint" in shown


def test_a_crashed_actor_is_a_warning_that_says_where_its_traceback_is():
    built, lint, *_ = in_a_group()
    built.add(*lint.does(run.ActorCrashed("phase:lint", "KeyError: 1", "/runs/crash-1.txt")))
    for said in (told(built, Timeline()), summary(built).warnings[0]):
        assert re.search("phase:lint met a bug in Foundry.*KeyError.*was rebuilt.*/runs/crash-1.txt", said)
