"""Whether a worktree and its branch may go. Any doubt keeps them."""

import shlex
from typing import NamedTuple

from foundry.events.run import Merged
from foundry.rules.run import Run
from foundry.text import listed
from foundry.workspace.leftovers import Leftovers
from foundry.workspace.worktree.layout import Layout

_FILES_NAMED = 3


class Keep(NamedTuple):
    reason: str
    discard: str = ""


class Spent(NamedTuple):
    """Nothing would be lost. `merged_into` is the branch that holds the work, if there was any."""

    merged_into: str | None = None


def judge_run(run: Run, layout: Layout, leftovers: Leftovers) -> Keep | Spent:
    if reason := leftovers.in_use():
        return Keep(reason)
    discard = _by_hand(layout, leftovers) if run.removed else f"foundry discard {run.spec.id}"
    base, last = run.spec.place.base, run.work.checkpoint
    if files := leftovers.changes(leftovers.tip or last.head, frozenset(run.written)):
        return Keep(f"its worktree has the only copy of {listed(files, _FILES_NAMED)}", discard)
    commits = [commit for commit in leftovers.commits() if commit != base.commit]
    if not run.removed:
        is_gone = not leftovers.has_folder and leftovers.tip in (None, last.head)
        if is_gone and layout.shared.tree_of(last.tree) != layout.shared.tree_of(last.head):
            return Keep("its worktree is gone, and a checkpoint has its uncommitted work", discard)
        # Deleting or resetting the branch does not land what the run had committed.
        commits = commits or ([last.head] if run.work.is_committed else [])
    if not commits:
        return Spent()
    if branch := leftovers.merged_into(commits, base.target):
        return Spent(branch)
    if isinstance(run.merge, Merged) and set(commits) <= {last.head, run.merge.commit}:
        return Spent(run.merge.target)
    return Keep(f"its commits are not merged{f' into {base.target}' if base.target else ''}", discard)


def judge_stray(layout: Layout, leftovers: Leftovers) -> Keep | Spent:
    """For what bears the name of a run that is not in the log."""
    if reason := leftovers.in_use():
        return Keep(f"not in the log, and {reason}")
    if files := leftovers.changes(leftovers.tip or "HEAD", None):
        return Keep(
            f"not in the log, and has the only copy of {listed(files, _FILES_NAMED)}",
            _by_hand(layout, leftovers),
        )
    if (commits := leftovers.commits()) and not leftovers.merged_into(commits, None):
        return Keep("not in the log, and its commits are not merged", _by_hand(layout, leftovers))
    return Spent()


def _by_hand(layout: Layout, leftovers: Leftovers) -> str:
    path, steps = shlex.quote(str(layout.path)), []
    if leftovers.registered:
        steps.append(f"git worktree remove --force {path}")
    elif leftovers.has_folder:
        steps.append(f"rm -rf {path}")
    if leftovers.tip:
        steps.append(f"git branch -D {shlex.quote(layout.place.branch)}")
    return " && ".join(steps)
