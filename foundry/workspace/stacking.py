"""A run that starts from another run's branch is the next of its chain, and lands where that one lands."""

from foundry.config.branches import runs_named_in
from foundry.events.log import Log
from foundry.events.run import Merged
from foundry.events.spec import Base
from foundry.events.store import Store
from foundry.rules.machines import replay
from foundry.rules.run import Run
from foundry.workspace.git import Git


def base_on_run(git: Git, store: Store, branch: str) -> Base | None:
    """None unless `branch` is that of a run with a target. Once that run is merged, it means the target."""
    run = _owner_of(store, branch)
    if run is None or (target := run.spec.place.base.target) is None:
        return None
    own, tip = run.spec.place.base, git.commit_of(f"refs/heads/{branch}")
    landed = git.commit_of(f"refs/heads/{target}") if isinstance(run.merge, Merged) else None
    if landed and (tip is None or git.contains(landed, tip)):
        return Base(target, landed, target)
    if tip is None:
        return None
    return Base(branch, tip, target, after=own.after if tip == own.commit else run.spec.id)


def _owner_of(store: Store, branch: str) -> Run | None:
    with Log(store.database_or_empty) as log:
        runs = (replay(records).run for records in map(log.read, runs_named_in(branch)) if records)
        return next((run for run in runs if run.spec.place.branch == branch), None)
