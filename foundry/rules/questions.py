"""Putting a question to a person."""

import hashlib
import json
from typing import Literal

from foundry.events.run import QuestionAsked
from foundry.rules.state import Round, Run
from foundry.rules.steps import AwaitAnswer

NOBODY_TO_ASK = "nobody can be asked, since the run takes no input"
NOBODY_ANSWERED = "nobody answered in time"


def ask(
    run: Run,
    round: Round,
    kind: Literal["phase", "permission", "question"],
    text: str,
    timeout_s: float | None,
    options: tuple[str, ...] = (),
) -> QuestionAsked | AwaitAnswer:
    if run.question:
        return AwaitAnswer(run.question.id, timeout_s, round.turn.agent if round.turn else None)
    # The same question gets the same id after a crash, so an answer on its way still fits it, and no other.
    # An ask phase is about the files as they are. An agent's files move on, even across a resume.
    tree = run.checkpoint.tree if kind == "phase" else round.start.tree
    asked = json.dumps([round.phase.name, kind, text, options, tree])
    digest = hashlib.sha256(asked.encode()).hexdigest()[:8]
    return QuestionAsked(f"q{run.answers + 1}-{digest}", round.phase.name, kind, text, options)
