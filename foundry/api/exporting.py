"""Writing a run down with its commits and files, and without the secrets that its trees may hold."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from foundry.api.owners import holding
from foundry.api.resuming import worktree_of
from foundry.errors import FoundryError, UsageError
from foundry.events.export import Contents, write_export
from foundry.events.record import Record
from foundry.events.run import (
    MergeRequested,
    Notified,
    ProcessStarted,
    RunImported,
    RunResumed,
    RunStarted,
    WorktreeRemoved,
)
from foundry.events.spec import Notify, Plan, RunSpec, Settings
from foundry.events.values import MASKED, Checkpoint
from foundry.rules.fork import checkpoints_of
from foundry.rules.machines import replay
from foundry.rules.run import Run
from foundry.system.masking import Masker
from foundry.text import printable
from foundry.workspace import diffs, packs
from foundry.workspace.git import Git
from foundry.workspace.leaks import Leaks
from foundry.workspace.repository import Repository, place_today
from foundry.workspace.user_checkout import run_masker

# The rest of a run's folder is private to this machine, and holds copies of its secrets.
FOLDERS = ("attachments", "output", "plan")
OUTPUT_TAIL_BYTES = 1_000_000


def export_run(repository: Repository, run_id: str, env: Mapping[str, str]) -> bytes:
    with holding(repository.store, run_id) as is_held, repository.store.open_log() as log:
        records = log.read(run_id)
        run = replay(records).run
        if not (is_held and run.finish):
            raise UsageError(f"{run_id} has not ended. Wait for it, or stop it with `foundry kill {run_id}`.")
        return b"".join(write_export(portable(records), _contents(repository, run, records, env)))


def portable(records: Sequence[Record]) -> list[Record]:
    """Without the notifier's command. It often holds a webhook's address, and no other clone would run it."""
    return [replace(each, event=_without_notifier(each.event)) for each in records]


def _without_notifier(value: Any) -> Any:
    match value:
        case Notify(command=command) if command:
            return replace(value, command=MASKED)
        case ProcessStarted(role="notify"):
            return replace(value, command=(MASKED,))
        case Notified():
            return replace(value, errors=(MASKED,) * len(value.errors))
        case RunStarted() | RunResumed() | RunImported() | MergeRequested() | RunSpec() | Plan() | Settings():
            return replace(value, **{name: _without_notifier(each) for name, each in asdict(value).items()})
    return value


def checkpoints_in(run: Run, records: Sequence[Record]) -> set[Checkpoint]:
    own = {each.event.checkpoint for each in records if hasattr(each.event, "checkpoint")}
    return own | (checkpoints_of(run.spec.fork) if run.spec.fork else set())


def saved_commits(records: Sequence[Record]) -> set[str]:
    removals = (each.event for each in records if isinstance(each.event, WorktreeRemoved))
    return {each.saved_as for each in removals if each.saved_as}


def _contents(
    repository: Repository, run: Run, records: Sequence[Record], env: Mapping[str, str]
) -> Contents:
    spec = replace(run.spec, place=place_today(run.spec.place, repository.store))
    git, base, masker = Git(repository.checkout), spec.place.base.commit, run_masker(spec, env)
    screen = _Screen(git, base, Leaks(spec.place, masker), records)
    last, now = run.work.checkpoint, _as_it_is_now(repository, run) if run.worktree_exists else None
    if not repository.has(base, last.tree, last.head):
        raise FoundryError(f"Git no longer has the work of {spec.id}. `foundry dump events` has its events.")
    for head in {each.head for each in (last, now) if each}:
        if found := screen.leaks.in_commits(head):
            raise FoundryError(f"{spec.id} was not exported, because {found[0]}. Take it out of the branch.")
    final = {each: screen.without_secrets(each) for each in (last, now) if each}
    # An earlier checkpoint serves only a diff or a fork, which both say so if it is missing.
    earlier = {name for each in checkpoints_in(run, records) for name in (each.tree, each.head)}
    earlier = {name for name in earlier | saved_commits(records) if repository.has(name)}
    objects = {name for name in earlier if screen.is_clean(name)}
    objects |= {name for each in final.values() for name in (each.tree, each.head)}
    return Contents(
        checkpoint=final[last],
        worktree=final[now] if now else None,
        pack=packs.pack(git, sorted(objects), base),
        lfs=packs.lfs_objects(git, repository.store.root.parent, objects, base),
        files=dict(_files(repository.store.run_folder(spec.id), masker)),
        withheld=tuple(sorted({masker.text(printable(path)) for path in screen.withheld})),
    )


def _as_it_is_now(repository: Repository, run: Run) -> Checkpoint:
    """A person may have edited or committed since the run's last checkpoint."""
    worktree, git, last = worktree_of(repository, run), Git(repository.checkout), run.work.checkpoint
    if worktree.is_present():
        return worktree.snapshot()
    tip = git.commit_of(f"refs/heads/{run.spec.place.branch}")
    return Checkpoint(git.tree_of(tip), tip) if tip and tip != last.head else last


class _Screen:
    """Finds the files that hold a secret which is known now, or was found while the run went on."""

    def __init__(self, git: Git, base: str, leaks: Leaks, records: Sequence[Record]) -> None:
        self._git, self._base, self.leaks = git, base, leaks
        self._blobs = {leak.blob for each in records for leak in getattr(each.event, "leaks", None) or ()}
        self.withheld: set[str] = set()

    def is_clean(self, tree_or_commit: str) -> bool:
        is_commit = self._git.commit_of(tree_or_commit) if self.leaks.has_secrets else None
        return not (self._leaking(tree_or_commit) or (is_commit and self.leaks.in_commits(tree_or_commit)))

    def without_secrets(self, checkpoint: Checkpoint) -> Checkpoint:
        """Such a file is as the base has it."""
        if not (found := self._leaking(checkpoint.tree)):
            return checkpoint
        self.withheld.update(each.path for each in found)
        tree = diffs.edited(self._git, checkpoint.tree, [(e.old_mode, e.old_id, e.path) for e in found])
        return Checkpoint(tree, checkpoint.head, diffs.stat(self._git, self._base, tree))

    def _leaking(self, tree: str) -> list[diffs.Difference]:
        has_any = self.leaks.in_tree(tree)
        return [
            each
            for each in (diffs.differences(self._git, self._base, tree) if has_any or self._blobs else ())
            if each.new_id in self._blobs or (has_any and self.leaks.in_tree(tree, each.path.__eq__))
        ]


def _files(folder: Path, masker: Masker) -> Iterator[tuple[str, bytes]]:
    """Output was masked as it was written, and an attachment is the user's own."""
    for kind in FOLDERS:
        for path in sorted((folder / kind).rglob("*")):
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    if kind == "output":
                        file.seek(max(0, file.seek(0, os.SEEK_END) - OUTPUT_TAIL_BYTES))
                    content = file.read()
                if kind == "plan":
                    stream = masker.stream()
                    content = stream.feed(content) + stream.flush()
                yield printable(str(path.relative_to(folder))), content
