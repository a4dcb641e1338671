"""A repository's live runs, drawn on one screen."""

from rich.text import Text

from foundry.projections.documents import Pending, RunSummary
from foundry.views import text, words
from foundry.views.live.lines import MARKS, fitted, folded, rendered, style_of, styled
from foundry.views.live_runs import by_need, place, question_lines, tally

_WIDEST_PLACE = 20
_QUEUED_SHOWN = 3
_REASON_ROWS, _ROWS_PER_REASON = 3, 8


def overview(runs: list[RunSummary], now_ms: int, columns: int, rows: int) -> list[str]:
    """At most `rows` lines. A question is shown whole or not at all, since a part could mislead."""
    lines = [Text.assemble(("Foundry", "bold"), "  ", tally(runs))]
    for reason in list(dict.fromkeys(run.held for run in runs if run.held))[: rows // _ROWS_PER_REASON]:
        lines += folded(styled(f"Held: {reason}", "yellow"), columns)[:_REASON_ROWS]
    lines.append(Text())
    if not runs:
        lines.append(Text('Runs appear here as they start: foundry run "your request"', "dim"))
    entries = _with_short_queue(by_need(runs), rows - len(lines))[:rows]
    shown = iter(_rows([each for each in entries if isinstance(each, RunSummary)], now_ms, columns))
    untold = len(runs)
    for entry in entries:
        stands_for = entry if isinstance(entry, int) else 1
        room = rows - len(lines) - (untold > stands_for)
        if room < 1:
            lines.append(Text(f"  and {untold:,} more", "dim"))
            break
        untold -= stands_for
        if isinstance(entry, int):
            lines.append(Text(f"  and {entry:,} more queued", "dim"))
        else:
            lines += [next(shown), *_below(entry, now_ms, columns, room)][:room]
    return rendered(lines[:rows], columns)


def _with_short_queue(runs: list[RunSummary], rows: int) -> list[RunSummary | int]:
    """A long queue gets only the rows that the other runs leave. A number stands for the rest of it."""
    queued = [number for number, run in enumerate(runs) if run.status == "queued"]
    others = sum(1 if run.status == "running" else 2 for run in runs if run.status != "queued")
    unseen = queued[max(rows - others - 1, _QUEUED_SHOWN) :]
    return [*runs[: unseen[0]], len(unseen), *runs[unseen[-1] + 1 :]] if unseen[1:] else [*runs]


def _below(run: RunSummary, now_ms: int, columns: int, room: int) -> list[Text]:
    asked = [line for question in run.pending for line in _question(run, question, columns)]
    if len(asked) >= room:
        return [Text.assemble("  Answer in: ", styled(f"foundry watch {run.id}", "bold"))]
    if run.status == "paused":
        return [Text.assemble("  ", styled(words.standing(run, now_ms), "dim"))]
    return asked if run.live else [Text.assemble("  ", styled(run.outcome_detail, "dim"))]


def _question(run: RunSummary, question: Pending, columns: int) -> list[Text]:
    *asked, command = (line[2:].expandtabs(4) for line in question_lines(run, question))
    room = max(columns - 4, 2)
    quoted = [Text.assemble(("  │ ", "yellow"), part) for line in asked for part in folded(Text(line), room)]
    if len(command) > columns - 2:
        return [*quoted, Text.assemble("  Answer in: ", styled(f"foundry watch {run.id}", "bold")), Text()]
    return [*quoted, Text(f"  {command}", "bold"), Text()]


def _rows(runs: list[RunSummary], now_ms: int, columns: int) -> list[Text]:
    cells = [
        (
            styled(run.id, "bold" if run.live else ""),
            Text("needs you" if run.pending else run.status, style_of(run.status)),
            styled(text.headline(place(run), _WIDEST_PLACE)),
            Text("" if run.status == "queued" else text.duration(run.worked_ms(now_ms))),
            Text(text.cost(run.usage, run.partial_usd) if run.usage else ""),
        )
        for run in runs
    ]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    rows = []
    for run, row in zip(runs, cells, strict=True):
        line = Text.assemble((MARKS[run.status], style_of(run.status)), " ")
        for cell, room in zip(row, widths, strict=True):
            if room and line.cell_len + room <= columns:
                line += fitted(cell, room, pad=True) + "  "
        rows.append(line + styled(run.request, "dim") if columns - line.cell_len > 8 else line[:-2])
    return rows
