"""Phases side by side: each member's events are its own, however they interleave."""

from hypothesis import given, seed
from hypothesis import strategies as st
from msgspec.structs import replace

from foundry.events import phase, run, session
from foundry.events.spec import Budget
from foundry.events.values import Action, Checkpoint, GateResult, Usage
from foundry.projections.dumps import dump
from foundry.projections.summary import story_of, summary_of
from foundry.projections.trace import trace_of
from tests.support.records import EDITED, SPENT, in_a_group


def summary(built):
    return summary_of(trace_of(built.records))


def by_name(built, field):
    return {each.name: getattr(each, field) for each in summary(built).phases}


def review(member, model, usd, allowed):
    """Both reviewers use the same ids, and each loses a turn and recovers its spend."""
    return [
        *member.request(),
        *member.prompt(model),
        *member.does(
            session.AgentSpoke(f"{member.name} looks"),
            session.ToolStarted("t1", "Read", f"{member.name}.py"),
            session.PermissionRequested("p1", (Action("read", f"{member.name}.py"),)),
            session.RequestDecided("p1", allowed),
            session.ToolFinished("t1", allowed, member.name),
            session.TurnEnded("died"),
        ),
        *member.request(interrupted=True),
        *member.does(session.UsageReported(Usage(10, usd=usd), recovered=True)),
        *member.prompt(model),
        *member.does(
            session.UsageReported(Usage(1, usd=usd)),
            session.TurnEnded("completed", member.name),
            phase.EnvelopeParsed(member.name, {"summary": member.name}),
        ),
        *member.finish("success" if allowed else "fail", evidence="" if allowed else "unsafe"),
    ]


def scripts():
    built, lint, types, style, safety = in_a_group()
    return built, [
        [*lint.launch("ruff"), *lint.exit(1, "E501"), *lint.finish("fail", "exited 1", "E501")],
        [*types.launch("mypy"), *types.exit(0), *types.finish()],
        review(style, "haiku", 1.0, allowed=True),
        review(safety, "opus", 8.0, allowed=False),
    ]


IN_TURN = [number for number, script in enumerate(scripts()[1]) for _ in script]


def interleaved(order):
    built, members = scripts()
    return built.add(*(members[number].pop(0) for number in order), after=0).end("rejected")


@seed(1)
@given(st.permutations(IN_TURN))
def test_no_interleaving_changes_a_members_cost_status_or_story(order):
    shuffled, plain = trace_of(interleaved(order).records), trace_of(interleaved(IN_TURN).records)
    assert summary_of(shuffled) == summary_of(plain)
    for name in plain.phases:
        assert story_of(shuffled, name) == story_of(plain, name)


def test_each_member_has_its_own_row_session_and_calls():
    built = interleaved([*[2, 3] * IN_TURN.count(2), *[0, 1] * IN_TURN.count(0)])
    rows = [
        (p.name, p.group, p.status, p.model, p.usage, p.failed_output) for p in summary(built).phases[1:5]
    ]
    assert rows == [
        ("lint", "checks", "fail", None, None, "/out/lint.log"),
        ("types", "checks", "success", None, None, ""),
        ("style", "checks", "success", "haiku", Usage(11, usd=2.0), ""),
        ("safety", "checks", "fail", "opus", Usage(11, usd=16.0), ""),
    ]
    assert {(row["id"], *row["phases"]) for row in dump("sessions", built.records)} == {
        (f"s-{name}", name) for name in ("build", "style", "safety")
    }
    tools = dump("tools", built.records)
    assert {(row["phase"], row["output"], row["ok"]) for row in tools} == {
        ("style", "style", True),
        ("safety", "safety", False),
    }
    requests = [built.records[row["turn"] - 1].event for row in tools]
    assert [(type(each), each.phase) for each in requests] == [
        (phase.TurnRequested, t["phase"]) for t in tools
    ]


def test_a_rejection_holds_the_evidence_of_every_failed_member():
    run = summary(interleaved(IN_TURN))
    assert (run.evidence, run.failed_output) == ("lint: exited 1\nE501\n\nsafety\nunsafe", "/out/lint.log")


def test_a_member_that_failed_before_a_resume_keeps_its_evidence_and_its_time():
    built, lint, types, style, safety = in_a_group()
    built.add(*lint.finish("fail", "exited 1", "E501"), *style.finish(), *safety.finish())
    built.end("killed", wind_down=types.finish("fail", stopped=True)).resume()
    assert summary(built).evidence == ""
    built.add(*types.start(resumed=True), *types.finish()).end("rejected")
    assert summary(built).evidence == "E501"
    assert (by_name(built, "duration_ms")["lint"], by_name(built, "duration_ms")["types"]) == (1003, 5002)
    assert by_name(built, "attempts")["types"] == 1


def test_a_member_that_rewrote_files_has_failed_output_though_it_exits_0():
    built, lint, *_ = in_a_group()
    built.add(*lint.launch("ruff"), *lint.exit(0, rewrote=("a.py",)), *lint.finish("fail"))
    assert by_name(built, "failed_output")["lint"] == "/out/lint.log"


def test_only_the_member_that_rewrote_files_has_a_diff():
    built, lint, _, style, _ = in_a_group()
    rewritten = Checkpoint("t2", EDITED.head)
    built.add(replace(lint.exit(0, rewrote=("a.py",))[-1], checkpoint=rewritten))
    phases = trace_of(built.add(*style.does(phase.WritesChecked("style", rewritten))).records).phases
    assert (phases["lint"].changes, phases["style"].changes) == ([("t1", "t2")], [])


def test_the_end_of_a_turn_leaves_the_question_of_another():
    built, _, _, style, safety = in_a_group()
    for member in (style, safety):
        built.add(
            *member.request(), *member.does(run.QuestionAsked(member.name, member.name, "question", "?"))
        )
    assert [each.id for each in summary(built).pending] == ["style", "safety"]
    built.add(*safety.does(session.TurnEnded("died")))
    assert [each.id for each in summary(built).pending] == ["style"]


def test_feedback_to_a_member_queues_its_whole_group():
    built = interleaved(IN_TURN).resume().add(phase.FeedbackSent("commit", "safety", "look again"))
    assert list(by_name(built, "status").values()) == ["success", *["queued"] * 5]


def test_late_spend_goes_to_the_turn_that_it_is_addressed_to():
    built, _, _, style, safety = in_a_group()
    built.add(*style.request(), *style.prompt(), *style.does(session.TurnEnded("completed")), *style.finish())
    built.add(*safety.request(), *safety.prompt())
    built.add(*style.does(session.UsageReported(SPENT, late_from="reviewer")))
    assert (by_name(built, "usage")["style"], by_name(built, "usage")["safety"]) == (SPENT, None)


def test_turns_that_are_open_side_by_side_are_not_taken_for_lost_spend():
    built, _, _, style, safety = in_a_group(budget=Budget(usd=5))
    built.add(*style.request(), *style.prompt(), *safety.request(), *safety.prompt())
    assert summary(built).warnings == ()
    assert "went unreported" in summary(built.add(*style.does(session.TurnEnded("completed")))).warnings[0]


def test_a_gate_run_names_the_request_of_its_own_turn():
    built, _, _, style, safety = in_a_group()
    seq = built.add(*style.request()).records[-1].seq
    built.add(*safety.request(), *style.does(phase.GatesRun("style", (GateResult("g", True, ()),), EDITED)))
    assert [(row["phase"], row["turn"]) for row in dump("gates", built.records)] == [("style", seq)]
