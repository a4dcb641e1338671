"""A run in Markdown, as the body of its pull request. Users' and agents' text stays text there."""

import re
from collections.abc import Callable, Iterable

from foundry.events.spec import IssueLink
from foundry.projections.documents import RunSummary
from foundry.text import counted, shortened
from foundry.views import text

# GitHub takes 65,536 characters, and a person may want to add some.
LIMIT = 50_000
_PROSE_CHARS = 4000
_NAME_CHARS = 200
_LISTED = 30
_TITLE_CHARS = 200
# A forge takes 255 characters, and counts those that have no width.
_LONGEST_TITLE = 250
_SYNTAX = re.compile(r"[\\`*_[\]<>&|~$#]|(?m:^[-+=]|(?<=\d)[.)](?!\S))")
# Mentions, references such as #1, !1 and GH-1, and addresses. No escape stops these, nor does a code span
# once the body has become the message of a squashed commit.
_ACTIVE = re.compile(r"(?i)@(?=\w)|[#!](?=\d)|\bGH(?=-\d)|:(?=//)|\bwww(?=\.)")
_JOINER = "\u2060"


class Markdown:
    """`mask` hides what must not leave the machine."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self.mask = mask

    def title(self, words: str) -> str:
        return _inert(text.headline(self.mask(words), _TITLE_CHARS))[:_LONGEST_TITLE]

    def prose(self, words: str, limit: int = _PROSE_CHARS) -> str:
        lines = text.plain(shortened(self.mask(words), limit, lambda _: " ... ")).strip().splitlines()
        return _SYNTAX.sub(r"\\\g<0>", _inert("\n".join(map(str.strip, lines))))

    def name(self, words: str) -> str:
        plain = _inert(text.headline(self.mask(words), _NAME_CHARS))
        fence = "`" + max(re.findall("`+", plain), key=len, default="")
        return f"{fence} {plain} {fence}" if fence != "`" else f"`{plain}`"

    def body(self, run: RunSummary, issue: IssueLink | None, repository: str | None = None) -> str:
        """`repository` is the one that the body is for."""
        builders = [each.summary for each in run.phases if each.name == run.builder and each.summary]
        blocks = [*map(self.prose, builders), "### Proof", *self._proof(run)]
        if run.after:
            blocks.append(f"It builds on the work of {self.name(run.after)}.")
        model = f" with {self.name(run.model)}" if run.model else ""
        facts = f"{text.diffstat(run.diffstat)}, in {text.duration(run.duration_ms)}"
        cost = f"Cost: {text.spend(run.usage, run.partial_usd)}."
        ending = [f"Foundry run `{run.id}`{model}: {facts}. {cost}".replace("$", r"\$")]
        if issue:
            ending.append(
                f"Closes {issue.repository * (repository not in (None, issue.repository))}#{issue.number}"
            )
        # A cut within a line could open a code span, and set its content free.
        fitting = "".join(f"{each}\n\n" for each in blocks)[:LIMIT].rpartition("\n")[0].rstrip()
        return "\n\n".join([fitting, *ending])

    def _proof(self, run: RunSummary) -> Iterable[str]:
        proof, word = run.proof, f"**{run.status.capitalize()}.**"
        if proof and proof.doubts:
            yield f"{word} A person must settle {'these' if proof.doubts[1:] else 'this'}:"
            yield _bullets([self.prose(" ".join(each.split()), 500) for each in proof.doubts])
        else:
            why = run.outcome_detail if run.complete else run.outcome_detail.partition("\n")[0]
            yield f"{word} {self.prose(why)}"
        if not (proof and run.complete):
            return
        if proof.newly_passing:
            yield f"{counted(proof.newly_passing_count, 'test')} that the change makes pass:"
            yield _bullets(list(map(self.name, proof.newly_passing)), proof.newly_passing_count)
        if proof.already_failing:
            yield "Red on the base too:"
            yield _bullets(list(map(self.name, proof.already_failing)), proof.already_failing_count)


def _inert(words: str) -> str:
    return _ACTIVE.sub(rf"\g<0>{_JOINER}", words)


def _bullets(items: list[str], total: int = 0) -> str:
    shown = items[:_LISTED]
    more = max(total, len(items)) - len(shown)
    return "\n".join(f"- {item}" for item in [*shown, *[f"and {more:,} more"] * (more > 0)])
