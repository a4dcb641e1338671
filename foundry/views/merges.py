"""What `merge` says, of one run or of several."""

from foundry.events.spec import RunSpec
from foundry.projections.documents import RunSummary
from foundry.text import counted
from foundry.views import text
from foundry.views.outcome import merge_refusal


def heading(spec: RunSpec) -> str:
    return text.bold(f"{spec.id}  {text.headline(spec.request, 70)}")


def why_not_merged(run: RunSummary) -> str:
    unchanged = ", and nothing changed" if run.complete else ""
    return f"{run.id} was not merged{unchanged}: {merge_refusal(run) or 'see above'}"


def show_merges(runs: list[RunSummary]) -> str:
    if not runs:
        return "No accepted run is waiting to be merged."
    left = [each for each in runs if not each.merged]
    tally = f"Merged {len(runs) - len(left):,} of {counted(len(runs), 'run')}."
    return "\n".join(["", *map(why_not_merged, left), text.bold(tally)])
