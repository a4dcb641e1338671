"""Whether a worktree and its branch may go. Any doubt keeps them."""

import shlex
from typing import NamedTuple

from foundry.events.run import Merged
from foundry.rules.run import Run
from foundry.text import listed
from foundry.workspace.remains import Remains
from foundry.workspace.worktree.layout import Layout

_FILES_NAMED = 3


class Keep(NamedTuple):
    reason: str
    discard: str = ""


class Spent(NamedTuple):
    """Nothing would be lost. `landed_on` is the branch that holds the work, if there was any."""

    landed_on: str | None = None


def judge_run(run: Run, layout: Layout, remains: Remains) -> Keep | Spent:
    if reason := remains.in_use():
        return Keep(reason)
    discard = _by_hand(layout, remains) if run.removed else f"foundry discard {run.spec.id}"
    base, last = run.spec.place.base, run.work.checkpoint
    if files := remains.changes(remains.tip or last.head, frozenset(run.written)):
        return Keep(f"its worktree has the only copy of {listed(files, _FILES_NAMED)}", discard)
    commits = [commit for commit in remains.commits() if commit != base.commit]
    if not run.removed:
        if not remains.has_folder and remains.tip in (None, last.head):
            trees = layout.shared.lines("rev-parse", f"{last.tree}^{{tree}}", f"{last.head}^{{tree}}")
            if trees[0] != trees[1]:
                return Keep("its worktree is gone, and a checkpoint has its uncommitted work", discard)
        # Deleting or resetting the branch does not land what the run had committed.
        commits = commits or ([last.head] if run.work.is_committed else [])
    if not commits:
        return Spent()
    if branch := remains.landed_on(commits, base.target):
        return Spent(branch)
    if isinstance(run.merge, Merged) and set(commits) <= {last.head, run.merge.commit}:
        return Spent(run.merge.target)
    return Keep(f"its commits are not merged{f' into {base.target}' if base.target else ''}", discard)


def judge_stray(layout: Layout, remains: Remains) -> Keep | Spent:
    """For what bears the name of a run that is not in the log."""
    if reason := remains.in_use():
        return Keep(f"not in the log, and {reason}")
    if files := remains.changes(remains.tip or "HEAD", None):
        return Keep(
            f"not in the log, and has the only copy of {listed(files, _FILES_NAMED)}",
            _by_hand(layout, remains),
        )
    if (commits := remains.commits()) and not remains.landed_on(commits, None):
        return Keep("not in the log, and its commits are not merged", _by_hand(layout, remains))
    return Spent()


def _by_hand(layout: Layout, remains: Remains) -> str:
    path, steps = shlex.quote(str(layout.path)), []
    if remains.registered:
        steps.append(f"git worktree remove --force {path}")
    elif remains.has_folder:
        steps.append(f"rm -rf {path}")
    if remains.tip:
        steps.append(f"git branch -D {layout.place.branch}")
    return " && ".join(steps)
