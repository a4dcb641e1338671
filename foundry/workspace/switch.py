"""Moving a person's checkout, with its branch, to a later commit: wholly, or not at all.

Git writes the new files and the new index aside, which is all that takes space or runs a filter. They are
then renamed into place, and the old ones aside. The merge counts once the branch has moved. Until then, a
journal says how to rename everything back, and the next merge reads it if this one is killed.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from foundry.errors import GitError
from foundry.text import printable
from foundry.workspace import git_config, tool_state
from foundry.workspace.conversions import as_checked_out
from foundry.workspace.diffs import ABSENT, SUBMODULE, Difference, differences, edited
from foundry.workspace.files import (
    Stamp,
    delete,
    drop_empty_folders,
    folders_above,
    is_folder,
    obstacle,
    stamp,
    write_atomically,
)
from foundry.workspace.git import Git

_NAME = "foundry-merge"
_OUR_LOCK = b"Held by `foundry merge`. If that was killed, run it again.\n"
# How often the work aside is done anew because a person or an editor wrote to the checkout meanwhile.
_ATTEMPTS = 3


class HalfSwitched(GitError):
    """The checkout could not be put back. Its journal stays."""


@dataclass
class _Journal:
    """`leaving` go aside, each under its position. `arriving` and `index` have the new files' marks."""

    branch: str
    base: str
    commit: str
    leaving: list[str]
    arriving: dict[str, Stamp | None]
    new_folders: list[str]
    submodules: list[str]
    index: Stamp | None


def is_unsettled(common_dir: Path) -> bool:
    """Whether any checkout of the repository has the remains of a switch."""
    return (common_dir / _NAME).exists() or any(common_dir.glob(f"worktrees/*/{_NAME}"))


class Switch:
    """Whoever uses it holds the lock for merges."""

    def __init__(self, git: Git, branch: str) -> None:
        self._git, self._root, self._ref = git, git.folder, f"refs/heads/{branch}"
        git_dir = Path(git.text("rev-parse", "--absolute-git-dir"))
        self._index, self._lock = git_dir / "index", git_dir / "index.lock"
        self._private = git_dir / _NAME
        self._journal = self._private / "journal.json"
        self._old_index, self._new_index = self._private / "old-index", self._private / "new-index"
        # A rename cannot leave its file system.
        is_near = git_dir == self._root / ".git" and not os.path.ismount(git_dir)
        self._aside = self._private / "files" if is_near else self._root / f".{_NAME}"
        self._old, self._new = self._aside / "old", self._aside / "new"

    def make(self, base: str, commit: str, reason: str) -> None:
        """After any error but `HalfSwitched`, the checkout is as it was."""
        changes = differences(self._git, base, commit)
        for _ in range(_ATTEMPTS):
            try:
                moved = self._attempt(base, commit, changes, reason)
            finally:
                self.settle()
            if moved:
                break
        else:
            raise GitError(f"Something keeps writing to the index or the files of {self._where}.")
        # The merge has landed, whatever becomes of these. Renaming has outdated the times in the index.
        for command in (("update-ref", "ORIG_HEAD", base), ("update-index", "-q", "--refresh")):
            with suppress(GitError):
                self._git.run(*command)
        tool_state.fill_annexed(self._git, self._private.parent)

    def settle(self) -> None:
        """Takes back a switch whose branch has not moved, and clears up. Safe to repeat."""
        if self._journal.exists():
            journal = _Journal(**json.loads(self._journal.read_bytes()))
            # Anywhere else, a person has gone on since, and the files are as they want them.
            if self._is_at(journal.branch, journal.base):
                self._take_back(journal)
            elif self._is_at(journal.branch, journal.commit):
                for path in journal.leaving:
                    # A folder that has become a submodule is empty on purpose.
                    if not path.startswith(tuple(journal.submodules)):
                        drop_empty_folders(self._root, path)
            self._journal.unlink()
        if self._holds_lock():
            self._lock.unlink()
        with suppress(OSError):  # The next merge tries again.
            if self._private.exists():
                delete(self._aside)
                delete(self._private)

    def _attempt(self, base: str, commit: str, changes: list[Difference], reason: str) -> bool:
        folders = {folder[:-1] for each in changes for folder in folders_above(each.path)}
        before = {path: stamp(self._root / path) for path in (*folders, *(each.path for each in changes))}
        self._write_aside(base, commit, changes)
        journal = self._plan(base, commit, changes)
        if not self._take_lock():
            return False
        if not self._is_at(self._ref, base):
            raise GitError(f"{self._where} has moved to another branch or commit.")
        if self._index.read_bytes() != self._old_index.read_bytes() or any(
            stamp(self._root / path) != before.get(path) for path in journal.leaving
        ):
            return False
        write_atomically(self._journal, json.dumps(asdict(journal)))
        self._rename(journal)
        try:
            self._git.run("update-ref", "-m", reason, self._ref, commit, base)
        except GitError:
            if not self._is_at(self._ref, commit):
                raise
        return True

    def _write_aside(self, base: str, commit: str, changes: list[Difference]) -> None:
        self._private.mkdir()
        self._new.mkdir(parents=True)
        self._old.mkdir()
        (self._aside / ".gitignore").write_text("*\n")
        shutil.copy2(self._index, self._old_index)
        shutil.copy2(self._old_index, self._new_index)
        git = replace(self._git, git_dir=self._private.parent, index=self._new_index)
        git.lookup("update-index", "-q", "--ignore-submodules", "--refresh")
        staged = git.fields("diff-index", "--cached", "--name-only", "-z", base, "--")
        if overlap := {each.path for each in changes if each.new_mode != SUBMODULE}.intersection(staged):
            raise self._in_the_way(min(overlap))
        self._rehearse(git, base, commit, changes)
        # To git a missing file is an unchanged one, so in an empty folder it writes just what is new.
        filters = git_config.filters_in(self._root, (each[2:] for each in git_config.read(self._git)))
        aside = replace(git, folder=self._new).configured(*(f"{key}={command}" for key, command in filters))
        aside.run("read-tree", "-m", "-u", base, commit)
        # Git rereads a file that is as young as the index, and it could not do so from the other folder.
        shutil.copystat(self._old_index, self._new_index)

    def _rehearse(self, git: Git, base: str, commit: str, changes: list[Difference]) -> None:
        """Fails if a person's work is in the way."""
        dry_run = ("read-tree", "-m", "-u", "--dry-run")
        try:
            git.run(*dry_run, base, commit)
        except GitError:
            same = as_checked_out(git, {each.path: each.old_id for each in changes if each.kind != "added"})
            if not same:
                raise
            # Git takes these for edits, so it is asked again as if they had been committed.
            shutil.copy2(self._new_index, trial := self._private / "trial-index")
            git = replace(git, index=trial)
            git.feed(same, "update-index", "-z", "--stdin")
            entries = [
                (each.mode, each.id, path) for path, each in git.index_entries().items() if path in same
            ]
            git.run(*dry_run, edited(git, base, entries), commit)

    def _plan(self, base: str, commit: str, changes: list[Difference]) -> _Journal:
        entries = list(_entries(self._new))
        arriving = {path: _mark(self._new / path) for path in entries if not path.endswith("/")}
        folders = [path for path in entries if path.endswith("/")]
        leaving = [
            each.path
            for each in changes
            if each.old_mode not in (ABSENT, SUBMODULE) and self._has_file(each.path)
        ]
        # A folder makes way for a file once it is empty. So does a submodule that was never filled.
        dropped = [each.path for each in changes if each.old_mode == SUBMODULE and each.new_mode == ABSENT]
        dropped = [path for path in dropped if not (self._new / path).exists()]
        emptied = set(leaving)
        for folder in filter(self._has_folder, [*arriving, *dropped]):
            files = (path for path in _entries(self._root, f"{folder}/") if not path.endswith("/"))
            if (staying := next((path for path in files if path not in emptied), None)) is None:
                leaving.append(folder)
            elif folder in arriving:
                raise self._in_the_way(staying)
        respelled = self._respelled(folders, emptied)
        leaving += [folder[:-1] for folder in respelled]
        remade = tuple(folder.lower() for folder in respelled)
        new_folders = [
            path for path in folders if path.lower().startswith(remade) or not self._has_folder(path)
        ]
        submodules = [f"{each.path}/" for each in changes if each.new_mode == SUBMODULE]
        index = _mark(self._new_index)
        return _Journal(self._ref, base, commit, leaving, arriving, new_folders, submodules, index)

    def _respelled(self, folders: list[str], emptied: set[str]) -> list[str]:
        """The emptied folders that come back in another case. A disk that ignores case would keep the old."""
        folded, found = {folder.lower() for folder in folders}, list[str]()
        for old in sorted({folder for path in emptied for folder in folders_above(path)}.difference(folders)):
            if old.lower() in folded and not old.startswith(tuple(found)):
                files = (path for path in _entries(self._root, old) if not path.endswith("/"))
                found += [old] if emptied.issuperset(files) else []
        return found

    def _rename(self, journal: _Journal) -> None:
        for position, path in enumerate(journal.leaving):
            (self._root / path).rename(self._old / str(position))
        # Only now can a file system that ignores case tell what is in the way. Git overlooks ignored files.
        for folder in journal.new_folders:
            if self._has_file(folder):
                raise self._in_the_way(folder[:-1])
            (self._root / folder).mkdir(exist_ok=True)
        for path in journal.arriving:
            if os.path.lexists(self._root / path):
                raise self._in_the_way(path)
            (self._new / path).rename(self._root / path)
        self._new_index.replace(self._index)

    def _take_back(self, journal: _Journal) -> None:
        """A file that a person has written since is left as it is."""
        try:
            for path, mark in journal.arriving.items():
                if _mark(self._root / path) == mark:
                    (self._root / path).unlink()
            for folder in reversed(journal.new_folders):
                with suppress(OSError):
                    (self._root / folder).rmdir()
            for position, path in reversed(list(enumerate(journal.leaving))):
                old, home = self._old / str(position), self._root / path
                if os.path.lexists(old) and not (os.path.lexists(home) or obstacle(self._root, path)):
                    home.parent.mkdir(parents=True, exist_ok=True)
                    old.rename(home)
            if _mark(self._index) == journal.index:
                self._old_index.replace(self._index)
            elif self._old_index.exists() and not self._new_index.exists():
                # A person has removed the lock, and git has rewritten the new index since.
                paths = [each.path for each in differences(self._git, journal.base, journal.commit)]
                self._git.feed(
                    paths, "reset", "-q", journal.base, "--pathspec-from-file=-", "--pathspec-file-nul"
                )
        except (GitError, OSError) as error:
            raise HalfSwitched(
                f"{self._where} holds part of a merge, which could not be taken back: {error}\n"
                "Put that right and merge again, which takes it back first."
            ) from error

    def _is_at(self, ref: str, commit: str) -> bool:
        return self._git.lines("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")[:2] == [commit, ref]

    def _take_lock(self) -> bool:
        try:
            with self._lock.open("xb", buffering=0) as lock:
                try:
                    lock.write(_OUR_LOCK)
                except OSError:
                    self._lock.unlink()
                    raise
        except FileExistsError:
            return False
        return True

    def _holds_lock(self) -> bool:
        try:
            return self._lock.read_bytes() == _OUR_LOCK
        except FileNotFoundError:
            return False

    def _has_folder(self, path: str) -> bool:
        return is_folder(self._root / path) and not obstacle(self._root, path)

    def _has_file(self, path: str) -> bool:
        file = self._root / path
        return os.path.lexists(file) and not (is_folder(file) or obstacle(self._root, path))

    def _in_the_way(self, path: str) -> GitError:
        return GitError(f"Your {printable(path)} is in the way in {self._where}. Commit, stash or move it.")

    @property
    def _where(self) -> str:
        return printable(str(self._root))


def _entries(root: Path, folder: str = "") -> Iterator[str]:
    """Everything below a folder, parents first. A folder's path ends in a slash."""
    for child in sorted((root / folder).iterdir()):
        if is_folder(child):
            yield f"{folder}{child.name}/"
            yield from _entries(root, f"{folder}{child.name}/")
        else:
            yield folder + child.name


def _mark(path: Path) -> Stamp | None:
    """A stamp that survives a rename."""
    return found[1:] if (found := stamp(path)) else None
