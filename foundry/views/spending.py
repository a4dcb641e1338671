"""Spend by day, model and outcome."""

from collections.abc import Iterator, Sequence

from foundry.projections.documents import Spending, Spent
from foundry.text import counted
from foundry.views import text
from foundry.views.tables import table

_FIGURES = ("RUNS", "TOKENS", "CREDITS", "COST")
_FLOOR = "A + marks a figure that leaves out spend that is unreported, or has no price."
_PRICES = "To price a model's tokens in later runs, add it under [prices] in the configuration."


def show_spending(spending: Spending) -> str:
    since, total = text.local_time(spending.since), spending.total
    if not total.runs:
        return "\n".join([f"No spend was reported since {since}.", *_damage(spending)])
    spent = f"{text.spend(total.usage, total.partial_usd)}, in {counted(total.runs, 'run')}"
    remarks = [line for note in notes(spending) for line in text.prose(note, 0)]
    blocks = [[text.bold(f"Spend since {since}"), *text.prose(spent)], _tables(spending)]
    blocks += [list(map(text.dim, remarks)), list(_damage(spending))]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def sections(spending: Spending) -> dict[str, list[tuple[str, Spent]]]:
    return {
        "DAY": [(row.day, row) for row in spending.days],
        "MODEL": [(row.model or "(not named)", row) for row in spending.models],
        "OUTCOME": [(row.status, row) for row in spending.outcomes],
    }


def shares(rows: Sequence[Spent]) -> list[float]:
    """In percent of the largest: of the dollars if all have a price, else of the tokens."""
    dollars = [row.usage.usd if row.usage else 0 for row in rows]
    amounts = [(row.tokens if None in dollars else usd) or 0 for row, usd in zip(rows, dollars, strict=True)]
    return [round(100 * each / (max(amounts) or 1), 2) for each in amounts]


def _tables(spending: Spending) -> list[str]:
    """Laid out as one table, so that the figures of all three line up."""
    has_credits = spending.total.usage and spending.total.usage.credits is not None
    titles = [title for title in _FIGURES if title != "CREDITS" or has_credits]
    named_rows = sections(spending)
    named_rows["DAY"].append(("Total", spending.total))
    rows = []
    for heading, named in named_rows.items():
        rows += [
            [heading, *titles],
            *([name, *map(figures(row).__getitem__, titles)] for name, row in named),
        ]
    laid_out = iter(table(["", *titles], rows, right=titles, whole=titles, status="").split("\n")[1:])
    lines = []
    for named in named_rows.values():
        lines += ["", text.dim(next(laid_out)), *(next(laid_out) for _ in named)]
    return lines[1:]


def figures(row: Spent) -> dict[str, str]:
    if (usage := row.usage) is None:
        return {"RUNS": f"{row.runs:,}", "TOKENS": "unreported", "CREDITS": "", "COST": "unreported"}
    floor = "" if usage.complete else "+"
    is_priced = usage.usd is not None or row.partial_usd is not None
    return {
        "RUNS": f"{row.runs:,}",
        "TOKENS": text.tokens(usage.tokens) + floor,
        "CREDITS": "" if usage.credits is None else f"{usage.credits:,.2f}{floor}",
        "COST": text.cost(usage, row.partial_usd) if is_priced else "no price",
    }


def notes(spending: Spending) -> Iterator[str]:
    usage, partial_usd = spending.total.usage, spending.total.partial_usd
    if usage and (partial_usd is not None or not usage.complete):
        yield _FLOOR
    if usage and usage.usd is None:
        yield _PRICES


def _damage(spending: Spending) -> Iterator[str]:
    for each in spending.damaged:
        yield text.bold(f"Not counted: {text.one_line(each.run)}")
        yield from text.prose(text.headline(each.error, 400))
