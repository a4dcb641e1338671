"""Scripts for the `scripted` harness, to test a pipeline without a model.

See docs/reference/scripted-agent.md.
"""

from foundry.testing.script import Script, Transcript, Turn
from foundry.testing.steps import (
    ask,
    die,
    envelope,
    flood,
    hang,
    pause,
    provider_error,
    raw,
    read,
    run,
    say,
    sneak,
    unreported,
    usage,
    wait_for,
    write,
)

__all__ = [
    "Script",
    "Transcript",
    "Turn",
    "ask",
    "die",
    "envelope",
    "flood",
    "hang",
    "pause",
    "provider_error",
    "raw",
    "read",
    "run",
    "say",
    "sneak",
    "unreported",
    "usage",
    "wait_for",
    "write",
]
