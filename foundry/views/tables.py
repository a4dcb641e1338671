"""Tables: their layout, and those of `list` and `catalog`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from foundry.projections.documents import RunSummary
from foundry.views import text

_GAP = "  "
_NARROWEST = 12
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


def run_table(summaries: Iterable[RunSummary], now_ms: int) -> str:
    rows = [_row(summary, now_ms) for summary in summaries]
    if not rows:
        return 'No runs. Start one with: foundry run "your request"'
    return table(
        ("RUN", "STATUS", "PIPELINE", "STARTED", "TIME", "COST", "REQUEST"),
        rows,
        right=("TIME", "COST"),
        whole=("RUN", "STATUS", "COST"),
        spare=("PIPELINE", "TIME", "COST", "STARTED"),
        status="STATUS",
    )


def _row(run: RunSummary, now_ms: int) -> tuple[str, ...]:
    worked = run.worked_ms(now_ms)
    note = "(merged) " if run.merged else "(discarded) " if run.discarded else ""
    return (
        run.id,
        run.status,
        run.pipeline,
        text.age(now_ms - run.started_at),
        text.duration(worked),
        text.cost(run.usage, run.partial_usd),
        note + text.headline(run.request),
    )


def show_catalog(lists: Mapping[str, Sequence[Any]]) -> str:
    return "\n\n".join(_catalog_table(kind, items) for kind, items in lists.items())


def _catalog_table(kind: str, items: Sequence[Any]) -> str:
    if kind == "models" and not items:
        return _NO_MODELS
    columns = ("source", "harness", "description") if kind == "models" else ("source", "description")
    header = [title.upper() for title in (kind, *columns)]
    rows = [[item.name, *(getattr(item, column) or "" for column in columns)] for item in items]
    return table(header, rows, whole=header[:1])
