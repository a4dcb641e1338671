import msgspec
import pytest

from foundry.errors import UsageError
from foundry.events import phase, run, session
from foundry.events.spec import AskPhase
from foundry.projections.documents import Story
from foundry.projections.summary import story_of
from foundry.projections.trace import trace_of
from tests.support.records import HOUR, RunBuilder, repaired_run

RECORDS = repaired_run().records


def test_a_story_holds_its_own_rounds_and_turns_in_order():
    story = story_of(trace_of(RECORDS), "build")
    causes = [[turn.brief.cause for turn in each.steps] for each in story.rounds]
    assert causes == [["task", "boundary"], ["feedback"]]
    turn = story.rounds[0].steps[0]
    assert (turn.prompt, turn.reply, turn.undone[0].path) == ("Add the flag", "Done", "ci/x")
    assert [(span.ok, span.ended_at - span.started_at) for span in turn.tools] == [
        (True, 1000),
        (False, 5000),
    ]
    assert [(each.allowed, each.by, each.reason) for each in turn.decisions] == [(False, "person", "not yet")]
    assert msgspec.json.decode(msgspec.json.encode(story), type=Story) == story


def test_a_round_goes_on_across_a_crash_without_the_dead_time():
    built = RunBuilder().start("build").request().prompt().add(session.ToolStarted("t", "Read"))
    wind_down = session.ToolFinished("t", False), phase.PhaseFinished("build", "fail", stopped=True)
    built.end("failed", wind_down=wind_down, after=HOUR).resume().start("build", resumed=True).turn().finish()
    (only,) = story_of(trace_of(built.records), "build").rounds
    span = only.steps[0].tools[0]
    assert (len(only.steps), only.verdict.status, span.ended_at) == (2, "success", span.started_at)


def test_an_ask_phase_tells_its_question_and_answer():
    built = RunBuilder([AskPhase(name="ok", question="Ship?")]).start("ok")
    built.add(run.QuestionAsked("q", "ok", "phase", "Ship?"), run.QuestionAnswered("q", True, "go"))
    (step,) = story_of(trace_of(built.records), "ok").rounds[0].steps
    assert (step.text, step.allowed, step.reason) == ("Ship?", True, "go")


def test_an_unknown_phase_is_refused_with_the_names_there_are():
    with pytest.raises(UsageError, match="build, test, commit"):
        story_of(trace_of(RECORDS), "biuld")
