"""A run's lanes as bars on one time axis."""

from dataclasses import dataclass
from itertools import groupby

from rich.text import Text

from foundry.projections.documents import PhaseSummary, RunSummary
from foundry.projections.nodes import Span
from foundry.projections.trace import Trace
from foundry.views import text, words
from foundry.views.live.lines import MARKS, fitted, style_of, styled

_WIDEST_NAME, _WIDEST_MODEL, _NARROWEST_BAR = 20, 24, 22
# A failed round differs in shape too, for terminals and eyes without colour.
_FILLS = {"fail": "▒", "stopped": "▒", "": "·"}
_FILL = "▇"


@dataclass(frozen=True, slots=True)
class _Lane:
    name: str
    status: str
    spans: list[Span]
    phase: PhaseSummary | None = None


def waterfall(
    run: RunSummary, trace: Trace, ms: int, columns: int, rows: int, *, heading: bool
) -> list[Text]:
    """At most `rows` lines, around the lane that matters most. `ms` is the end of the axis."""
    lanes = _lanes(run, trace)
    above, shown, below = _window(lanes, max(rows - heading, 1))
    name_width = min(max(5, *(text.width(lane.name) for lane in shown)), _WIDEST_NAME, columns // 3)
    facts = [_facts(lane, ms) for lane in shown]
    widths = {
        title: max(len(title), 7 if title == "TIME" else 0, *(text.width(each[title]) for each in facts))
        for title in facts[0]
        if title == "TIME" or any(each[title] for each in facts)
    }

    def bar_width() -> int:
        return columns - name_width - 4 - sum(each + 2 for each in widths.values())

    for spare in ("MODEL", "COST", "ATTEMPTS"):
        if bar_width() < (_NARROWEST_BAR if spare == "MODEL" else _NARROWEST_BAR // 2):
            widths.pop(spare, None)
    cells = max(bar_width(), 1)

    def figures(values: dict[str, str]) -> Text:
        line = Text()
        for title, room in widths.items():
            padding = " " * (room - text.width(values[title]))
            cell = values[title] + padding if title == "MODEL" else padding + values[title]
            retried = title == "ATTEMPTS" and values[title] not in ("", "1", title)
            line.append(f"  {cell}", "yellow" if retried else "dim" if title in ("MODEL", "ATTEMPTS") else "")
        return line

    lines = []
    if heading:
        axis = "0" + text.duration(ms).rjust(cells - 1) if cells > 9 else " " * cells
        titles = figures({title: title for title in widths})
        lines.append(Text(f"  {'PHASE':{name_width}}  {axis}{titles.plain}", "dim"))
    placed = _placed(shown, ms, cells)
    for row, (lane, values) in enumerate(zip(shown, facts, strict=True)):
        bar = _bar(lane, [placed[row, number] for number in range(len(lane.spans))], cells)
        weight = {"running": "bold", "waiting": "bold", "queued": "dim", "skipped": "dim"}.get(
            lane.status, ""
        )
        name = fitted(styled(lane.name, weight), name_width, pad=True)
        mark = (MARKS[lane.status], style_of(lane.status))
        numbers = figures(values)
        if not lane.spans:
            numbers.stylize("dim")
        lines.append(Text.assemble(mark, " ", name, "  ", bar, numbers))
    if (above or below) and len(lines) < rows:
        hidden = [f"{number} {where}" for number, where in ((above, "earlier"), (below, "later")) if number]
        lines.append(Text(f"  and {', '.join(hidden)}", "dim"))
    return lines


def _lanes(run: RunSummary, trace: Trace) -> list[_Lane]:
    def spans(found: list[Span]) -> list[Span]:
        # A crash closes nothing.
        end = trace.axis_ms
        return found if run.live else [Span(s.start, end, "stopped") if s.end is None else s for s in found]

    unbegun = "queued" if run.live else "skipped"

    def own(name: str, found: list[Span]) -> _Lane:
        return _Lane(name, spans(found)[-1].status if found else unbegun, spans(found))

    lanes = [own("setup", trace.preparations)]
    for phase in run.phases:
        lanes.append(
            _Lane(phase.name, words.phase_status(run, phase), spans(trace.phases[phase.name].spans), phase)
        )
    if trace.merges or (run.live and run.merge_policy == "auto"):
        lanes.append(own("merge", trace.merges))
    return lanes


def _window(lanes: list[_Lane], rows: int) -> tuple[int, list[_Lane], int]:
    if len(lanes) <= rows:
        return 0, lanes, 0
    rows = max(rows - 1, 1)
    focus = max((n for n, lane in enumerate(lanes) if lane.status not in ("queued", "skipped")), default=0)
    first = max(0, min(focus - rows * 2 // 3, len(lanes) - rows))
    return first, lanes[first : first + rows], len(lanes) - first - rows


def _facts(lane: _Lane, ms: int) -> dict[str, str]:
    took = sum(span.until(ms) - span.start for span in lane.spans)
    phase = lane.phase or PhaseSummary(lane.name)
    # An agent that is still at its first turn may yet report.
    spent = phase.agent and phase.attempts and (phase.usage or phase.status != "running")
    return {
        "TIME": text.duration(took) if lane.spans else "reused" if phase.reused else lane.status,
        "ATTEMPTS": str(phase.attempts or ""),
        "MODEL": text.headline(phase.model or "", _WIDEST_MODEL),
        "COST": text.cost(phase.usage, phase.partial_usd) if spent else "",
    }


def _placed(lanes: list[_Lane], ms: int, cells: int) -> dict[tuple[int, int], range]:
    """The cells of each round, by the numbers of its lane and of itself.

    Every round gets a cell, however short it was. Unless there are too many, that cell is its own, so that
    a quick red test parts the two builds around it. Rounds that ran side by side share their cells.
    """
    rounds = sorted(
        (span.start, span.until(ms), row, number)
        for row, lane in enumerate(lanes)
        for number, span in enumerate(lane.spans)
    )
    stages: list[list[tuple[int, int, int, int]]] = []
    for each in rounds:
        if not stages or each[0] >= max(end for _, end, _, _ in stages[-1]):
            stages.append([])
        stages[-1].append(each)
    apart, scale = len(stages) <= cells // 2, cells / max(ms, 1)
    placed, taken = {}, 0
    for index, stage in enumerate(stages):
        floor, limit = taken * apart, cells - (len(stages) - index - 1) * apart
        for start, end, row, number in stage:
            first = min(max(round(start * scale), floor), limit - 1)
            placed[row, number] = range(first, min(max(round(end * scale), first + 1), limit))
            taken = max(taken, placed[row, number].stop)
    return placed


def _bar(lane: _Lane, places: list[range], cells: int) -> Text:
    statuses = [""] * cells
    for span, place in zip(lane.spans, places, strict=True):
        statuses[place.start : place.stop] = [lane.status if span.end is None else span.status] * len(place)
    bar = Text()
    for status, group in groupby(statuses):
        bar.append(_FILLS.get(status, _FILL) * len(list(group)), style_of(status))
    return bar
