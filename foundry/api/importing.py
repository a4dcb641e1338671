"""Taking in a run that another repository has exported. It comes whole or not at all.

The run gets this repository's folders and settings. The log hears of it last, and every step before that is
safe to repeat.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from foundry.api.exporting import checkpoints_in, portable, saved_commits
from foundry.api.history import History
from foundry.api.owners import holding
from foundry.api.planning import local_settings
from foundry.api.resuming import is_untouched, worktree_of
from foundry.api.vetting import take_objects, vetted
from foundry.config.branches import branch_name
from foundry.config.catalog import load_catalog
from foundry.errors import FoundryError, UsageError
from foundry.events.export import Contents
from foundry.events.log import Log
from foundry.events.record import AnyEvent, Record
from foundry.events.run import RunImported, Warned
from foundry.events.spec import Base, RunSpec
from foundry.events.values import Checkpoint
from foundry.projections.documents import RunSummary
from foundry.rules.machines import replay
from foundry.rules.run import SUPERVISOR, Run
from foundry.system.clock import now_ms
from foundry.text import listed
from foundry.workspace import packs
from foundry.workspace.git import Git
from foundry.workspace.repository import Repository
from foundry.workspace.worktree import Worktree, lifecycle


class Imported(NamedTuple):
    """Unless it `is_new`, the repository had all that the export holds, and nothing was changed."""

    summary: RunSummary
    is_new: bool


def import_run(history: History, export: bytes, name: str, onto: str | None) -> Imported:
    records, contents = vetted(export, name)
    run, repository = replay(records).run, history.repository
    run_id, base = run.spec.id, run.spec.place.base
    if not repository.has(base.commit):
        earlier = f", or import {base.after} first" if base.after else ""
        raise UsageError(
            f"{run_id} starts from the commit {base.commit[:10]}, which is not here. Fetch it{earlier}."
        )
    with repository.store.open_log() as log, holding(repository.store, run_id) as is_held:
        ours = _Copy(repository, log.read(run_id))
        if is_new := not ours.has_all(records, contents):
            if not is_held:
                raise UsageError(f"{run_id} is live here. Wait for it, then import again.")
            ours.require_behind(records, contents)
            mark = _mark(repository, run.spec, contents, onto)
            take_objects(Git(repository.checkout), run, contents, name)
            _Arrival(repository, run, contents, mark).settle(log, records, ours)
    return Imported(history.summary(run_id), is_new)


class _Copy:
    """What this repository has of the run already, which is usually nothing.

    If an import was the last thing to happen to it, that is its `mark`, and `shared` is what came before.
    """

    def __init__(self, repository: Repository, records: list[Record]) -> None:
        self._repository, self.records = repository, portable(records)
        self.shared = self.records
        self.run = replay(records).run if records else None
        self.mark: RunImported | None = None
        match [each.event for each in records[-2:]]:
            case [_, RunImported() as mark]:
                self.mark, self.shared = mark, self.records[:-1]
            case [RunImported() as mark, Warned()]:
                self.mark, self.shared = mark, self.records[:-2]

    @property
    def left(self) -> Checkpoint | None:
        """How its worktree was left, if it has one."""
        if self.mark:
            return self.mark.worktree
        return self.run.work.checkpoint if self.run and self.run.worktree_exists else None

    def has_all(self, theirs: list[Record], contents: Contents) -> bool:
        """Edits by hand are news too, though they leave no event."""
        if self.mark and self.shared == theirs:
            return self.mark.worktree == contents.worktree
        return self.records[: len(theirs)] == theirs

    def require_behind(self, theirs: list[Record], contents: Contents) -> None:
        """An export that only goes further, as when the run comes back, may take its place."""
        if (run := self.run) is None:
            return
        # An import that was killed may have put the new worktree there already.
        is_spare = any(is_untouched(self._repository, run, each) for each in (self.left, contents.worktree))
        if not (is_spare and theirs[: len(self.shared)] == self.shared):
            raise UsageError(
                f"Nothing was imported, because {run.spec.id} is here already, and has changed in both "
                "places. To have both, `foundry fork` it in the other repository, and export the fork."
            )


class _Arrival:
    """The run's refs, files, worktree and events."""

    def __init__(self, repository: Repository, run: Run, contents: Contents, mark: RunImported) -> None:
        self._repository, self._run, self._contents, self._mark = repository, run, contents, mark
        self._id, self._git = run.spec.id, Git(repository.checkout)
        self._worktree = Worktree(mark.place, mark.settings, repository.store, self._id)

    def settle(self, log: Log, records: list[Record], ours: _Copy) -> None:
        self._make_room(ours)
        try:
            self._keep(records)
            if self._contents.worktree:
                self._worktree.create(self._contents.worktree)
            log.append([*records[len(ours.shared) :], *self._own_records(len(records))], replacing=True)
        except BaseException:
            with suppress(FoundryError):
                # Ctrl-C can come just after the last step.
                if portable(log.read(self._id)) == ours.records:
                    self._undo(ours)
            raise

    def _make_room(self, ours: _Copy) -> None:
        branch = self._mark.place.branch
        if ours.run is None and self._worktree.was_begun():
            self._worktree.remove(save=True)  # An import that was killed has left it.
        is_the_runs = ours.run and ours.run.spec.place.branch == branch
        if not is_the_runs and self._git.commit_of(f"refs/heads/{branch}"):
            raise UsageError(f"The branch {branch} is in the way. Rename it, then import again.")
        if ours.run:
            worktree_of(self._repository, ours.run).remove(save=False)

    def _undo(self, ours: _Copy) -> None:
        self._worktree.remove(save=False)
        if ours.run is None:
            lifecycle.forget(self._git, self._repository.store, self._id)
        elif ours.left:
            worktree_of(self._repository, ours.run).create(ours.left)

    def _keep(self, records: Sequence[Record]) -> None:
        repository, contents, folder = self._repository, self._contents, Path(self._mark.folder)
        saved = (Checkpoint(commit, commit) for commit in saved_commits(records))
        checkpoints = {contents.checkpoint, *checkpoints_in(self._run, records), *saved}
        self._worktree.pin(each for each in checkpoints if repository.has(each.tree, each.head))
        packs.add_lfs_objects(repository.store.root.parent, contents.lfs)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, content in contents.files.items():
            file = folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)  # Other runs may share an attachment, by a hard link.
            file.write_bytes(content)

    def _own_records(self, after: int) -> list[Record]:
        events: list[AnyEvent] = [self._mark]
        if withheld := self._contents.withheld:
            events.append(Warned(f"These held a secret, and so were not exported: {listed(withheld)}"))
        numbered = enumerate(events, after + 1)
        return [Record(self._id, seq, now_ms(), SUPERVISOR, event) for seq, event in numbered]


def _mark(repository: Repository, spec: RunSpec, contents: Contents, onto: str | None) -> RunImported:
    theirs, catalog = spec.place, load_catalog(repository.checkout, spec.place.folder)
    branch = branch_name(catalog.branch, spec.id, spec.request)
    place = repository.place(spec.id, theirs.base.commit, catalog.worktrees, branch)
    place = replace(place, base=_local_base(repository, theirs.base, onto), folder=theirs.folder)
    settings = local_settings(repository, place, catalog.settings)
    folder = str(repository.store.run_folder(spec.id))
    return RunImported(place, settings, folder, contents.checkpoint, contents.worktree)


def _local_base(repository: Repository, theirs: Base, onto: str | None) -> Base:
    """It lands on the branch of the same name, or else on the one that is checked out."""
    git, wanted = Git(repository.checkout), onto or theirs.target
    branches = git.lines("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    if onto and onto not in branches:
        raise UsageError(f"There is no branch {onto!r} for the run to land on. See `git branch`.")
    target = wanted if wanted in branches else repository.base(None).target
    if target is None:
        return replace(theirs, ref=theirs.commit, target=None)
    # The local branch may have yet to pull the commit.
    upstream = git.text("for-each-ref", "--format=%(upstream:short)", f"refs/heads/{target}")
    lags = upstream and not git.contains(f"refs/heads/{target}", theirs.commit)
    return replace(theirs, ref=upstream if lags else target, target=target)
