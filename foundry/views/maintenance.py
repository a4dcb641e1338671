"""The screens of `doctor`, `clean` and `discard`."""

from collections.abc import Sequence
from itertools import takewhile

import click

from foundry.events import run
from foundry.events.record import Record
from foundry.projections.documents import Cleaning
from foundry.system.diagnostics import Finding
from foundry.text import counted
from foundry.views.text import indented, one_line, plain

_MARK_WIDTH = 6


def show_findings(findings: Sequence[Finding]) -> str:
    column = max(len(one_line(finding.label)) for finding in findings) + 2
    lines = []
    for finding in findings:
        mark, colour = ("warn", "yellow") if finding.warning else ("ok", "green")
        mark, colour = (mark, colour) if finding.ok else ("FAIL", "red")
        words = finding.detail + (f"\nFix: {finding.fix}" if finding.fix else "")
        body = "\n".join(indented(words, _MARK_WIDTH + column)).lstrip()
        lines.append(
            f"{click.style(mark.ljust(_MARK_WIDTH), fg=colour)}{one_line(finding.label):{column}}{body}"
        )
    failed, warned = sum(not each.ok for each in findings), sum(each.warning for each in findings)
    verdict = f"{counted(failed, 'check')} failed" if failed else "No check failed"
    return "\n".join([*lines, "", verdict + (f", {counted(warned, 'warning')}." if warned else ".")])


def show_cleaning(report: Cleaning) -> str:
    removed, kept = ("Would remove", "Would keep") if report.dry_run else ("Removed", "Kept")
    lines = [
        f"{removed} {each.run}: {', '.join(each.what)} ({one_line(each.reason)})" for each in report.removed
    ]
    small = [
        counted(n, noun) for n, noun in ((report.locks, "lock file"), (report.letters, "inbox message")) if n
    ]
    if small:
        lines.append(f"{removed} {' and '.join(small)}")
    if not lines:
        lines.append("Nothing to remove.")
    for each in report.kept:
        lines.append(f"{kept} {one_line(each.run)}: {one_line(each.reason)}")
        if each.discard:
            lines.append(f"  To discard it: {plain(each.discard)}")
    if report.dry_run:
        lines.append(f"Would free {_size(report.freed_bytes)}. Nothing was changed.")
    else:
        freed = f"Freed {_size(report.freed_bytes)}."
        lines.append(f"Compacted the log. {freed}" if report.compacted else freed)
    return "\n".join(lines)


def _size(number: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if number >= size:
            return f"{number / size:.1f} {unit}"
    return counted(number, "byte")


def discard_warnings(records: Sequence[Record]) -> list[str]:
    since = takewhile(lambda record: not isinstance(record.event, run.DiscardRequested), reversed(records))
    return [plain(record.event.text) for record in since if isinstance(record.event, run.Warned)][::-1]
