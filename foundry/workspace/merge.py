"""Merging a run's branch into its target. Only `fast_forward` and `recover` touch a branch or a checkout."""

import time
from pathlib import Path

from foundry.errors import FoundryError, GitError, describe
from foundry.events.run import MergeFault
from foundry.events.spec import Place
from foundry.events.store import Store
from foundry.system.locks import hold
from foundry.text import listed_paths, printable
from foundry.workspace.diffs import SUBMODULE, differences
from foundry.workspace.git import Git, git_dir_of
from foundry.workspace.repository import checkouts
from foundry.workspace.status import read_status
from foundry.workspace.switch import Switch, is_unsettled
from foundry.workspace.worktree.moved_base import marked_files

# Editors and prompts take the index's lock for a moment, all the time.
_LOCK_PATIENCE_S = 2
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or `git am`",
}


class CannotMerge(FoundryError):
    """The merge was refused, and the repository is as it was. An agent may repair a `fault`."""

    def __init__(self, reason: str, fault: MergeFault | None = None) -> None:
        super().__init__(reason)
        self.fault = fault


class Merger:
    """The git steps of one merge. Its git holds `lock_fds`, so no merge can overtake one that was killed."""

    def __init__(self, place: Place, store: Store, lock_fds: tuple[int, ...]) -> None:
        if place.base.target is None:
            raise CannotMerge(
                f"the run started from {place.base.ref}, which is no local branch and is tracked by none. "
                f"Merge {place.branch} yourself, into the branch that you want."
            )
        self.target = place.base.target
        self._branch = place.branch
        self._start = place.base
        # Git fails on a worktree that another run has half made, or half removed.
        self._worktrees_lock = store.lock_file("worktrees")
        self._common_dir = store.root.parent
        self._git = Git(Path(place.checkout), lock_fds)

    def recover(self) -> None:
        """Puts right what a merge that was killed has left in the target's checkout."""
        if is_unsettled(self._common_dir) and (checkout := self._checkout_of_target()):
            Switch(checkout, self.target).settle()

    def tips(self) -> tuple[str, str]:
        """The commits of the target and of the run's branch."""
        return self._tip(self.target), self._tip(self._branch)

    def is_merged(self, base: str, work: str, accepted: str) -> bool:
        if self._git.contains(self._start.commit, work):
            raise CannotMerge(
                f"{self._branch} no longer holds any of the run's work. "
                f"To get it back, run `git reset --hard {accepted[:10]}` in the run's worktree."
            )
        return self._git.contains(base, work)

    def require_predecessor(self, base: str, work: str) -> None:
        """A run of a chain holds the work before it, which must land on its own proof."""
        start = self._start
        if (
            start.after
            and self._git.contains(work, start.commit)
            and not self._git.contains(base, start.commit)
        ):
            raise CannotMerge(
                f"it builds on {start.after}, which is not merged. Merge that first, or leave it out with "
                f"`git rebase --onto {self.target} {start.commit[:10]}` in this run's worktree."
            )

    def require_no_markers(self, base: str, work: str, accepted: str) -> None:
        """A person who merged the base by hand may have committed them."""
        if marked := marked_files(self._git, work, (accepted, base)):
            raise CannotMerge(
                f"conflict markers are left in {listed_paths(marked)}. "
                "Take them out in the run's worktree, commit the result, and merge again."
            )

    def require_nothing_dropped(self, base: str, work: str, accepted: str) -> None:
        """Refuses to bring back commits that a reset, an amend or a rebase took off the base."""
        ref = f"refs/heads/{self.target}"
        incoming = self._commits(work, base)
        former_tips = self._git.lines("rev-list", "--walk-reflogs", ref, "--")
        dropped = set(incoming).difference(self._commits(work, base, *former_tips))
        # A merge by hand that was undone leaves the run's own commits in the reflog.
        dropped.difference_update(self._commits(accepted, self._start.commit))
        # A run from origin/main rightly brings along what the local branch has yet to pull.
        upstream = self._git.text("for-each-ref", "--format=%(upstream)", ref)
        pending = self._git.commit_of(upstream) if upstream and self._start.ref != self.target else None
        dropped.update(self._commits(self._start.commit, base, pending or base))
        if returning := [commit for commit in incoming if commit in dropped]:
            raise CannotMerge(
                f"it would bring back {listed_paths([commit[:10] for commit in returning])}, which "
                f"{self._start.ref} no longer has. Run `git rebase --onto {self.target} {returning[0][:10]}` "
                "in the run's worktree, and merge again."
            )

    def combine(self, base: str, work: str) -> str:
        """A commit on top of both, made without any working tree."""
        if self._git.contains(work, base):
            return work
        merged = self._git.merge_trees(base, work)
        if not merged.clean:
            raise CannotMerge(
                f"it conflicts with {self.target} in {listed_paths(merged.conflicts)}. "
                f"Merge with --repair. Or run `git merge {self.target}` in the run's worktree, "
                "commit the result, and merge again.",
                "conflict",
            )
        message = f"Merge branch '{self._branch}' into {self.target}"
        return self._git.commit_merge(merged.tree, (base, work), message)

    def require_room(self, base: str, commit: str, spotless: bool) -> None:
        """Refuses while a person's work in the target's checkout is in the way, or `spotless` and any is."""
        checkout = self._checkout_of_target()
        if checkout is None:
            return
        where = printable(str(checkout.folder))
        git_dir = Path(checkout.text("rev-parse", "--absolute-git-dir"))
        for marker, operation in _UNFINISHED.items():
            # In a reftable, those that are refs have no file.
            is_ref = (git_dir / "reftable").is_dir() and marker.endswith("_HEAD")
            if (git_dir / marker).exists() or (is_ref and checkout.commit_of(marker)):
                raise CannotMerge(f"a {operation} is under way in {where}. Finish or abort it, then merge.")
        edits = [entry.path for entry in read_status(checkout, refresh_index=False).tracked]
        if edits and spotless:
            raise CannotMerge(
                f"the checkout of {self.target} has uncommitted changes ({listed_paths(edits)}), "
                "so it is left to `foundry merge`."
            )
        # Git would refuse most of these too, but it would put back a file that the user deleted.
        changed = {each.path for each in differences(self._git, base, commit) if each.new_mode != SUBMODULE}
        if overlap := sorted(changed.intersection(edits)):
            raise CannotMerge(
                f"it changes files that have uncommitted changes in {where} ({listed_paths(overlap)}). "
                "Commit or stash them, then merge."
            )

    def fast_forward(self, base: str, commit: str) -> bool:
        """Moves the target from `base` to `commit`. False if it is no longer at `base`."""
        if checkout := self._checkout_of_target():
            self._await_locks(checkout)
        if self._tip(self.target) != base:
            return False
        try:
            if checkout := self._checkout_of_target():
                Switch(checkout, self.target).make(base, commit, f"merge {self._branch}: Fast-forward")
            else:
                self._move_branch(commit)
        except (GitError, OSError) as error:
            if self._tip(self.target) != base:
                return False
            raise CannotMerge(
                f"git would not move {self.target}. Put this right, then merge.\n{describe(error)}"
            ) from error
        return self._git.contains(self._tip(self.target), commit)

    def _await_locks(self, checkout: Git) -> None:
        names = ("index.lock", "HEAD.lock", f"refs/heads/{self.target}.lock")
        asked = (word for name in names for word in ("--git-path", name))
        paths = [checkout.folder / path for path in checkout.lines("rev-parse", *asked)]
        deadline = time.monotonic() + _LOCK_PATIENCE_S
        while held := next((path for path in paths if path.exists()), None):
            if time.monotonic() > deadline:
                raise CannotMerge(
                    f"another git holds {printable(str(held))}. "
                    "Let it finish (or delete the file, if no git is running), then merge."
                )
            time.sleep(0.05)

    def _move_branch(self, commit: str) -> None:
        # Unlike update-ref, this refuses a branch that is being rebased or bisected somewhere.
        git = self._git.configured("protocol.file.allow=always", "protocol.version=2")
        only = ("--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules")
        with hold(self._worktrees_lock):
            git.run("fetch", "--quiet", *only, ".", f"{commit}:refs/heads/{self.target}")

    def _commits(self, tip: str, *without: str) -> list[str]:
        """Newest first."""
        revisions = "".join((f"{tip}\n", *(f"^{commit}\n" for commit in without)))
        return self._git.run("rev-list", "--topo-order", "--stdin", stdin=revisions.encode()).decode().split()

    def _tip(self, branch: str) -> str:
        commit = self._git.commit_of(f"refs/heads/{branch}")
        if commit is None:
            raise CannotMerge(f"the branch {branch} no longer exists. Create it again, then merge.")
        return commit

    def _checkout_of_target(self) -> Git | None:
        with hold(self._worktrees_lock):
            listed = checkouts(self._git)
        for position, (folder, fields) in enumerate(listed.items()):
            if f"branch refs/heads/{self.target}" in fields or (
                position == 0 and self._is_bare_on_target(fields)
            ):
                top = self._main_checkout(folder) if position == 0 else folder
                git = Git(top, self._git.pass_fds, plain_index=False)
                # A copy of a repository still lists the original's worktrees.
                if git.belongs_to(self._common_dir):
                    return git
        return None

    def _is_bare_on_target(self, fields: list[str]) -> bool:
        """GIT_WORK_TREE can give a checkout to a repository that git lists as bare."""
        if "bare" not in fields or not self._is_in_main_checkout():
            return False
        return self._git.lookup("symbolic-ref", "--quiet", "HEAD") == f"refs/heads/{self.target}"

    def _is_in_main_checkout(self) -> bool:
        folder = self._git.folder
        return folder != self._common_dir and git_dir_of(folder).resolve() == self._common_dir

    def _main_checkout(self, listed: Path) -> Path:
        """Git lists it by its git folder, which may lie elsewhere."""
        if self._is_in_main_checkout():
            return self._git.folder
        if named := self._git.lookup("config", f"--file={self._common_dir / 'config'}", "core.worktree"):
            return (self._common_dir / named).resolve()
        if listed == self._common_dir:
            raise CannotMerge(
                f"{self.target} is checked out in the main checkout, and git does not record where that is. "
                f'Run `git config core.worktree "$PWD"` there, then merge.'
            )
        return listed
