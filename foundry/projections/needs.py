"""What each run needs of a person."""

from typing import Literal

from foundry.events.values import Value
from foundry.projections.documents import RunSummary

# In the order in which a person should see to them.
Need = Literal["answer", "judgement", "merge", "repair", "review", "live", "queued", "nothing"]


class Group(Value, frozen=True):
    need: Need
    runs: tuple[RunSummary, ...]


class Listing(Value, frozen=True):
    """`left_out` counts the older runs that may need something too, and the queue's later ones."""

    groups: tuple[Group, ...]
    left_out: int


def need_of(run: RunSummary) -> Need:
    if run.live:
        return "answer" if run.pending else "queued" if run.status == "queued" else "live"
    if run.merged or run.discarded or (run.worktree_removed and (run.complete or run.commit)):
        return "nothing"
    # Without `--pr` or a pull request, a run that could not be published can still be merged.
    if not run.complete or run.merge_fault or (run.publish_detail and (run.publishes or run.pull_request)):
        return "repair"
    if pull := run.pull_request:
        if pull.state == "open" and pull.head == run.commit:
            return "repair" if pull.checks == "failure" else "review"
        return "judgement"
    is_chosen = not run.rivals or run.rank == 1
    return "merge" if run.status == "accepted" and run.has_committed_work and is_chosen else "judgement"
