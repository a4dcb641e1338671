"""Waiting out a provider's limit.

A run waits until the reset that the provider states, or else with backoff. The waits since an agent was last
served add up to `provider_wait` at most. They count as lengths, so a change of the clock cannot spend it.
"""

from datetime import UTC, datetime

from msgspec.structs import replace

from foundry.events.queue import RunPaused, RunPausing, RunWoken
from foundry.events.run import RunEnding
from foundry.events.values import Value
from foundry.rules.steps import AwaitReset, Step

FIRST_WAIT_MS, LONGEST_WAIT_MS = 5_000, 600_000


class Pauses(Value, frozen=True):
    """Those since an agent was last served. `pausing` and then `paused` are set during the current one."""

    count: int = 0
    waited_ms: int = 0
    pausing: RunPausing | None = None
    paused: RunPaused | None = None


def after(pauses: Pauses, woken: RunWoken) -> Pauses:
    """A person who wakes a run grants it the whole wait anew."""
    return Pauses(pauses.count + 1, 0 if woken.by == "person" else pauses.waited_ms + woken.waited_ms)


def called_off(pauses: Pauses) -> Pauses:
    return replace(pauses, pausing=None, paused=None)


def next_step(pauses: Pauses, most_s: float) -> Step:
    """For a run that has wound down."""
    assert pauses.pausing
    if pauses.paused:
        return AwaitReset(pauses.paused.until, pauses.paused.wait_ms)
    refusal, detail = pauses.pausing.refusal, pauses.pausing.detail
    left = round(most_s * 1000) - pauses.waited_ms
    stated = (
        refusal.resets_at - refusal.at if refusal.resets_at else round((refusal.retry_after_s or 0) * 1000)
    )
    if left <= 0:
        return RunEnding("failed", f"{detail}\nIt has lasted for all of `provider_wait`.", refusal.cause)
    if stated > left:
        when = f"It lasts until {_utc(refusal.at + stated)}, which is beyond `provider_wait`."
        return RunEnding("failed", f"{detail}\n{when}", refusal.cause)
    backoff = min(FIRST_WAIT_MS << pauses.count, LONGEST_WAIT_MS, left)
    # A provider that keeps naming the next second is no better informed than we are.
    wait_ms = max(stated, backoff) if pauses.count or stated <= 0 else stated
    return RunPaused(refusal.at + wait_ms, wait_ms)


def _utc(ms: int) -> str:
    return f"{datetime.fromtimestamp(min(ms // 1000, 2**37), UTC):%Y-%m-%d %H:%M} UTC"
