"""A question at the terminal: its prompt, and what the typed line means."""

from typing import NamedTuple

from foundry.projections.documents import Pending
from foundry.views import text

_WORDS = {"y": True, "yes": True, "n": False, "no": False}


class Answer(NamedTuple):
    approved: bool
    text: str


def with_options(question: str, options: tuple[str, ...]) -> str:
    return "\n".join([question, *(f"{number}. {option}" for number, option in enumerate(options, 1))])


def prompt_for(question: Pending) -> str:
    if question.kind == "question":
        return text.bold("Your answer") + (
            " (an option's number, or any text): " if question.options else ": "
        )
    return text.bold("Approve?") + " y or n, then any comment: "


def read_answer(question: Pending, typed: str) -> Answer | None:
    """None if the line is no answer, so that a stray Enter decides nothing."""
    typed = typed.strip()
    if question.kind == "question":
        return Answer(True, typed) if typed else None
    word, _, comment = typed.partition(" ")
    approved = _WORDS.get(word.lower().rstrip(",.:;"))
    return None if approved is None else Answer(approved, comment.strip())
