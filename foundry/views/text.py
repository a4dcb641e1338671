"""Words and numbers for a terminal. All text from users, agents and commands passes through `plain`."""

import re
import shutil
import sys
import textwrap
import time
from bisect import bisect_right

import click

from foundry.events.values import FAILURE, Change, DiffStat, Usage
from foundry.text import UNSAFE, counted, listed

# Only sequences that can hold no words are dropped. Of any other, the escape character is replaced and the
# rest stays visible, so that no part of a command can be hidden from the person who approves it.
_STYLING = re.compile(r"\x1b\[[0-9;?]*[mKJHABCDGhl]")
_LINE_BREAK = re.compile(r"\r*\n|[\r\u2028\u2029]")
_AFTER_TITLE = re.compile(r"(?<=[^\s.:;,!?]) *\n *\n\s*(?=\S)")
_ELLIPSIS = "..."

STATUS_COLOURS = {
    "accepted": "green",
    "success": "green",
    "rejected": "red",
    "failed": "red",
    "fail": "red",
    "unproven": "yellow",
    "killed": "yellow",
    "stopped": "yellow",
    "waiting": "yellow",
    "paused": "yellow",
    "running": "cyan",
}


def plain(text: str) -> str:
    """`text` without anything that a terminal would obey, apart from newlines and tabs."""
    return UNSAFE.sub("\ufffd", _LINE_BREAK.sub("\n", _STYLING.sub("", text)))


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def headline(text: str, limit: int = 200) -> str:
    """The start of a text of any size, on one line."""
    return clip(one_line(text.lstrip()[: limit * 8]), limit)


def gist(text: str, limit: int = 200) -> str:
    """`headline` for a request, in which a colon keeps a title from running into the text below it."""
    return headline(_AFTER_TITLE.sub(": ", plain(text.lstrip()[: limit * 8]), count=1), limit)


def indented(text: str, by: int = 2) -> list[str]:
    """The lines of `text`, plain. Their indent keeps them from passing for Foundry's own."""
    text = plain(text).strip("\n").rstrip()
    return [(" " * by + line).rstrip() for line in text.split("\n")] if text else []


def prose(text: str, by: int = 2) -> list[str]:
    """`indented`, and wrapped to the terminal. A path is never split, so that it can be copied."""
    lines, columns = indented(text, by), terminal_width()
    if columns is None:
        return lines
    wrapper = textwrap.TextWrapper(
        max(columns, by + 20), subsequent_indent=" " * by, break_long_words=False, break_on_hyphens=False
    )
    return [part for line in lines for part in wrapper.wrap(line) or [""]]


def excerpt(text: str, most: int, by: int = 2, whole: str = "") -> list[str]:
    """Fewer than `most` lines of a longer text, with its gaps marked, and the file that has it `whole`."""
    lines = [clip(line.expandtabs(4), 300) for line in indented(text, by) if line]
    if len(lines) <= most:
        return lines
    shown, last = [], -1
    for number in _telling(lines, most - 1):
        if number - last == 2:
            shown.append(lines[number - 1])
        elif number - last > 2:
            shown.append(dim(f"{' ' * by}({number - last - 1} more lines)"))
        shown.append(lines[number])
        last = number
    return shown + ([dim(f"{' ' * by}whole output: {plain(whole)}")] if whole else [])


def _telling(lines: list[str], room: int) -> list[int]:
    """Which lines to keep: the first failures with what follows them, and the end, where the verdict is."""
    end = len(lines)
    failures = [number for number, line in enumerate(lines) if re.search(FAILURE, line)]
    if failures:
        following = (near for number in failures for near in range(number, min(number + room, end)))
        wanted = [0, *range(end - room // 4, end), *failures[: room // 2], *following]
    else:
        wanted = list(range((room + 1) // 4))
    return sorted(list(dict.fromkeys([*wanted, *reversed(range(end))]))[:room])


def width(text: str) -> int:
    """The columns that a plain line takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def clip(text: str, limit: int) -> str:
    """A plain line cut to `limit` columns."""
    if width(text) <= limit:
        return text
    mark = _ELLIPSIS if limit > len(_ELLIPSIS) else ""
    end = bisect_right(range(1, len(text) + 1), limit - len(mark), key=lambda end: width(text[:end]))
    return text[:end].rstrip() + mark


def terminal_width() -> int | None:
    """None when output is piped."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def dim(text: str) -> str:
    return click.style(text, dim=True)


def bold(text: str) -> str:
    return click.style(text, bold=True)


def status_word(status: str) -> str:
    return click.style(status, fg=STATUS_COLOURS.get(status))


def duration(ms: int) -> str:
    if ms < 1000:
        return f"{ms}ms"
    if ms < 10_000:
        return f"{ms // 100 / 10}s"
    minutes, seconds = divmod(ms // 1000, 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def age(ms: int) -> str:
    for unit, size in (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000)):
        if ms >= size:
            return f"{ms // size}{unit} ago"
    return "just now"


def ahead(ms: int) -> str:
    """Rounded up, so that what is still to come never reads as due."""
    if ms <= 0:
        return "any moment now"
    if ms <= 59_000:
        return f"in {-(-ms // 1000)}s"
    hours, minutes = divmod(-(-ms // 60_000), 60)
    parts = {"d": hours // 24, "h": hours % 24, "m": minutes if hours < 24 else 0}
    return "in " + " ".join(f"{number}{unit}" for unit, number in parts.items() if number)


def local_time(at: int, now_ms: int | None = None) -> str:
    """With its date, unless that is the date of `now_ms`."""
    try:
        then = time.localtime(at // 1000)
        today = now_ms is not None and then[:3] == time.localtime(now_ms // 1000)[:3]
        return time.strftime("%H:%M %Z" if today else f"%H:%M %Z on %a {then.tm_mday} %b %Y", then)
    except (OverflowError, OSError, ValueError):
        return "an impossible time"


def due(at: int, now_ms: int) -> str:
    return f"at {local_time(at, now_ms)} ({ahead(at - now_ms)})"


def tokens(number: int) -> str:
    if number < 10_000:
        return f"{number:,}"
    return f"{number / 1000:.1f}k" if number < 999_950 else f"{number / 1_000_000:.2f}M"


def dollars(usd: float) -> str:
    if 0 < usd < 0.01:
        return f"${max(usd, 0.0001):.4f}"
    return f"${usd:,.2f}"


def spend(usage: Usage | None, partial_usd: float | None = None) -> str:
    """All that is known of a spend. "At least" marks a figure that leaves something out."""
    if usage is None:
        return "unreported"
    parts = [f"{tokens(usage.tokens)} tokens"] if usage.tokens else []
    if usage.credits is not None:
        parts.append(f"{usage.credits:,.2f}".rstrip("0").rstrip(".") + " credits")
    if usage.usd is not None:
        parts.append(dollars(usage.usd))
    elif partial_usd is not None:
        parts.append(f"{dollars(partial_usd)} for the part with a price")
    if not parts:
        return "0 tokens" if usage.complete else "unreported"
    return ("" if usage.complete else "at least ") + ", ".join(parts)


def cost(usage: Usage | None, partial_usd: float | None = None) -> str:
    """One figure for a table: dollars if there are any, else tokens. A "+" marks one that is a floor."""
    if usage is None:
        return "unreported"
    floor = "" if usage.complete else "+"
    if usage.usd is not None:
        return dollars(usage.usd) + floor
    if partial_usd is not None:
        return f"{dollars(partial_usd)}+"
    return f"{tokens(usage.tokens)}{floor} tokens" if usage.tokens else spend(usage)


def diffstat(stat: DiffStat) -> str:
    return f"{counted(stat.files, 'file')}, +{stat.added} -{stat.removed}" if stat.files else "none"


def exit_words(exit_code: int | None) -> str:
    if exit_code is None:
        return "timed out"
    return f"ended by signal {-exit_code}" if exit_code < 0 else f"exit {exit_code}"


def paths(changes: tuple[Change, ...]) -> str:
    return listed([one_line(change.path) for change in changes], 3)
