"""Several runs side by side."""

import math
from collections.abc import Iterator, Sequence

from foundry.projections.documents import RunSummary
from foundry.projections.wording import Advice, to_merge
from foundry.views import text, words
from foundry.views.outcome import what_next
from foundry.views.tables import proof_in_brief, table

_GAP = 2
_SIDE_BY_SIDE_WHEN_PIPED = 4
_FIGURES = ("NEW TESTS", "BASE TESTS", "TIME", "COST")
_LEGEND = "New tests fail without the change. Base tests pass as the base has them."

Facts = dict[str, list[str]]


def comparison(runs: Sequence[RunSummary], now_ms: int) -> str:
    """A column for each run where they fit, and otherwise a row."""
    facts = facts_of(runs, now_ms)
    tables = [_side_by_side(facts)] if _fit_side_by_side(facts) else list(_in_rows(facts))
    legend = map(text.dim, text.prose(_LEGEND, 0)) if "NEW TESTS" in facts else ()
    blocks = [_requests(runs), *([each] for each in tables), list(legend), _remarks(runs)]
    return "\n\n".join("\n".join(block) for block in (*blocks, what_next(_steps(runs))) if block)


def facts_of(runs: Sequence[RunSummary], now_ms: int) -> Facts:
    """A cell for each run, under each label that says something."""
    columns = [_facts(run, now_ms) for run in runs]
    facts = {label: [text.one_line(each[label]) for each in columns] for label in columns[0]}
    facts = {label: cells for label, cells in facts.items() if any(cells)}
    if "MODEL" in facts and len({run.harness for run in runs}) == 1:
        facts.pop("HARNESS", None)
    return facts


def _facts(run: RunSummary, now_ms: int) -> dict[str, str]:
    # What an earlier round showed says nothing of work that went on to fail.
    proof = run.proof if run.complete and run.proof and run.proof.per_test else None
    begun = run.worktree_created or not run.live
    return {
        "RUN": run.id,
        "RANK": str(run.rank or ""),
        "STATUS": "merged" if run.merged else "discarded" if run.discarded else run.status,
        "PROOF": proof_in_brief(run),
        "NEW TESTS": f"{proof.newly_passing_count:,}" if proof else "",
        "BASE TESTS": f"{proof.base_passed:,}" if proof else "",
        "DIFF": text.diffstat(run.diffstat),
        "TIME": text.duration(run.worked_ms(now_ms)) if begun else "",
        "COST": text.cost(run.usage, run.partial_usd) if words.may_have_spent(run) else "",
        "MODEL": text.headline(run.model or "", 60),
        "HARNESS": run.harness or "",
    }


def _fit_side_by_side(facts: Facts) -> bool:
    if (limit := text.terminal_width()) is None:
        return len(facts["RUN"]) <= _SIDE_BY_SIDE_WHEN_PIPED
    return max(map(len, facts)) + sum(each + _GAP for each in _widths(facts)) <= limit


def _widths(facts: Facts) -> list[int]:
    return [max(map(text.width, column)) for column in zip(*facts.values(), strict=True)]


def _side_by_side(facts: Facts) -> str:
    lines, widths = [], _widths(facts)
    for label, cells in facts.items():
        style = {"RUN": text.bold, "STATUS": text.status_word}.get(label, str)
        line = text.dim(label.capitalize().ljust(max(map(len, facts))))
        for cell, room in zip((cell or "-" for cell in cells), widths, strict=True):
            line += " " * _GAP + style(cell) + " " * (room - text.width(cell))
        lines.append(line.rstrip())
    return "\n".join(lines)


def _in_rows(facts: Facts) -> Iterator[str]:
    """As many tables as it takes to drop nothing."""
    needs = {label: max(map(text.width, (label, *cells))) + _GAP for label, cells in facts.items()}
    room, headers = (text.terminal_width() or math.inf) + _GAP, [["RUN"]]
    for label in list(facts)[1:]:
        # The first split falls between what was proven and what it took.
        wanted = needs if label == "DIFF" else (*headers[-1], label)
        if headers[-1][1:] and sum(needs[each] for each in wanted) > room:
            headers.append(["RUN"])
        headers[-1].append(label)
    for header in headers:
        rows = zip(*([cell or "-" for cell in facts[label]] for label in header), strict=True)
        yield table(header, rows, right=_FIGURES, whole=("RUN",), status="STATUS")


def _requests(runs: Sequence[RunSummary]) -> list[str]:
    room = text.terminal_width() or 200
    if len({run.request for run in runs}) == 1:
        return [text.bold(text.gist(runs[0].request, room))]
    return [text.gist(f"{run.id}: {run.request[: room * 8]}", room) for run in runs]


def _remarks(runs: Sequence[RunSummary]) -> list[str]:
    """Why the winner won, and what speaks against each run."""
    lines = []
    for winner in dict.fromkeys(words.winner(run) for run in runs if run.rank):
        lines += [text.bold("Winner"), *text.prose(winner)]
    for run in runs:
        against = run.proof.doubts if run.complete and run.proof else ()
        if not run.complete:
            against = (words.standing(run, None) or run.outcome_detail.partition("\n")[0],)
        if said := [line for each in against for line in text.prose(text.headline(each, 300))]:
            lines += [text.bold(text.one_line(run.id)), *said]
    return lines


def _steps(runs: Sequence[RunSummary]) -> list[Advice]:
    """Of ranked rivals, only the best that can still land is offered."""
    if any(run.merged and run.rank for run in runs):
        return []
    ready = [(run, merge) for run in runs if (merge := to_merge(run))]
    if all(run.rank for run in runs):
        ready = sorted(ready, key=lambda each: each[0].rank or 0)[:1]
    elif len(ready) > 1:
        return [("show RUN --diff", "read a run's changes"), ("merge RUN", "land the one that you choose")]
    steps = [step for run, merge in ready for step in ((f"show {run.id} --diff", "read the changes"), merge)]
    return steps or [("show RUN", "see how a run came out, and what to type")]
