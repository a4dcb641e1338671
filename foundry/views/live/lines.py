"""Styled lines of a known width. A `Text` is never read as markup."""

import io
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from foundry.views import text

MARKS = {
    "queued": "·",
    "skipped": "-",
    "running": "●",
    "waiting": "?",
    "paused": "‖",
    "success": "✓",
    "accepted": "✓",
    "unproven": "?",
    "fail": "✗",
    "failed": "✗",
    "rejected": "✗",
    "stopped": "■",
    "killed": "■",
}


def style_of(status: str) -> str:
    return text.STATUS_COLOURS.get(status, "dim")


def styled(said: str, style: str = "") -> Text:
    """Anyone's text, as one line."""
    return Text(text.headline(said, 400), style)


def fitted(line: Text, columns: int, *, pad: bool = False) -> Text:
    line = line.copy()
    line.truncate(max(columns, 1), overflow="ellipsis", pad=pad)
    return line


def spread(left: Text, right: Text, columns: int) -> Text:
    """`right` against the right edge, unless that leaves `left` less than half of the line."""
    room = columns - right.cell_len - 2
    if not right or room < min(left.cell_len, columns // 2):
        return left
    return Text.assemble(fitted(left, room, pad=True), "  ", right)


def folded(line: Text, columns: int) -> list[Text]:
    """All of `line`, on as many lines as it takes."""
    return list(line.wrap(_console(io.StringIO(), columns), max(columns, 2), overflow="fold"))


def _console(out: io.StringIO, columns: int) -> Console:
    return Console(file=out, force_terminal=True, color_system="standard", no_color=False, width=columns)


def rendered(lines: Iterable[Text], columns: int) -> list[str]:
    """Each line cut to `columns`, in the 16 colours that follow the terminal's own theme."""
    out = io.StringIO()
    console = _console(out, columns)
    for line in lines:
        line = fitted(line, columns)
        line.rstrip()
        console.print(line, soft_wrap=True)
    return out.getvalue().split("\n")[:-1]
