"""What `merge` says, of one run or of several."""

from foundry.events.spec import RunSpec
from foundry.projections.documents import RunSummary
from foundry.projections.wording import next_steps
from foundry.text import counted
from foundry.views import text
from foundry.views.outcome import merge_refusal, what_next


def heading(spec: RunSpec) -> str:
    return text.bold(f"{spec.id}  {text.gist(spec.request, 70)}")


def why_not_merged(run: RunSummary) -> str:
    """The refusal of finished work has its own advice."""
    unchanged = ", and nothing changed" if run.complete else ""
    advice = [] if run.complete else what_next(next_steps(run)[:1])
    return "\n".join([f"{run.id} was not merged{unchanged}: {merge_refusal(run) or 'see above'}", *advice])


def fate_of_rival(run: RunSummary) -> str:
    if not run.has_worktree:
        return f"Its rival {run.id} is discarded."
    why = "is live" if run.live else "is checked out, or has been changed by hand"
    return f"Its rival {run.id} is kept, since it {why}. To remove it: foundry discard {run.id}"


def show_merges(runs: list[RunSummary]) -> str:
    if not runs:
        return "No accepted run is waiting to be merged."
    left = [each for each in runs if not each.merged]
    tally = f"Merged {len(runs) - len(left):,} of {counted(len(runs), 'run')}."
    return "\n".join(["", *map(why_not_merged, left), text.bold(tally)])
