"""Forged logs, one for each thing that `replay --verify` checks."""

import pytest
from msgspec.structs import replace

from foundry.events import phase as phases
from foundry.events import run as runs
from foundry.events import session as sessions
from foundry.events import spec
from foundry.events.queue import RunDequeued
from foundry.events.values import Action, Change, Check, Checkpoint, GateResult
from foundry.host.effects import with_address
from foundry.rules.audit import first_disagreement
from tests.support.simulation import Simulation, run_spec

PIPELINE = (
    spec.AgentPhase(name="build", agent="builder", gates=(spec.Gate("changes_made"),)),
    spec.CommandPhase(name="test", command="test"),
    spec.AskPhase(name="approve", question="Well?"),
    spec.CommitPhase(name="commit", message="Change"),
)


@pytest.fixture
def honest():
    return Simulation(run_spec(*PIPELINE)).play().records


def at(records, kind):
    return next(index for index, record in enumerate(records) if isinstance(record.event, kind))


def altered(records, kind, **fields):
    index = at(records, kind)
    return [
        *records[:index],
        replace(records[index], event=replace(records[index].event, **fields)),
        *records[index + 1 :],
    ]


def renumbered(records):
    return [replace(record, seq=seq) for seq, record in enumerate(records, 1)]


def inserted(records, index, *events, actor="run"):
    address = records[min(index, len(records) - 1)].event
    forged = [replace(records[0], actor=actor, event=with_address(event, address)) for event in events]
    return renumbered([*records[:index], *forged, *records[index:]])


def assert_caught(records, event, reason):
    found = first_disagreement(records)
    assert found and found.event == event and reason in found.reason, found


def test_an_honest_log_passes_and_so_does_each_prefix(honest):
    assert [first_disagreement(honest[:end]) for end in range(1, len(honest) + 1)] == [None] * len(honest)


def test_other_wording_is_no_disagreement(honest):
    reworded = altered(
        altered(honest, sessions.PromptSent, text="other"), phases.PhaseFinished, detail="other"
    )

    assert first_disagreement(reworded) is None


def test_a_gap_a_repeat_and_a_stranger(honest):
    assert first_disagreement(honest[:3] + honest[4:]).reason == "event 4 is missing"
    assert first_disagreement(honest[:3] + honest[2:]).reason == "event 3 comes twice"
    assert "belongs to run_2" in first_disagreement([honest[0], replace(honest[1], run="run_2")]).reason
    assert "begins with run_started" in first_disagreement(renumbered(honest[1:])).reason


RED = (GateResult("changes_made", False, (Check("item", False),)),)


@pytest.mark.parametrize(
    ("kind", "fields", "reason"),
    [
        (phases.GatesRun, {"results": RED}, "without green gates"),
        (phases.GatesRun, {"results": ()}, "without green gates"),
        (phases.CommandFinished, {"exit_code": 1}, "without a clean exit"),
        (runs.QuestionAnswered, {"approved": False}, "without a person's approval"),
        (phases.CommitAttempted, {"outcome": "refused"}, "without a commit"),
    ],
)
def test_a_success_without_its_evidence(honest, kind, fields, reason):
    assert_caught(altered(honest, kind, **fields), "phase_finished", reason)


def test_a_success_with_no_turn_or_no_envelope(honest):
    finish = at(honest, phases.PhaseFinished)
    for kind, reason in [
        (phases.TurnRequested, "a completed turn"),
        (phases.WritesChecked, "a clean boundary"),
        (phases.EnvelopeParsed, "an envelope"),
    ]:
        assert_caught(renumbered(honest[: at(honest, kind)] + honest[finish:]), "phase_finished", reason)


def test_a_gate_that_passed_against_its_evidence(honest):
    assert_caught(
        altered(honest, phases.GatesRun, results=(replace(RED[0], passed=True),)), "gates_run", "failed check"
    )


def test_an_acceptance_that_skips_phases(honest):
    forged = inserted(honest, at(honest, phases.PhaseFinished) + 1, runs.RunEnding("accepted", ""))

    assert_caught(forged, "run_ending", "test had not succeeded")


def test_work_after_a_kill(honest):
    kill = runs.RunEnding("killed", "")

    assert_caught(
        inserted(honest, at(honest, phases.PhaseStarted), kill, actor="supervisor"), "phase_started", "killed"
    )
    # The step that was under way may still report. The one after it may not.
    assert_caught(
        inserted(honest, at(honest, phases.TurnRequested), kill, actor="supervisor"),
        "session_opened",
        "rules call for",
    )


def test_a_second_finish(honest):
    index = at(honest, phases.PhaseFinished)

    assert_caught(inserted(honest, len(honest), honest[-1].event), "run_finished", "had finished as accepted")
    assert_caught(inserted(honest, index, honest[index].event), "phase_finished", "was not running")


def test_a_finish_with_a_process_left(honest):
    forged = inserted(honest, len(honest) - 1, runs.ProcessStarted(7, "identity", ("sleep",), "agent"))

    assert_caught(forged, "run_finished", "before its processes had ended")


def test_a_resume_of_a_merged_run(honest):
    merged = inserted(honest, len(honest), runs.Merged("main", "commit"), actor="supervisor")
    forged = inserted(merged, len(merged), runs.RunResumed(spec.Budget(), True), actor="supervisor")

    assert_caught(forged, "run_resumed", "is merged")


def test_a_turn_in_the_queue_for_a_run_that_is_not_queued(honest):
    assert_caught(inserted(honest, 1, RunDequeued(), actor="supervisor"), "run_dequeued", "not queued")


def test_decisions_that_the_rules_would_not_make(honest):
    undone = altered(honest, phases.WritesChecked, undone=(Change("ci", "modified"),))
    assert_caught(undone, "envelope_parsed", "cause boundary")

    gave_up = altered(honest, sessions.TurnEnded, reply='{"status": "fail", "summary": "no"}')
    assert_caught(gave_up, "envelope_parsed", "status fail")

    assert_caught(altered(honest, phases.PhaseStarted, phase="test"), "phase_started", "phase build")

    write = sessions.PermissionRequested("r", (Action("write", "/checkout/a.txt"),))
    allowed = inserted(honest, at(honest, sessions.TurnEnded), write, sessions.RequestDecided("r", True))
    assert_caught(allowed, "request_decided", "allowed False")


def test_an_event_that_bears_another_round_s_address(honest):
    assert_caught(altered(honest, phases.CommandFinished, round=1), "command_finished", "round 2")
    assert_caught(altered(honest, sessions.TurnEnded, turn=2), "turn_ended", "no turn was under way")


CHECKED = (
    spec.CommandPhase(name="lint", command="lint", named="lint"),
    spec.AgentPhase(name="build", agent="builder"),
)


def test_only_checked_content_lands():
    honest = Simulation(run_spec(*CHECKED, merge="auto", proof=spec.ProofSettings())).play().records
    recheck = next(n for n, each in enumerate(honest) if getattr(each.event, "purpose", "") == "recheck")
    assert first_disagreement(honest) is None

    unchecked = renumbered(honest[:recheck] + honest[recheck + 1 :])
    assert_caught(unchecked, "commit_attempted", "on which lint had not passed")
    swapped = altered(honest, phases.CommitAttempted, checkpoint=Checkpoint("other", "commit"))
    assert_caught(swapped, "commit_attempted", "other content")
    assert_caught(altered(honest, runs.Merged, combined=True), "merged", "before the checks had run")


def test_a_stored_run_passes_that_kept_a_command_s_result_over_an_edit_before_its_resume():
    """Earlier releases did not run the command again, as today's rules would."""
    simulation = Simulation(run_spec(spec.CommandPhase(name="test", command="test")))
    killed = runs.RunEnding("killed", "a person")
    simulation.play(
        stop=lambda: killed if isinstance(simulation.records[-1].event, phases.CommandFinished) else None
    )
    edited = Checkpoint("edited", "base")
    simulation.resume()
    for event in (
        runs.ProgramsChecked("agents"),
        runs.WorktreeReady(edited, created=False),
        runs.ProgramsChecked("commands"),
        phases.PhaseStarted("test", edited, resumed=True, round=1),
        phases.PhaseFinished("test", "success", "`test` passed", round=1),
    ):
        simulation.record(event, "run")

    assert first_disagreement(simulation.records) is None
