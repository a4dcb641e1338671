"""The worktrees, branches and refs that runs have left, and whether they hold work. This only reads."""

import os
import re
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from foundry.config.branches import branch_name, runs_named_in
from foundry.events.spec import Place
from foundry.text import printable
from foundry.workspace.git import Git
from foundry.workspace.repository import Repository, checkouts
from foundry.workspace.status import read_status
from foundry.workspace.untracked import files_in, is_cache
from foundry.workspace.worktree import ownership, snapshots
from foundry.workspace.worktree.layout import Layout

_NAME = re.compile(r"run_[0-9a-f]{10}")
_HOME = re.compile(r".*-[0-9a-f]{8}", re.DOTALL)


class Inventory:
    """Everything that bears a run's name, by that name. `places` are those of the runs in the log."""

    def __init__(self, repository: Repository, worktrees: Path, places: Mapping[str, Place]) -> None:
        git, store = Git(repository.checkout), repository.store
        self._home = repository.home_of_runs(worktrees)
        # Earlier runs may have had another `worktrees`, and the repository another path.
        logged = {name: Path(place.worktree) for name, place in places.items()}
        roots = {worktrees, *(path.parent.parent for path in logged.values())}
        found = [path for root in roots for path in root.glob(f"*-{store.digest}/*")]
        registered = {
            path: rows for path, rows in checkouts(git).items() if _HOME.fullmatch(path.parent.name)
        }
        self.folders = {path.name: path for path in (*found, *registered)}
        self.folders |= {name: path for name, path in logged.items() if os.path.lexists(path)}
        listing = ("for-each-ref", "--format=%(refname:lstrip=2)")
        heads = set(git.lines(*listing, "refs/heads/"))
        # Of a run that is not in the log, only the default name or its worktree tells the branch.
        owners = {
            head: name for head in heads for name in runs_named_in(head) if head == branch_name(None, name)
        }
        for path, rows in registered.items():
            on = (row.removeprefix("branch refs/heads/") for row in rows if row.startswith("branch "))
            owners |= {head: path.name for head in on if path.name in runs_named_in(head)}
        self.branches = {name: head for head, name in owners.items() if name not in places}
        self.branches |= {name: place.branch for name, place in places.items() if place.branch in heads}
        self.refs = {ref.split("/")[0] for ref in git.lines(*listing, "refs/foundry/") if "/" in ref}
        self.locks = {path.name for path in store.root.glob("locks/*")}
        private = {path.name for path in store.root.glob("runs/*")}
        names = {*self.folders, *self.branches, *self.refs, *self.locks, *private}
        self.names = set(filter(_NAME.fullmatch, names))

    def folder(self, name: str) -> Path:
        return self.folders.get(name, self._home / name)

    def branch(self, name: str) -> str:
        return self.branches.get(name, branch_name(None, name))


class Leftovers:
    """The worktree and branch of one run, as they are now."""

    def __init__(self, layout: Layout, inventory: Inventory) -> None:
        self._layout, self._inventory = layout, inventory
        self.tip = layout.shared.commit_of(layout.branch_ref)
        self.has_folder = os.path.lexists(layout.path)
        self.registered = (layout.git_dir / "HEAD").exists()

    def in_use(self) -> str | None:
        """Why these are not Foundry's to remove, whatever they hold."""
        layout = self._layout
        if checkout := ownership.borrower(layout):
            return f"its branch is checked out in {checkout}"
        if (layout.git_dir / "locked").exists():
            return "its worktree is locked (see `git worktree unlock`)"
        link = ownership.linked_to(layout.path) or layout.path / ".git"
        if link.is_dir() and link.resolve() != layout.git_dir.resolve():
            return f"{layout.path} belongs to another repository"
        return None

    def commits(self) -> list[str]:
        """The branch's tip, and the worktree's HEAD, which a person may have moved off it."""
        git = self._layout.shared
        head = git.commit_of(f"worktrees/{self._layout.path.name}/HEAD") if self.registered else None
        return list(dict.fromkeys(filter(None, (self.tip, head))))

    def merged_into(self, commits: Collection[str], target: str | None) -> str | None:
        """`target` if it holds all the commits. Without such a branch, any of the user's will do."""
        git = self._layout.shared
        holders = [
            set(git.lines("for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commit, "refs/heads"))
            for commit in commits
        ]
        branches = set.intersection(*holders) - {
            self._layout.place.branch,
            *self._inventory.branches.values(),
        }
        if target and git.commit_of(f"refs/heads/{target}"):
            branches &= {target}
        return min(branches, default=None)

    def changes(self, commit: str, written: Collection[str] | None) -> list[str]:
        """The files that only the folder has. `commit` is its HEAD if git has forgotten the folder.

        An ignored file counts if its absolute path is in `written`, or if that is unknown.
        """
        layout = self._layout
        if not self.has_folder:
            return []
        tracked, untracked, ignored = self._status() if self.registered else self._compared_with(commit)
        tracked = [path for path in tracked if not snapshots.is_as_setup_left_it(layout, path)]
        new = [path for path in untracked if not layout.is_incidental(path)]
        if written is None:
            # With no record of what agents wrote, even a file that a check made first may be work.
            files = files_in(layout.path, ignored)
            new += [path for path in files if not (is_cache(path) or layout.is_copy_path(path))]
        else:
            inside = (Path(path) for path in written if Path(path).is_relative_to(layout.path))
            names = (str(path.relative_to(layout.path)) for path in inside if os.path.lexists(path))
            folders = tuple(path for path in ignored if path.endswith("/"))
            tracked += [name for name in names if name in ignored or name.startswith(folders)]
        return sorted(map(printable, {*tracked, *new}))

    def _status(self) -> tuple[list[str], list[str], list[str]]:
        status, saved = read_status(self._layout.git, refresh_index=False), self._layout.state_file
        # Files are missing from a worktree whose making or removal was cut short.
        partial = saved.exists and not saved.state.complete
        tracked = [e.path for e in status.tracked if not (partial and e.states in ("D.", ".D"))]
        return tracked, status.untracked, status.ignored

    def _compared_with(self, commit: str) -> tuple[list[str], list[str], list[str]]:
        with tempfile.TemporaryDirectory(prefix="foundry-clean-") as scratch:
            git = replace(self._layout.git, git_dir=self._layout.common_dir, index=Path(scratch, "index"))
            git.run("read-tree", commit)
            modified = git.fields("ls-files", "-z", "--modified")
            others = ("ls-files", "-z", "--others", "--exclude-standard")
            present = [path for path in modified if os.path.lexists(git.folder / path)]
            return present, git.fields(*others), git.fields(*others, "--ignored", "--directory")


def disk_usage(path: Path) -> int:
    """The bytes of the files at or below `path`. Links are not followed."""
    if path.is_symlink() or not path.is_dir():
        return path.lstat().st_size if os.path.lexists(path) else 0
    return sum(Path(parent, name).lstat().st_size for parent, _, names in os.walk(path) for name in names)
