"""How runs stand with their pull requests, for `foundry pr`."""

from foundry.projections.documents import RunSummary
from foundry.projections.wording import next_steps
from foundry.views import text, words
from foundry.views.outcome import what_next


def is_well(run: RunSummary) -> bool:
    """Whether its pull request has its work, and is open or merged."""
    pull = run.pull_request
    has_work = pull and pull.state == "open" and pull.head == run.commit and run.complete
    return bool(run.merged or has_work) and not run.publish_detail


def show_pull_requests(runs: list[RunSummary]) -> str:
    lines = [line for run in runs for line in _standing(run)]
    if len(runs) == 1 and not runs[0].publish_detail:
        steps = (
            [("clean", "remove its worktree")]
            if runs[0].merged and runs[0].has_worktree
            else next_steps(runs[0])
        )
        lines += what_next(steps[:2])
    return "\n".join(lines) or "No pull request is open."


def _standing(run: RunSummary) -> list[str]:
    pull = run.pull_request
    head = f"{run.id}: {text.one_line(words.pull_request(pull)) if pull else 'no pull request'}"
    if run.publish_detail or is_well(run) or not pull or pull.state == "closed":
        return [head, *text.prose(run.publish_detail)]
    return [head, *text.prose(f"It lacks the latest work of the run, which is {run.status}.")]
