"""Taking in a run that another repository has exported. It comes whole or not at all.

An export is only a claim. Its events must follow from the rules and agree with its commits, and each name
that reaches git or the disk must be a plain one. The run gets this repository's folders and settings.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from foundry.api.exporting import FOLDERS, checkpoints_in, saved_commits
from foundry.api.history import History
from foundry.api.owners import holding
from foundry.api.planning import local_settings
from foundry.api.recording import Recording
from foundry.api.resuming import is_untouched, worktree_of
from foundry.config.branches import branch_name
from foundry.config.catalog import load_catalog
from foundry.errors import FoundryError, GitError, LogError, UsageError
from foundry.events.export import REDO, Contents, parse_export
from foundry.events.log import Log
from foundry.events.record import AnyEvent, Record
from foundry.events.run import RunImported, Warned, WorktreeRemoved
from foundry.events.spec import Attachment, Base, Place, Plan, RunSpec
from foundry.events.values import COMPLETE, AgentOutput, Checkpoint
from foundry.projections.documents import RunSummary
from foundry.rules.machines import replay
from foundry.rules.run import SUPERVISOR, Run
from foundry.system.clock import now_ms
from foundry.text import listed
from foundry.workspace import packs
from foundry.workspace.git import Git
from foundry.workspace.repository import Repository
from foundry.workspace.worktree import Worktree, lifecycle

_RUN = re.compile(r"run_[0-9a-f]{10}")
_OBJECT = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")
_WORD = re.compile(r"[A-Za-z][\w-]*", re.ASCII)
_FILE = re.compile(r"(?!(\.|\.\.|\.git)(/|\Z))[^/\0]+", re.IGNORECASE)
_PATH = re.compile(rf"{_FILE.pattern}(/{_FILE.pattern})*", re.IGNORECASE)


class Imported(NamedTuple):
    """Unless it `is_new`, the repository had all that the export holds, and nothing was changed."""

    summary: RunSummary
    is_new: bool


def import_run(history: History, export: bytes, name: str, onto: str | None) -> Imported:
    records, contents = _verified(export, name)
    run, repository = replay(records).run, history.repository
    run_id, base = run.spec.id, run.spec.place.base.commit
    if not repository.has(base):
        earlier = f", or import {run.spec.place.base.after} first" if run.spec.place.base.after else ""
        raise UsageError(
            f"{run_id} starts from the commit {base[:10]}, which is not here. Fetch it{earlier}."
        )
    with repository.store.open_log() as log, holding(repository.store, run_id) as is_held:
        ours = log.read(run_id)
        if is_new := _has_news(repository, ours, records, contents):
            if not is_held:
                raise UsageError(f"{run_id} is live here. Wait for it, then import again.")
            _Arrival(repository, run, contents, onto).settle(log, records, ours, name)
    return Imported(history.summary(run_id), is_new)


def _verified(export: bytes, name: str) -> tuple[list[Record], Contents]:
    try:
        records, contents = parse_export(export.splitlines(), name)
        if contents is None:
            raise LogError(
                f"{name} ends without the run's commits: it is cut short, or is from `foundry dump events`. "
                "Make it with `foundry export RUN FILE`."
            )
        if odd := next((text for text, form in _names(records, contents) if not form.fullmatch(text)), None):
            raise LogError(f"{name} holds the name {odd[:80]!r}, which no export would. {REDO}")
        if Recording(records).verify().live:
            raise LogError(f"The run in {name} has not ended.")
    except LogError as error:
        raise UsageError(f"Nothing was imported. {error}") from error
    return records, contents


def _names(records: Sequence[Record], contents: Contents) -> Iterator[tuple[str, re.Pattern[str]]]:
    """Each that git, the disk or a suggested command would be given, and the form that it must have."""
    for path in contents.files:
        yield path, _PATH
        yield path.partition("/")[0], re.compile("|".join(FOLDERS))
    for value in _within((contents, *(each.event for each in records))):
        match value:
            case RunSpec():
                yield value.id, _RUN
            case Plan():
                yield from ((phase.name, _WORD) for phase in value.phases)
            case Place():
                yield value.folder or "top", _PATH
            case Base():
                yield from ((commit, _OBJECT) for commit in (value.commit, value.joins or value.commit))
                yield from [(value.after, _RUN)] if value.after else ()
            case Checkpoint():
                yield from ((value.tree, _OBJECT), (value.head, _OBJECT))
            case Attachment():
                yield value.name, _FILE
            case WorktreeRemoved(saved_as=str(commit)):
                yield commit, _OBJECT


def _within(value: object) -> Iterator[Struct]:
    if isinstance(value, Struct) and not isinstance(value, AgentOutput):
        yield value
        value = astuple(value)
    for each in value if isinstance(value, tuple) else ():
        yield from _within(each)


def _before_import(ours: list[Record]) -> list[Record]:
    """Without the last import's own events, unless something has happened since."""
    for count in (1, 2):
        match [each.event for each in ours[-count:]]:
            case [RunImported()] | [RunImported(), Warned()]:
                return ours[:-count]
    return ours


def _has_news(repository: Repository, ours: list[Record], theirs: list[Record], contents: Contents) -> bool:
    """An export that only goes further than the run here, as when it comes back, brings that up to date."""
    shared, run_id = _before_import(ours), theirs[0].run
    mark = next((each.event for each in ours[len(shared) :] if isinstance(each.event, RunImported)), None)
    if ours[: len(theirs)] == theirs and not (
        shared == theirs and mark and mark.worktree != contents.worktree
    ):
        return False
    if ours and not (
        theirs[: len(shared)] == shared
        and is_untouched(repository, replay(ours).run, mark.worktree if mark else None)
    ):
        raise UsageError(
            f"Nothing was imported, because {run_id} is here already, and has changed in both places. "
            "To have both, `foundry fork` it in the other repository, and export the fork."
        )
    return True


class _Arrival:
    """The run's objects, files and worktree. Each step is safe to repeat, and the log hears of them last."""

    def __init__(self, repository: Repository, run: Run, contents: Contents, onto: str | None) -> None:
        self._repository, self._run, self._contents = repository, run, contents
        self._git, self._folder = Git(repository.checkout), repository.store.run_folder(run.spec.id)
        spec = run.spec
        catalog = load_catalog(repository.checkout, spec.place.folder)
        branch = branch_name(catalog.branch, spec.id, spec.request)
        place = repository.place(spec.id, spec.place.base.commit, catalog.worktrees, branch)
        self._place = replace(place, base=self._base(spec.place.base, onto), folder=spec.place.folder)
        self._settings = local_settings(repository, self._place, catalog.settings)
        self._worktree = Worktree(self._place, self._settings, repository.store, spec.id)

    def settle(self, log: Log, records: list[Record], ours: list[Record], name: str) -> None:
        contents, run_id = self._contents, self._run.spec.id
        self._take_objects(name)
        if ours:
            worktree_of(self._repository, replay(ours).run).remove(save=False)
        elif self._worktree.was_begun():
            self._worktree.remove(save=True)  # An import that was killed has left it.
        if self._git.commit_of(f"refs/heads/{self._place.branch}"):
            raise UsageError(f"The branch {self._place.branch} is in the way. Rename it, then import again.")
        try:
            self._keep(records)
            if contents.worktree:
                self._worktree.create(contents.worktree)
            whole = records + self._own_records(len(records))
            log.append(whole[len(_before_import(ours)) :], replacing=True)
        except (FoundryError, OSError):
            with suppress(FoundryError):
                self._worktree.remove(save=False)
                if not ours:
                    lifecycle.forget(self._git, self._repository.store, run_id)
            raise

    def _own_records(self, after: int) -> list[Record]:
        contents = self._contents
        events: list[AnyEvent] = [
            RunImported(
                self._place, self._settings, str(self._folder), contents.checkpoint, contents.worktree
            )
        ]
        if contents.withheld:
            events.append(
                Warned(f"These held a secret, and so were not exported: {listed(contents.withheld)}")
            )
        numbered = enumerate(events, after + 1)
        return [Record(self._run.spec.id, seq, now_ms(), SUPERVISOR, event) for seq, event in numbered]

    def _base(self, theirs: Base, onto: str | None) -> Base:
        """It lands on the branch of the same name, or else on the one that is checked out."""
        git, wanted = self._git, onto or theirs.target
        branches = git.lines("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
        if onto and onto not in branches:
            raise UsageError(f"There is no branch {onto!r} for the run to land on. See `git branch`.")
        target = wanted if wanted in branches else self._repository.base(None).target
        if target is None:
            return replace(theirs, ref=theirs.commit, target=None)
        # The local branch may have yet to pull the commit.
        upstream = git.text("for-each-ref", "--format=%(upstream:short)", f"refs/heads/{target}")
        lags = upstream and not git.contains(f"refs/heads/{target}", theirs.commit)
        return replace(theirs, ref=upstream if lags else target, target=target)

    def _take_objects(self, name: str) -> None:
        git, run, contents = self._git, self._run, self._contents
        last, is_complete = contents.checkpoint, run.finish and run.finish.status in COMPLETE
        try:
            packs.unpack(git, contents.pack)
            is_sound = last.head == run.work.checkpoint.head and (
                not (is_complete and run.work.is_committed)
                or (last == run.work.checkpoint and git.tree_of(last.head) == last.tree)
            )
            for each in filter(None, (last, contents.worktree)):
                git.tree_of(each.tree), git.tree_of(each.head)
        except GitError as error:
            raise UsageError(f"Nothing was imported. Git refuses the commits in {name}.\n{error}") from error
        if not (is_sound and bool(contents.worktree) == run.worktree_exists):
            raise UsageError(
                f"Nothing was imported. The commits in {name} are not those of its events. {REDO}"
            )

    def _keep(self, records: Sequence[Record]) -> None:
        repository, contents = self._repository, self._contents
        saved = (Checkpoint(commit, commit) for commit in saved_commits(records))
        checkpoints = {contents.checkpoint, *checkpoints_in(self._run, records), *saved}
        self._worktree.pin(each for each in checkpoints if repository.has(each.tree, each.head))
        packs.add_lfs_objects(repository.store.root.parent, contents.lfs)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, content in contents.files.items():
            file = Path(self._folder, path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)  # Other runs may share an attachment, by a hard link.
            file.write_bytes(content)
