"""What is said of a secret in the work. It names the place, and never the value."""

from collections.abc import Iterable

from foundry.events.values import MASKED, Leak
from foundry.rules.state import Turn

REMEDY = (
    "A secret must not be committed. Read it from the environment, or put a placeholder in its place. "
    "Do not encode or split it. A value that the base holds already does not count."
)


def report(leaks: Iterable[Leak]) -> str:
    return "\n".join([*dict.fromkeys(map(str, leaks)), REMEDY])


def in_message(turn: Turn) -> str:
    """The fault of the proposed commit message, if any. A reply is masked before it is parsed."""
    if turn.envelope is None or turn.writes is None or turn.writes.leaks is None:
        return ""
    lines = str(turn.envelope.get("commit_message", "")).split("\n")
    masked = [f"commit_message, line {n}, holds a secret: {s}" for n, s in enumerate(lines, 1) if MASKED in s]
    return "\n".join([*masked, "Give a commit_message without it."]) if masked else ""
