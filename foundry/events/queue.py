"""Events about a run that waits: for its turn in the queue, or for its provider."""

from typing import Literal

from foundry.events.spec import Base, Budget, Sandbox
from foundry.events.values import Event, Refusal


class RunQueued(Event, frozen=True, tag="run_queued"):
    """The run waits for one of `jobs` slots, with no process. It is queued while this is its last event.

    The runs of one `batch` may spend `total` between them. In a chain, it starts from the work of `after`.
    """

    batch: str
    jobs: int
    total: Budget = Budget()
    after: str | None = None


class RunDequeued(Event, frozen=True, tag="run_dequeued"):
    """The run's turn has come. It starts from `base`, unless it had begun before."""

    base: Base | None = None
    sandbox: Sandbox | None = None


class RunPausing(Event, frozen=True, tag="run_pausing"):
    """The provider behind `harness` wants a wait. The run halts and winds down, as it would for an ending."""

    harness: str
    refusal: Refusal
    detail: str


class RunPaused(Event, frozen=True, tag="run_paused"):
    """No agent or command of the run is left. It goes on at `until`, which is `wait_ms` from the refusal."""

    until: int
    wait_ms: int


class RunWoken(Event, frozen=True, tag="run_woken"):
    """The pause is over, after `waited_ms` of it."""

    by: Literal["clock", "person"]
    waited_ms: int = 0
