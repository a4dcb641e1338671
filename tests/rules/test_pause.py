"""How long a run waits for its provider."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from foundry.events.queue import RunPaused, RunPausing, RunWoken
from foundry.events.run import RunEnding
from foundry.events.values import PASSING, Refusal
from foundry.rules import pause
from foundry.rules.steps import AwaitReset

NOW = 1_800_000_000_000
HOUR_MS = 3_600_000
LENGTHS = st.integers(1, 10_000) | st.integers(1, 2 * HOUR_MS)


def stating(ms, as_time=False, cause="quota"):
    if as_time and ms is not None:
        return Refusal(cause, resets_at=NOW + ms, at=NOW)
    return Refusal(cause, retry_after_s=None if ms is None else max(ms, 0) / 1000, at=NOW)


def refused(pauses, refusal):
    return replace(pauses, pausing=RunPausing("scripted", refusal, "build: 429"))


def waits(refusals, most_ms):
    """Each is waited out in full. Returns the waits, and the ending if there is one."""
    pauses, lengths = pause.Pauses(), []
    for refusal in refusals:
        step = pause.next_step(refused(pauses, refusal), most_ms / 1000)
        if isinstance(step, RunEnding):
            return lengths, step
        assert step.until == refusal.at + step.wait_ms
        lengths.append(step.wait_ms)
        pauses = pause.after(pauses, RunWoken("clock", step.wait_ms))
    return lengths, None


@given(st.lists(st.tuples(st.none() | st.integers(-5000, 0) | LENGTHS, st.booleans())), LENGTHS)
def test_the_waits_never_add_up_to_more_than_provider_wait_and_none_ends_before_its_reset(resets, most_ms):
    lengths, ending = waits([stating(*each) for each in resets], most_ms)

    assert sum(lengths) <= most_ms
    assert all(length >= max(1, ms or 0) for length, (ms, _) in zip(lengths, resets, strict=False))
    if ending:
        assert sum(lengths) + max(1, resets[len(lengths)][0] or 0) > most_ms


@given(LENGTHS, st.booleans(), st.sampled_from(PASSING))
def test_a_stated_reset_is_kept_exactly_or_fails_the_run_at_once(ms, as_time, cause):
    refusal = stating(ms, as_time, cause)

    assert waits([refusal], ms) == ([ms], None)
    lengths, ending = waits([refusal], ms - 1)
    assert (lengths, ending.status, ending.cause) == ([], "failed", cause)


def test_without_a_reset_the_waits_double_up_to_ten_minutes_and_use_all_of_provider_wait():
    lengths, ending = waits([stating(None)] * 100, HOUR_MS)

    assert [ms // 1000 for ms in lengths] == [5, 10, 20, 40, 80, 160, 320, 600, 600, 600, 600, 565]
    assert "all of `provider_wait`" in ending.detail


def test_a_provider_that_keeps_naming_the_next_second_gets_the_backoff():
    assert waits([stating(1000)] * 3, HOUR_MS) == ([1000, 10_000, 20_000], None)


def test_only_a_person_grants_the_whole_wait_anew():
    def step_after(by):
        pauses = pause.after(pause.Pauses(1, HOUR_MS - 1), RunWoken(by, 1))
        return pause.next_step(refused(pauses, stating(HOUR_MS)), 3600)

    assert step_after("person") == RunPaused(NOW + HOUR_MS, HOUR_MS)
    assert isinstance(step_after("clock"), RunEnding)


def test_a_recorded_pause_is_awaited_as_it_was_recorded():
    pauses = replace(refused(pause.Pauses(), stating(1000)), paused=RunPaused(NOW + 7, 7))

    assert pause.next_step(pauses, 0) == AwaitReset(NOW + 7, 7)
