"""Clearing a worktree's folder away, but for the only copies of what people and agents wrote.

Those go to the run's `kept` folder. They are listed first, and the folder is then renamed, so a repeat after
a crash never judges a worktree that is half gone.

What changed while a command ran is most likely its output, but a person may have written at the same time.
So the small ones of those files go to `leftovers`, without a word, for as long as the run's history stays.
"""

import filecmp
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Literal

from msgspec import Struct

from foundry.errors import GitError, LogError
from foundry.events import run
from foundry.events.phase import CommandFinished
from foundry.events.record import Record
from foundry.events.store import Store
from foundry.system.overlap import both
from foundry.workspace import partial_clone, untracked
from foundry.workspace.conversions import as_checked_out
from foundry.workspace.diffs import ABSENT, SUBMODULE
from foundry.workspace.files import delete, folders_above, is_folder, move_out, write_atomically
from foundry.workspace.git import Git
from foundry.workspace.worktree import left_out, snapshots, submodules
from foundry.workspace.worktree.layout import Layout
from foundry.workspace.worktree.ownership import linked_to

# `anyone` covers an agent, the tools that it runs, and a person who does not wait for it.
Writer = Literal["foundry", "command", "anyone", "person"]

# The file system's clock lags the system's by up to a tick.
_LAG_MS = 10

_STAGED = "staged~"
_LEFTOVER_BYTES = 10_000_000
_BLOCK_BYTES = 4096


class Authorship(Struct):
    """Who can have written a file, going by when it last changed and by the run's log.

    The spans are in Unix milliseconds. Outside them the run stood still, or nothing is known.
    """

    creations: list[tuple[int, int]] = []
    commands: list[tuple[int, int]] = []
    working: list[tuple[int, int]] = []

    def writer(self, changed_ns: int) -> Writer:
        at = changed_ns // 1_000_000
        if any(start - _LAG_MS <= at <= end for start, end in self.commands):
            return "command"
        if any(start <= at <= end for start, end in self.creations):
            return "foundry"
        return "anyone" if any(start <= at <= end for start, end in self.working) else "person"


def read_authorship(store: Store, run_id: str) -> Authorship:
    if not store.database.exists():
        return Authorship()
    try:
        with store.open_log() as log:
            return authorship_of(log.stored(run_id))
    except LogError:
        return Authorship()


def authorship_of(records: list[Record]) -> Authorship:
    authorship = Authorship()
    since: int | None = records[0].at if records else None
    # A command that is running, and when. After a pause it may be adding to a person's file, so none counts.
    command: tuple[run.ProcessStarted, int] | None = None
    has_paused = False
    for before, record in pairwise(records):
        match event := record.event:
            case run.WorktreeReady(created=True):
                authorship.creations.append((before.at, record.at))
            case run.ProcessStarted(role="setup" | "run" | "gate" | "hook" | "command") if not has_paused:
                command = event, before.at
            case run.ProcessEnded() if command and command[0].pid == event.pid:
                if command[0].role != "command":
                    authorship.commands.append((command[1], record.at))
            # Only this event says whether such a command ran in the worktree.
            case CommandFinished(clean=False) if command and command[0].role == "command":
                authorship.commands.append((command[1], record.at))
            case run.RunEnding():
                command = None  # After a crash, its end is recorded late.
            case run.RunFinished() | run.QuestionAsked(kind="phase") if since is not None:
                authorship.working.append((since, record.at))
                since, has_paused = None, True
            case run.RunResumed() | run.QuestionAnswered() if since is None:
                since = record.at
    if since is not None:
        authorship.working.append((since, records[-1].at))
    return authorship


class OnlyCopies(Struct):
    """`staged` has the blob of each path that only the index holds. `modules` are submodules' git folders."""

    files: list[str]
    staged: dict[str, str]
    modules: list[str]
    leftovers: list[str]

    def __bool__(self) -> bool:
        return bool(self.files or self.staged or self.modules)


def find(layout: Layout, saved: str | None = None) -> OnlyCopies:
    """What neither the worktree's commit nor the tree `saved` holds. Writes nothing in the repository."""
    registered = (layout.git_dir / "HEAD").exists()
    head = layout.shared.commit_of(f"worktrees/{layout.path.name}/HEAD") if registered else None
    head = head or layout.shared.commit_of(layout.branch_ref) or layout.place.base.commit or "HEAD"
    on_disk, staged = both(
        lambda: _Search(layout, saved or head, registered).files() if is_folder(layout.path) else ([], []),
        lambda: _staged(layout, head) if registered and (layout.git_dir / "index").exists() else {},
    )
    files, leftovers = on_disk
    if staged and saved:
        staged = {path: staged[path] for path in staged.keys() & _staged(layout, saved).keys()}
    return OnlyCopies(files, staged, list(submodules.with_own_work(layout.shared, layout.git_dir)), leftovers)


def clear_away(layout: Layout, saved: str | None) -> None:
    doomed = layout.path.with_name(f"{layout.path.name}.removing")
    if os.path.lexists(doomed) or (is_under_way(layout) and not os.path.lexists(layout.path)):
        _finish(layout, doomed)
    if is_under_way(layout) and not os.path.lexists(layout.path):
        return
    found = find(layout, saved)
    for path, blob in found.staged.items():
        file = layout.kept / _STAGED / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(layout.shared.run("cat-file", "blob", blob))
    layout.private.mkdir(parents=True, exist_ok=True)
    write_atomically(listing(layout), json.dumps([found.files, found.modules, found.leftovers]))
    if found.modules:
        # Or `git worktree prune` could take their commits, once the worktree is gone from its path.
        (layout.git_dir / "locked").touch()
    if os.path.lexists(layout.path):
        layout.path.rename(doomed)
    _finish(layout, doomed)


def listing(layout: Layout) -> Path:
    return layout.private / "to-keep.json"


def is_under_way(layout: Layout) -> bool:
    return listing(layout).exists()


def _finish(layout: Layout, doomed: Path) -> None:
    files, modules, leftovers = json.loads(listing(layout).read_bytes())
    for path in files:
        move_out(doomed, path, layout.kept)
    for path in leftovers:
        move_out(doomed, path, layout.kept.with_name("leftovers"))
    for path in modules:
        if (config := layout.git_dir / path / "config").exists():
            with suppress(GitError):  # It is not set.
                layout.shared.run("config", f"--file={config}", "--unset", "core.worktree")
        # Beside the submodule's kept files, it is an ordinary repository.
        name = f"/{path}".replace("/modules/", "/")[1:]
        move_out(layout.git_dir, path, layout.kept, f"{name}/.git")
    delete(doomed)


def _staged(layout: Layout, tree: str) -> dict[str, str]:
    git = replace(layout.git, folder=layout.git_dir)
    fields = git.fields("diff-index", "--cached", "--ita-invisible-in-index", "-z", tree, "--")
    rows = ((path, header.split()) for header, path in zip(fields[::2], fields[1::2], strict=True))
    blobs = {path: words[3] for path, words in rows if words[1] not in (ABSENT, SUBMODULE)}
    lacking = partial_clone.missing(git, blobs.values())
    return {path: blob for path, blob in blobs.items() if blob not in lacking}


class _Search:
    def __init__(self, layout: Layout, tree: str, registered: bool) -> None:
        self._layout = layout
        self._tracked: set[str] = set()
        self._edited: set[str] = set()
        self._leftovers: dict[str, int] = {}
        git = layout.git if registered else replace(layout.git, git_dir=layout.common_dir)
        self._compare(git, tree, "", layout.index)
        self._folders = {folder[:-1] for path in self._tracked for folder in folders_above(path)}

    def files(self) -> tuple[list[str], list[str]]:
        """The only copies, and the leftovers."""
        layout = self._layout
        edited = (path for path in self._edited if not snapshots.is_as_setup_left_it(layout, path))
        found = {*(path for path in edited if self._is_file(path)), *left_out.current(layout), *self._in("")}
        small = sorted((size, path) for path, size in self._leftovers.items() if path not in found)
        totals = zip(accumulate(size + _BLOCK_BYTES for size, _ in small), small, strict=True)
        leftovers = [path for total, (_, path) in totals if total <= _LEFTOVER_BYTES]
        return sorted(found - layout.state.plan), leftovers

    def _compare(self, git: Git, tree: str, prefix: str, times: Path | None) -> None:
        """Notes what a tree holds, and where the disk differs. The index `times` spares reading each file."""
        with tempfile.TemporaryDirectory(prefix="foundry-index-") as scratch:
            git = replace(git, index=Path(scratch, "index"))
            if times and times.exists():
                shutil.copy2(times, Path(scratch, "index"))
            git.run("read-tree", "--reset", tree)
            entries, modified = both(git.index_entries, partial(git.fields, "ls-files", "-z", "--modified"))
            same = as_checked_out(git, {path: entries[path].id for path in modified})
            self._edited.update(prefix + path for path in modified if path not in same)
        for path, entry in entries.items():
            self._tracked.add(prefix + path)
            if entry.mode == SUBMODULE and linked_to(git.folder / path):
                self._tracked.add(f"{prefix}{path}/.git")
                # Without its git folder, no file of a submodule is known to have another copy.
                with suppress(GitError):
                    self._compare(git.inside(path), "HEAD", f"{prefix}{path}/", None)

    def _in(self, folder: str, in_repository: bool = False) -> Iterator[str]:
        """A nested repository that has anything of its own is kept with all its files."""
        root = self._layout.path
        entries = untracked.children(root, folder)
        if (own := f"{folder}.git/") in entries and (in_repository or self._has_only_copy(own)):
            in_repository = True
            yield own[:-1]
        for entry in entries:
            path = entry.removesuffix("/")
            if entry in (own, ".git") or (entry in self._tracked and not in_repository):
                continue
            if path not in self._folders and untracked.is_remade(root, entry, self._folders):
                continue
            if entry != path and os.access(root / path, os.R_OK | os.X_OK):
                yield from self._in(entry, in_repository)
            elif in_repository or self._is_only_copy(path):
                yield path

    def _has_only_copy(self, git_folder: str) -> bool:
        entries = untracked.children(self._layout.path, git_folder)
        # A mere `git status` rewrites the index.
        files = untracked.files_in(self._layout.path, entries, lambda path: path == f"{git_folder}index")
        return any(map(self._is_only_copy, files))

    def _is_only_copy(self, path: str) -> bool:
        file = self._layout.path / path
        info = file.lstat()
        if stat.S_IFMT(info.st_mode) not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
            return False
        writer = self._authorship.writer(info.st_ctime_ns)
        if writer == "foundry" or (writer != "person" and untracked.is_built(self._layout.path, path)):
            return False
        if _is_same(file, Path(self._layout.place.checkout, path)):
            return False
        if writer == "command" and ".git" not in path.split("/"):
            self._leftovers[path] = info.st_size
        return writer != "command"

    def _is_file(self, path: str) -> bool:
        return os.path.lexists(file := self._layout.path / path) and not is_folder(file)

    @cached_property
    def _authorship(self) -> Authorship:
        return read_authorship(self._layout.store, self._layout.run_id)


def _is_same(file: Path, original: Path) -> bool:
    try:
        if file.is_symlink():
            return file.readlink() == original.readlink()
        # The checkout's may be a link to this very file.
        return not file.samefile(original) and filecmp.cmp(file, original, shallow=False)
    except OSError:
        return False
