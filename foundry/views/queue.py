"""What `queue` says: the runs in line, and why they wait."""

from collections import Counter

from foundry.projections.documents import Requeued, RunSummary
from foundry.system.clock import now_ms
from foundry.text import counted, listed
from foundry.views import text
from foundry.views.tables import run_table

_QUEUED_SHOWN = 30


def show_queue(runs: list[RunSummary], requeued: Requeued) -> str:
    """`runs` are the live ones, oldest first."""
    if not runs:
        return "The queue is empty. Fill it with: foundry queue FILE..."
    waiting = [each for each in runs if each.status == "queued"]
    shown = [each for each in runs if each.status != "queued"] + waiting[:_QUEUED_SHOWN]
    tally = ", ".join(
        f"{count:,} {status}" for status, count in Counter(each.status for each in runs).items()
    )
    back = [f"Interrupted, and put back in line: {listed(requeued.queued)}"] * bool(requeued.queued)
    told = {each.held for each in shown}
    holds = dict.fromkeys(text.plain(each.held) for each in waiting if each.held and each.held not in told)
    return "\n".join([run_table(shown, now_ms()), *holds, "", *back, f"{tally}."])


def queued(count: int, first: RunSummary) -> str:
    warnings = (f"Warning: {text.plain(each)}" for each in first.warnings)
    return "\n".join(
        [
            *warnings,
            f"Queued {counted(count, 'task')}. Follow with `foundry watch`, or come back to `foundry list`.",
        ]
    )
