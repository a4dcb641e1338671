"""The board, drawn: a repository's runs on one screen."""

from rich.text import Text

from foundry.projections.documents import Pending, RunSummary
from foundry.views import text
from foundry.views.board import by_need, place, question_lines, tally
from foundry.views.live.lines import MARKS, fitted, folded, rendered, style_of, styled

_WIDEST_PLACE = 20


def board(runs: list[RunSummary], now_ms: int, columns: int, rows: int) -> list[str]:
    """At most `rows` lines. A question is shown whole or not at all, since a part could mislead."""
    runs = by_need(runs)
    lines = [Text.assemble(("Foundry", "bold"), "  ", tally(runs)), Text()]
    if not runs:
        lines.append(Text('Runs appear here as they start: foundry run "your request"', "dim"))
    shown = _rows(runs[:rows], now_ms, columns)
    for number, (run, row) in enumerate(zip(runs, shown, strict=False)):
        after = len(runs) - number - 1
        room = rows - len(lines) - bool(after)
        if room < 1:
            lines.append(Text(f"  and {after + 1} more", "dim"))
            break
        below = [line for asked in run.pending for line in _question(run, asked, columns)]
        if below and len(below) >= room:
            below = [Text.assemble("  Answer in: ", styled(f"foundry watch {run.id}", "bold"))]
        elif not run.live:
            below = [Text.assemble("  ", styled(run.outcome_detail, "dim"))]
        lines += [row, *below][:room]
    return rendered(lines[:rows], columns)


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
            Text(text.duration(run.worked_ms(now_ms))),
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
