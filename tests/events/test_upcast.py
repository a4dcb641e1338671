"""The events that 0.1.0 stored get their round and turn as they are read."""

from itertools import groupby
from pathlib import Path

import pytest
from msgspec.structs import replace

from foundry import History
from foundry.events.export import read_export
from foundry.events.phase import PhaseStarted, TurnRequested
from foundry.events.record import tag_of
from foundry.events.run import Warned
from foundry.events.session import PromptSent, UsageReported
from foundry.events.upcast import Upcaster
from foundry.events.values import Usage
from tests.golden.restoring import restore

GOLDEN = Path(__file__).parents[1] / "golden"
OF_NO_ROUND = {
    *("run_started", "run_resumed", "run_owned", "run_ending", "run_halted", "run_finished", "notified"),
    *("programs_checked", "worktree_ready", "feedback_sent", "command_settled"),
    *("merge_requested", "merged", "discard_requested", "worktree_removed"),
}
OF_A_TURN = {
    *("turn_requested", "session_opened", "prompt_sent", "agent_spoke", "tool_started", "tool_finished"),
    *("permission_requested", "request_decided", "usage_reported", "context_reported", "turn_ended"),
    *("writes_checked", "envelope_parsed", "envelope_refused", "gates_run"),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("golden").resolve() / "restored"
    shown = restore(GOLDEN / "release-0.1.0", root)
    stored = {name: History(root / "repo").events(run["id"]) for name, run in shown.items()}
    return stored | {export.stem: read_export(export).records for export in GOLDEN.glob("format-1/*.jsonl")}


def address(record):
    return record.event.round, record.event.turn


def addresses(records, *tags):
    """In order, without repeats."""
    return [key for key, _ in groupby(address(r) for r in records if tag_of(r.event) in tags)]


def as_stored(records):
    return [replace(record, event=replace(record.event, round=0, turn=0)) for record in records]


def upcast_with(records, before, event):
    """The address that `event` gets if it is stored just before the record `before`."""
    index = records.index(before)
    return address(Upcaster().upcast([*as_stored(records[:index]), replace(before, event=event)])[-1])


def test_each_kind_of_event_is_addressed_to_its_own_round_and_turn(runs):
    for records in runs.values():
        phases, requested = {}, None
        for record in records:
            event, tag = record.event, tag_of(record.event)
            if isinstance(event, PhaseStarted):
                assert (event.round, event.turn) == (len(phases) + (not event.resumed), 0)
                phases[event.round] = event.phase
            elif isinstance(event, TurnRequested):
                assert event.turn > 0 and (requested is None or address(record) > requested)
                requested = address(record)
            if tag in OF_NO_ROUND:
                assert address(record) == (0, 0), record
            elif tag in OF_A_TURN:
                assert address(record) == requested, record
            if tag != "feedback_sent" and getattr(event, "phase", None):
                assert phases[event.round] == event.phase, record


def test_feedback_starts_new_rounds(runs):
    records = runs["rejected"]

    assert addresses(records, "phase_finished") == [(1, 1), (2, 0), (3, 1), (4, 0)]
    assert addresses(records, "command_finished") == [(2, 0), (4, 0)]


def test_a_resumed_round_keeps_its_number_and_counts_its_turns_on(runs):
    records = runs["resumed"]

    assert addresses(records, "phase_started") == [(1, 0), (2, 0), (3, 0)]
    assert addresses(records, "prompt_sent") == [(1, 1), (1, 2), (1, 3)]
    assert addresses(records, "commit_attempted") == [(3, 0), (0, 0)]


def test_a_question_is_of_its_round(runs):
    assert addresses(runs["asking"], "question_asked") == [(2, 0)]


def test_late_spend_goes_to_the_last_turn_that_its_agent_was_prompted_in(runs):
    planned, fed_back = runs["accepted"], runs["rejected"]
    second_prompt = [record for record in fed_back if isinstance(record.event, PromptSent)][1]
    builders_end = [record for record in planned if tag_of(record.event) == "turn_ended"][1]

    def late(agent):
        return UsageReported(Usage(5, 1), late_from=agent)

    assert upcast_with(planned, builders_end, late("planner")) == (1, 1)
    assert upcast_with(planned, planned[-1], late("builder")) == (2, 1)
    assert upcast_with(fed_back, second_prompt, late("builder")) == (1, 1)


def test_events_after_a_round_that_came_with_its_address_are_left_alone(runs):
    old = runs["killed"]
    started = next(record for record in reversed(old) if isinstance(record.event, PhaseStarted))
    new = [replace(started, event=replace(started.event, resumed=True)), replace(started, event=Warned("a"))]

    assert Upcaster().upcast(as_stored(old) + new) == old + new


@pytest.mark.parametrize("size", [1, 7])
def test_reading_in_batches_equals_reading_at_once(runs, size):
    for records in runs.values():
        upcaster, stored = Upcaster(), as_stored(records)
        batches = [upcaster.upcast(stored[start : start + size]) for start in range(0, len(stored), size)]
        assert [record for batch in batches for record in batch] == records


def test_a_cursor_into_an_old_run_gives_the_same_addresses(tmp_path):
    shown = restore(GOLDEN / "release-0.1.0", tmp_path.resolve() / "restored")
    history, run = History(tmp_path / "restored/repo"), shown["rejected"]["id"]

    whole = history.events(run)

    assert history.events(run, after=40) == list(history.follow(run, after=40)) == whole[40:]
    assert list(history.recording(run).stored) == whole
