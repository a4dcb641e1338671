"""Putting a question to a person."""

import hashlib
import json
from typing import Literal

from foundry.events.run import QuestionAsked
from foundry.rules.news import Conditions

NOBODY_TO_ASK = "nobody can be asked, since the run takes no input"
NOBODY_ANSWERED = "nobody answered in time"


def ask(
    conditions: Conditions,
    phase: str,
    tree: str,
    kind: Literal["phase", "permission", "question"],
    text: str,
    options: tuple[str, ...] = (),
) -> QuestionAsked:
    """The same question about the same `tree` gets the same id after a crash.

    So an answer that is on its way still fits it, and fits no other.
    """
    digest = hashlib.sha256(json.dumps([phase, kind, text, options, tree]).encode()).hexdigest()[:8]
    return QuestionAsked(f"q{conditions.answers + 1}-{digest}", phase, kind, text, options)
