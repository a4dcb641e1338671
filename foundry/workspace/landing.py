"""Git's part in a merge. Nothing here touches a branch or a checkout, except `fast_forward`."""

import os
from pathlib import Path

from foundry.errors import FoundryError, GitError
from foundry.events.spec import Place
from foundry.workspace.git import Git, printable
from foundry.workspace.status import read_status

_FILES_NAMED = 10


class CannotLand(FoundryError):
    """The merge was refused, and the repository is as it was."""


class Landing:
    """`lock_fds` stay held by a git that outlives Foundry, so no other merge can overtake it."""

    def __init__(self, place: Place, lock_fds: tuple[int, ...]) -> None:
        if place.base.target is None:
            raise CannotLand(
                f"the run started from {place.base.ref}, which is no local branch and is tracked by none. "
                f"Merge {place.branch} yourself, into the branch that you want."
            )
        self.target = place.base.target
        self._branch = place.branch
        self._git = Git(Path(place.checkout), lock_fds)

    def tips(self) -> tuple[str, str]:
        """The commits of the target and of the run's branch."""
        return self._tip(self.target), self._tip(self._branch)

    def contains(self, commit: str, ancestor: str) -> bool:
        return self._git.lookup("merge-base", "--is-ancestor", ancestor, commit) is not None

    def combine(self, base: str, work: str) -> str:
        """A commit on top of both, made without any working tree."""
        if self.contains(work, base):
            return work
        clean, fields = self._git.attempt(
            "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, work
        )
        if not clean:
            raise CannotLand(
                f"it conflicts with {self.target} in {_named(fields[1:])}. "
                f"Run `git merge {self.target}` in the run's worktree, commit the result, and merge again."
            )
        sign = ("-S",) if self._git.lookup("config", "--type=bool", "commit.gpgSign") == "true" else ()
        message = f"Merge branch '{self._branch}' into {self.target}"
        return self._git.text("commit-tree", *sign, "-p", base, "-p", work, "-m", message, fields[0])

    def require_clean_checkout(self) -> None:
        checkout = self._checkout_of_target()
        if checkout and (edits := read_status(checkout, refresh_index=False).tracked):
            raise CannotLand(
                f"the checkout of {self.target} has uncommitted changes ({_named([e.path for e in edits])}), "
                "so it is left to `foundry merge`."
            )

    def fast_forward(self, base: str, commit: str) -> bool:
        """Moves the target from `base` to `commit`. False if it is no longer at `base`."""
        if self._tip(self.target) != base:
            return False
        try:
            if checkout := self._checkout_of_target():
                # By default git would overwrite ignored files, and might stash the user's edits.
                careful = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-squash", "--commit")
                checkout.run("merge", "--quiet", "--no-verify-signatures", *careful, commit)
            else:
                # Unlike update-ref, this refuses a branch that is being rebased or bisected somewhere.
                quietly = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
                self._git.run("fetch", *quietly, ".", f"{commit}:refs/heads/{self.target}")
        except GitError as error:
            if self._tip(self.target) != base:
                return False
            raise CannotLand(f"git would not move {self.target}.\n{error}") from error
        return True

    def _tip(self, branch: str) -> str:
        commit = self._git.commit_of(f"refs/heads/{branch}")
        if commit is None:
            raise CannotLand(f"the branch {branch} no longer exists. Create it again, then merge.")
        return commit

    def _checkout_of_target(self) -> Git | None:
        folder = ""
        for field in self._git.fields("worktree", "list", "--porcelain", "-z"):
            folder = field.removeprefix("worktree ") if field.startswith("worktree ") else folder
            if field == f"branch refs/heads/{self.target}" and os.path.lexists(folder):
                return Git(Path(folder), self._git.pass_fds)
        return None


def _named(paths: list[str]) -> str:
    more = f" and {len(paths) - _FILES_NAMED} more" if len(paths) > _FILES_NAMED else ""
    return printable(", ".join(paths[:_FILES_NAMED])) + more
