"""Whether a failed phase may send its evidence back for a repair."""

import re

from foundry.events.spec import AgentPhase, AskPhase, Phase
from foundry.rules.state import Loop, Run


def has_retries(run: Run, phase: Phase) -> bool:
    """Asking for a test is no repair, so it uses up no retry."""
    verdict = run.findings.verdict
    asked = run.findings.asked and verdict is not None and verdict.name == phase.name
    return (
        bool(phase.feedback_to) and run.loops.get(phase.name, Loop()).count < phase.feedback_retries + asked
    )


def is_repeat(run: Run, phase: Phase, evidence: str) -> bool:
    """The same failure on the same files, which another repair is unlikely to change."""
    loop = run.loops.get(phase.name, Loop())
    if loop.tree != run.checkpoint.tree or isinstance(phase, AskPhase):
        return False
    # An agent never objects in the same words twice, and a command's output has timings and addresses.
    numbers = re.compile(r"0x[0-9a-f]+|\d+")
    same_words = numbers.sub("", loop.evidence).endswith(numbers.sub("", evidence))
    return same_words or isinstance(phase, AgentPhase)
