"""Whether a failed phase may send its evidence back for a repair, and the feedback that it sends."""

import re
from collections.abc import Sequence

from foundry.events.phase import FeedbackSent, PhaseFinished
from foundry.events.spec import AgentPhase, AskPhase, Phase
from foundry.events.values import Brief, Value
from foundry.rules.prompts import MAX_EVIDENCE_CHARS, bounded
from foundry.rules.work import Work


class Loop(Value, frozen=True):
    """How often a phase has sent feedback, and the last it sent, about which tree."""

    count: int = 0
    tree: str = ""
    evidence: str = ""


class Handback(Value, frozen=True):
    """What the agent's phase `to` is told when it next starts."""

    to: str
    brief: Brief


def has_retries(work: Work, phase: Phase, loop: Loop) -> bool:
    """Asking for a test is no repair, so it uses up no retry."""
    verdict = work.findings.verdict
    asked = work.findings.asked and verdict is not None and verdict.name == phase.name
    return bool(phase.feedback_to) and loop.count < phase.feedback_retries + asked


def is_repeat(work: Work, phase: Phase, loop: Loop, evidence: str) -> bool:
    """The same failure on the same files, which another repair is unlikely to change."""
    if loop.tree != work.checkpoint.tree or isinstance(phase, AskPhase):
        return False
    # An agent never objects in the same words twice, and a command's output has timings and addresses.
    numbers = re.compile(r"0x[0-9a-f]+|\d+")
    return isinstance(phase, AgentPhase) or numbers.sub("", loop.evidence).endswith(numbers.sub("", evidence))


def feedback_of(failures: Sequence[PhaseFinished], to: str) -> FeedbackSent:
    """A prompt has only so much room for evidence, and each of several failures gets its share."""
    first, *others = failures
    texts = [f"{each.phase} failed: {each.evidence}" for each in failures]
    if others:
        texts = [bounded(text, MAX_EVIDENCE_CHARS // len(texts) - 40) for text in texts]
    return FeedbackSent(first.phase, to, "\n\n".join(texts), tuple(each.phase for each in others))
