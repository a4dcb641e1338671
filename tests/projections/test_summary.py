import msgspec
import pytest

from foundry.events import phase, run, session
from foundry.events.run import OWNER_GONE
from foundry.events.spec import CommandPhase, Fork, Inherited, Price
from foundry.events.values import DiffStat, Usage
from foundry.projections import fold
from foundry.projections.summary import Summary, abandoned
from tests.support.records import CLEAN, COMMITTED, HOUR, SPENT, RunBuilder, repaired_run

RECORDS = repaired_run().records
STOPPED = phase.PhaseFinished("build", "fail", stopped=True)


def summary_of(built):
    return fold(Summary(), built.records)


def statuses(summary):
    return [each.status for each in summary.phases]


def test_the_document_of_a_repaired_run():
    document = msgspec.json.decode(msgspec.json.encode(fold(Summary(), RECORDS)))
    assert list(document)[:13] == [
        *("id", "status", "outcome_detail", "pipeline", "request", "branch", "worktree", "merged"),
        *("duration_ms", "warnings", "pending", "usage", "phases"),
    ]
    assert document["usage"] == {
        "input_tokens": 3000,
        "output_tokens": 600,
        "cache_read_tokens": 0,
        "cache_write_tokens": 0,
        "credits": None,
        "usd": 0.75,
        "complete": True,
    }
    keys = ("name", "kind", "status", "attempts", "duration_ms", "model")
    assert [tuple(each[key] for key in keys) for each in document["phases"]] == [
        ("build", "agent", "success", 3, 31_000, "sonnet"),
        ("test", "command", "success", 2, 4000, None),
        ("commit", "commit", "success", 1, 2000, None),
    ]
    assert document["phases"][0]["gates"][0]["checks"] == [{"item": "cli.py", "ok": True, "note": "modified"}]
    assert (document["status"], document["commit"], document["evidence"]) == ("accepted", COMMITTED.head, "")


def test_results_taken_along_the_way_equal_the_folds_of_those_prefixes():
    follower = Summary()
    seen = [follower.result()] + [fold(follower, [record]) for record in RECORDS]
    assert seen == [fold(Summary(), RECORDS[:cut]) for cut in range(len(RECORDS) + 1)]


@pytest.mark.parametrize("cut", range(1, len(RECORDS)))
def test_an_abandoned_run_reads_as_its_sweep_leaves_it(cut):
    built = repaired_run().cut(cut)
    before = summary_of(built)
    wind_down = []
    for each in before.phases:
        if each.status == "running":
            wind_down += [session.TurnEnded("interrupted")] if each.agent else []
            wind_down.append(phase.PhaseFinished(each.name, "fail", "stopped", stopped=True))
    after = summary_of(built.end("failed", OWNER_GONE, wind_down, after=HOUR))
    assert abandoned(before) == after == abandoned(after)
    assert not {"running", "queued"} & set(statuses(after))


def test_an_abandoned_run_whose_kill_was_recorded_is_killed():
    built = RunBuilder().start("build").add(run.RunEnding("killed", "By a person"))
    assert abandoned(summary_of(built)).status == "killed"


def test_time_spent_dead_is_not_counted():
    built = RunBuilder().start("build").request().end("failed", wind_down=[STOPPED], after=HOUR)
    built.resume().start("build", resumed=True).end("killed", wind_down=[STOPPED], after=7000)
    summary = summary_of(built.add(run.DiscardRequested(), after=HOUR))
    assert (summary.duration_ms, summary.phases[0].duration_ms) == (11_000, 8000)


def test_a_clock_that_is_set_back_takes_no_time_away():
    built = RunBuilder().start("build").add(run.Warned("x"), after=-HOUR).finish()
    assert summary_of(built).phases[0].duration_ms == 1000


def test_a_resume_queues_what_was_skipped():
    built = RunBuilder().start("build").finish().end("killed", "Stopped")
    assert statuses(summary_of(built)) == ["success", "skipped", "skipped"]
    summary = summary_of(built.resume())
    assert (summary.status, summary.outcome_detail) == ("running", "")
    assert statuses(summary) == ["success", "queued", "queued"]


def test_feedback_queues_phases_again_and_the_last_failure_is_the_evidence():
    built = RunBuilder().start("build").finish().start("test").finish("fail", evidence="red")
    built.add(phase.FeedbackSent("test", "build", "red"))
    assert statuses(summary_of(built)) == ["queued"] * 3
    summary = summary_of(built.start("build").finish("fail", evidence="gate").end("rejected"))
    assert (statuses(summary), summary.evidence) == (["fail", "skipped", "skipped"], "gate")


def test_a_run_waits_while_a_question_is_open():
    built = RunBuilder().start("build").add(run.QuestionAsked("q", "build", "question", "Which?"))
    summary = summary_of(built)
    assert (summary.status, [each.text for each in summary.pending]) == ("waiting", ["Which?"])
    assert summary_of(built.add(run.QuestionAnswered("q", True))).status == "running"


def test_denials_interruptions_and_resumed_rounds_are_not_attempts():
    built = RunBuilder().start("build").turn().turn("denied").turn("gates").request("gates", interrupted=True)
    built.finish().start("test").start("test", resumed=True)
    assert [each.attempts for each in summary_of(built).phases] == [2, 1, 0]


def test_spend_that_was_never_reported_is_null():
    assert summary_of(RunBuilder().start("build").turn(usage=None)).usage is None


@pytest.mark.parametrize(
    ("second_turn", "complete"),
    [
        ({}, True),
        ({"ending": "error"}, True),
        ({"usage": None}, False),
        ({"ending": "died"}, False),
        ({"usage": Usage(1, complete=False)}, False),
    ],
)
def test_spend_is_complete_only_if_every_turn_told_all(second_turn, complete):
    assert summary_of(RunBuilder().start("build").turn().turn(**second_turn)).usage.complete is complete


def test_a_turn_that_was_never_prompted_leaves_no_gap():
    built = RunBuilder().start("build").turn().request().add(session.TurnEnded("died"))
    assert summary_of(built).usage == SPENT


def test_recovered_spend_closes_the_gap_of_the_interrupted_turn_only():
    built = RunBuilder().start("build").turn(usage=None, ending="interrupted").request(interrupted=True)
    assert summary_of(built.add(session.UsageReported(SPENT, recovered=True))).usage == SPENT
    assert not summary_of(built.prompt().add(session.TurnEnded("completed"))).usage.complete


def test_dollars_for_part_of_the_spend_do_not_pass_for_the_whole():
    built = RunBuilder(prices={"sonnet": Price(3, 15)}).start("build").turn(usage=Usage(1_000_000))
    assert summary_of(built).usage.usd == 3
    summary = summary_of(built.turn(usage=Usage(5), model="unpriced"))
    assert (summary.usage.usd, summary.partial_usd, summary.phases[0].usage.usd) == (None, 3, None)


def test_each_warning_is_given_once():
    built = RunBuilder([CommandPhase(name="lint", command="x", optional=True)], warnings=("dirty",))
    outside = phase.WritesChecked("lint", CLEAN, outside=("notes.md",))
    built.add(run.Warned("dirty"), outside, outside).start("lint").finish("fail", "exit 1").end("accepted")
    summary = summary_of(built.add(run.Notified("accepted", ("no display", "no display"))))
    assert statuses(summary) == ["fail"]
    assert summary.warnings == (
        "dirty",
        "Could not notify: no display",
        "Changed in your checkout during an agent's turn, and left alone: notes.md",
        "Optional phase lint failed: exit 1",
    )


def test_a_fork_keeps_inherited_verdicts_and_none_of_their_cost():
    fork = Fork("run_parent", "test", CLEAN, (Inherited("build", True, CLEAN, {"summary": "Built"}),))
    summary = summary_of(RunBuilder(fork=fork))
    build = summary.phases[0]
    assert (build.status, build.attempts, build.usage, build.reused) == ("success", 0, None, True)
    assert summary.parent == "run_parent"


def test_a_merge_after_the_finish_keeps_the_path_and_the_diffstat():
    built = repaired_run().add(run.MergeRefused("dirty"), run.Merged("main", "d" * 40), run.WorktreeRemoved())
    summary = summary_of(built)
    assert (summary.merged, summary.worktree_removed, summary.discarded) == (True, True, False)
    assert (summary.worktree, summary.diffstat) == (f"/worktrees/{summary.id}", DiffStat(2, 14, 3))
