"""Tables: their layout, and those of `list` and `catalog`."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from foundry.projections.documents import RunSummary
from foundry.text import counted
from foundry.views import text, words

_GAP = "  "
_NARROWEST = 12
# The columns that `list` adds as the terminal grows, in that order.
_EXTRAS = ("COST", "STARTED", "TIME", "PIPELINE")
_ROOM_FOR_A_REQUEST, _WIDEST_MODEL = 36, 24
# Below the first width `list` drops even what it must tell, and from the second it spells commands out.
_CRAMPED, _WIDE = 80, 180
_NO_MODELS = "No file names a model, so each harness uses its own. Choose one with `model` or --model."


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    right: Collection[str] = (),
    whole: Collection[str] = (),
    spare: Sequence[str] = (),
    status: str | None = None,
) -> str:
    """Aligned columns that fit the terminal. Piped, nothing is clipped.

    The options name columns: those aligned `right`, those kept `whole`, the `spare` ones that a narrow
    terminal drops in that order, and the one whose words are coloured as a `status`.
    """
    cells = [[text.one_line(cell) for cell in row] for row in (header, *rows)]
    widths = {column: max(text.width(row[column]) for row in cells) for column in range(len(header))}
    if (limit := text.terminal_width()) is not None:
        floors = {c: w if header[c] in whole else min(w, _NARROWEST) for c, w in widths.items()}
        widths = _fitted(widths, floors, [header.index(name) for name in spare], limit)

    def line(row: list[str]) -> str:
        shown = []
        for column, room in widths.items():
            cell = text.clip(row[column], room)
            padding = " " * (room - text.width(cell))
            if header[column] == status and cell in text.STATUS_COLOURS:
                cell = text.status_word(cell)
            shown.append(padding + cell if header[column] in right else cell + padding)
        return _GAP.join(shown).rstrip()

    return "\n".join([text.dim(line(cells[0])), *map(line, cells[1:])])


def _fitted(widths: dict[int, int], floors: dict[int, int], spare: list[int], limit: int) -> dict[int, int]:
    def excess(sizes: dict[int, int]) -> int:
        return sum(sizes.values()) + len(_GAP) * (len(sizes) - 1) - limit

    for column in spare:
        # Dropping a spare column beats squeezing the others until they cannot be read.
        if excess({c: min(widths[c], floor + _NARROWEST) for c, floor in floors.items()}) > 0:
            del floors[column]
    fitted = {column: min(widths[column], max(limit, floor)) for column, floor in floors.items()}
    while excess(fitted) > 0 and (shrinkable := [c for c in fitted if fitted[c] > floors[c]]):
        fitted[max(shrinkable, key=fitted.__getitem__)] -= 1
    return fitted


def run_table(runs: Sequence[RunSummary], now_ms: int) -> str:
    """Where a row leaves a request too little room, each request gets a line of its own."""
    if not runs:
        return 'No runs. Start one with: foundry run "your request"'
    limit = text.terminal_width()
    rows = [_row(run, now_ms, limit) for run in runs]
    header, below = (list(rows[0]), False) if limit is None else _columns(rows, limit)
    cells = ([row[title] for title in header] for row in rows)
    whole = [title for title in header if title not in ("MODEL", "REQUEST")]
    spare = [title for title in ("MODEL", "NEXT", "PROOF") if title in header and (limit or 0) < _CRAMPED]
    laid_out = table(header, cells, right=("TIME", "COST"), whole=whole, spare=spare, status="STATUS")
    heading, *lines = laid_out.split("\n")
    if below and limit:
        requests = (text.dim(text.clip(row["REQUEST"], max(limit - 2, 1))) for row in rows)
        lines = [f"{line}\n  {request}" for line, request in zip(lines, requests, strict=True)]
    notes = list(_waits(runs, now_ms))
    return "\n".join([heading, *lines, *[""] * bool(notes), *notes])


def _columns(rows: list[dict[str, str]], limit: int) -> tuple[list[str], bool]:
    """The titles that fit, and whether the requests go below their rows."""
    needs = {
        title: max(len(title), *(text.width(row[title]) for row in rows)) + len(_GAP) for title in rows[0]
    }
    needs["REQUEST"] = min(needs["REQUEST"], _ROOM_FOR_A_REQUEST)
    shown = [title for title in needs if title not in _EXTRAS]
    if below := sum(needs[title] for title in shown) > limit + len(_GAP):
        shown.remove("REQUEST")
    for extra in (title for title in _EXTRAS if any(row[title] for row in rows)):
        if sum(needs[title] for title in (*shown, extra)) > limit + len(_GAP):
            break
        shown.append(extra)
    return [title for title in needs if title in shown], below


def _row(run: RunSummary, now_ms: int, limit: int | None) -> dict[str, str]:
    begun = run.started_at and (run.status != "queued" or run.worktree_created)
    model, step = text.one_line(run.model or run.harness or ""), text.one_line(run.next or "")
    if limit is not None:
        # The provider before a name, and the date after it, say the least.
        model = text.clip(re.sub(r"^.*/|-20\d{6}$", "", model), _WIDEST_MODEL)
    if limit is not None and limit < _WIDE:
        step = step.removeprefix("foundry ").replace(f" {run.id}", "").partition(" --")[0]
        step += " --repair" * (step == "merge" and bool(run.merge_fault))
    return {
        "RUN": run.id,
        "STATUS": run.status,
        "PROOF": proof_in_brief(run),
        "MODEL": model,
        "PIPELINE": text.one_line(run.pipeline),
        "STARTED": text.age(now_ms - run.started_at) if begun else "",
        "TIME": text.duration(run.worked_ms(now_ms)) if begun else "",
        "COST": text.cost(run.usage, run.partial_usd) if words.may_have_spent(run) else "",
        "NEXT": "(merged)" if run.merged else "(discarded)" if run.discarded else step,
        "REQUEST": text.gist(run.request),
    }


def proof_in_brief(run: RunSummary) -> str:
    """A few words on what the run has shown, or on why it could not."""
    proof = run.proof
    if run.status == "rejected":
        failed = [each.name for each in run.phases if each.status == "fail" and not each.optional]
        return f"{text.headline(failed[-1], 12)} failed" if failed else "fell short"
    if not run.complete:
        return "held" if run.held else run.cause or ""
    if not run.has_committed_work:
        return "no change"
    if proof is None:
        checked = any(each.kind == "command" and each.status == "success" for each in run.phases)
        return "commands pass" if checked else "no tests"
    if proof.doubts:
        return counted(len(proof.doubts), "doubt")
    if number := proof.newly_passing_count:
        # Only the verdict's words tell new tests from those that the base had, and failed.
        were_there = run.outcome_detail.startswith(counted(number, "test"))
        return f"{number:,} now pass{'es' * (number == 1)}" if were_there else counted(number, "new test")
    return "red to green" if proof.shown else "keeps behaviour" if proof.keeps_behaviour else "tests pass"


def _waits(runs: Sequence[RunSummary], now_ms: int) -> Iterator[str]:
    for run in runs:
        if run.status == "paused" and run.resumes_at is not None:
            yield from text.prose(f"{run.id} goes on {text.due(run.resumes_at, now_ms)}.", 0)
    for reason in dict.fromkeys(run.held for run in runs if run.held):
        first, *rest = text.prose(f"Held: {text.one_line(reason)}")
        yield from (first.lstrip(), *rest)


def show_catalog(lists: Mapping[str, Sequence[Any]]) -> str:
    return "\n\n".join(_catalog_table(kind, items) for kind, items in lists.items())


def _catalog_table(kind: str, items: Sequence[Any]) -> str:
    if kind == "models" and not items:
        return _NO_MODELS
    columns = ("source", "harness", "description") if kind == "models" else ("source", "description")
    header = [title.upper() for title in (kind, *columns)]
    rows = [[item.name, *(getattr(item, column) or "" for column in columns)] for item in items]
    return table(header, rows, whole=header[:1])
