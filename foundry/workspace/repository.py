"""The user's repository: finding it, and deciding where a run in it will happen."""

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec import Struct
from msgspec.structs import replace

from foundry.errors import GitError, RefusedRepository, UsageError
from foundry.events.spec import Base, Place
from foundry.events.store import Store
from foundry.system.overlap import both
from foundry.text import listed_paths, printable
from foundry.workspace.files import folders_above
from foundry.workspace.git import Git, locate, tie

if TYPE_CHECKING:
    from foundry.config.catalog import Catalog

# A link in a run's folder to the checkout that it was started from, which may itself be a linked worktree.
CHECKOUT_LINK = "checkout"


class Repository(Struct, frozen=True):
    """`folder` is where in the checkout it was found from."""

    checkout: Path
    store: Store
    folder: str = ""

    @property
    def started_in(self) -> Path:
        return self.checkout / self.folder

    @classmethod
    def discover(cls, path: Path) -> Self:
        try:
            checkout, common = locate(path)
        except GitError as error:
            if refusal := _refusal(path, error):
                raise refusal from error
            folder = "This folder" if path == Path() else printable(str(path))
            raise UsageError(
                f"{folder} is not in a git checkout. Change to one, or run `git init`.\n{error}"
            ) from error
        store = Store(common / "foundry")
        link = store.run_folder(checkout.name) / CHECKOUT_LINK
        folder = str(path.resolve().relative_to(checkout)) if checkout in path.resolve().parents else ""
        if link.is_dir():
            tie(checkout := link.resolve(), common)
        return cls(checkout, store, printable(folder))

    def catalog(self) -> "Catalog":
        """The configuration as it is now, for a run that starts in `folder`."""
        from foundry.config.catalog import load_catalog  # It would slow the start of every reader.

        return load_catalog(self.checkout, self.folder)

    def place(self, run_id: str, base: str | None, worktrees: str, branch: str) -> Place:
        """Checks that a run can start, and creates nothing."""
        resolved, _ = both(partial(self.base, base), self.require_identity)
        root = self.checkout / os.path.expanduser(worktrees)  # noqa: PTH111 (Path's raises on an unknown ~user)
        worktree = (self.home_of_runs(root) / run_id).resolve()
        if worktree.is_relative_to(self.checkout):
            raise UsageError(
                f'worktrees = "{worktrees}" lies inside the checkout, where its tools would find the files '
                'of every run. Choose a folder outside, such as "~/foundry-worktrees".'
            )
        for name in (self.checkout, self.store.root, worktree, Path.home(), resolved.ref, resolved.target):
            if printable(str(name)) != str(name):
                raise UsageError(
                    f"The name {printable(str(name))} is not valid UTF-8. Rename it, then try again."
                )
        self.require_room_for(branch)
        temp_dirs = {str(Path(folder).resolve()) for folder in (tempfile.gettempdir(), "/tmp", "/var/tmp")}
        return Place(
            checkout=str(self.checkout),
            worktree=str(worktree),
            branch=branch,
            base=resolved,
            home=str(Path.home().resolve()),
            temp_dirs=tuple(sorted(temp_dirs)),
            folder=self.folder,
        )

    def home_of_runs(self, worktrees: Path) -> Path:
        # Tools pass over, or refuse, whatever lies below a folder whose name starts with a dot.
        return worktrees / f"{self.checkout.name.lstrip('.') or 'repository'}-{self.store.digest}"

    def require_room_for(self, *branches: str) -> None:
        """No branch can have the name of another's folder."""
        below = {folder[:-1]: branch for branch in branches for folder in folders_above(branch)}
        refs = os.fsencode("".join(f"refs/heads/{folder}\n" for folder in below))
        answers = self._git.run("cat-file", "--batch-check", stdin=refs).splitlines() if below else []
        for (folder, branch), answer in zip(below.items(), answers, strict=True):
            if not answer.endswith(b" missing"):
                raise UsageError(
                    f"Git cannot have the run's branch, {branch}, beside your branch `{folder}`. Rename it "
                    f"with `git branch -m {folder} NEW-NAME`, or choose other names with the key `branch`."
                )

    def uncommitted(self) -> list[str]:
        from foundry.workspace.user_checkout import uncommitted  # It would slow the start of every reader.

        return uncommitted(self._git)

    def start_warnings(self, given: Sequence[str | os.PathLike[str]] = ()) -> tuple[str, ...]:
        """The run has the files that it is `given`, such as its request, whether committed or not."""
        known = {Path(os.path.normpath(Path(path).absolute())) for path in given}
        names = listed_paths([path for path in self.uncommitted() if self.checkout / path not in known], 5)
        return (f"Uncommitted changes in your checkout are not part of this run: {names}",) if names else ()

    def has(self, *objects: str) -> bool:
        found = self._git.run("cat-file", "--batch-check", stdin="\n".join((*objects, "")).encode())
        return b" missing\n" not in found

    @property
    def _git(self) -> Git:
        return Git(self.checkout)

    def base(self, ref: str | None) -> Base:
        if ref and (stacked := self._base_on_run(ref)):
            return stacked
        base = self._base(ref)
        # HEAD, or a ref's full name, may stand for a run's branch too.
        return (self._base_on_run(base.target) if base.target and base.target != ref else None) or base

    def _base_on_run(self, branch: str) -> Base | None:
        if not (re.search(r"(?i)[0-9a-f]{10}", branch) and self.store.database.exists()):
            return None
        from foundry.workspace.stacking import base_on_run  # It would slow the start of every reader.

        return base_on_run(self._git, self.store, branch)

    def _base(self, ref: str | None) -> Base:
        git = self._git
        try:
            # With ^, git would name the commit to leave out of a range.
            commit = None if ref and ref.startswith("^") else git.commit_of(ref or "HEAD")
        except GitError as error:
            raise UsageError(
                f"The base {ref or 'HEAD'!r} cannot be used. Choose another.\n{error}"
            ) from error
        if commit is None and (not ref or git.commit_of("HEAD") is None):
            raise UsageError(
                "This branch has no commit yet, and a run starts from one. "
                "Make it with `git add -A && git commit -m 'Start'`."
            )
        if commit is None:
            raise UsageError(f"The base {ref!r} is not a branch, tag or commit here. See `git branch --all`.")
        if ref and git.lookup("show-ref", "--verify", "--quiet", f"refs/heads/{ref}") is not None:
            # Git would prefer a tag of the same name.
            return Base(ref, git.text("rev-parse", f"refs/heads/{ref}"), ref)
        full_name = git.text("rev-parse", "--verify", "--symbolic-full-name", ref or "HEAD")
        target = self._target(full_name)
        return Base(ref or target or commit, commit, target)

    def _target(self, full_name: str) -> str | None:
        if full_name.startswith("refs/heads/"):
            return full_name.removeprefix("refs/heads/")
        if not full_name.startswith("refs/remotes/"):
            return None
        rows = self._git.lines("for-each-ref", "--format=%(refname:lstrip=2) %(upstream)", "refs/heads")
        tracking = [row.split()[0] for row in rows if row.endswith(f" {full_name}")]
        # Topic branches often track the same upstream, so of several only the namesake will do.
        namesake = full_name.split("/", 3)[-1]
        if namesake in tracking:
            return namesake
        return tracking[0] if len(tracking) == 1 else None

    def require_identity(self) -> None:
        # Left alone, git would invent an address from the machine's name.
        git = self._git if os.environ.get("EMAIL") else self._git.configured("user.useConfigOnly=true")
        try:
            both(partial(git.run, "var", "GIT_AUTHOR_IDENT"), partial(git.run, "var", "GIT_COMMITTER_IDENT"))
        except GitError as error:
            raise UsageError(
                "Git has no identity to commit with. Set one with "
                '`git config --global user.name "Your Name"` and '
                "`git config --global user.email you@example.com`."
            ) from error


def _refusal(path: Path, error: GitError) -> RefusedRepository | None:
    """Git translates its sentences, so this goes by the command that it suggests, and by the files."""
    if command := re.search(r"git config --global --add safe\.directory .*", str(error)):
        cause = (
            "Git refuses this repository, because another user owns it and safe.directory does not list it."
        )
        return RefusedRepository(cause, f"If you trust it, run `{command[0]}`.")
    start = Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would raise on a loop of links)
    if start.is_dir() and any(os.path.lexists(folder / ".git") for folder in (start, *start.parents)):
        return RefusedRepository(str(error), "Put that right, so that `git status` works here.")
    return None


def checkouts(git: Git) -> dict[Path, list[str]]:
    """What `git worktree list` says of each, the main one first."""
    entries = git.text("worktree", "list", "--porcelain", "-z").split("\0\0")
    rows = [entry.split("\0") for entry in entries if entry]
    return {Path(fields[0].removeprefix("worktree ")): fields[1:] for fields in rows}


def place_today(place: Place, store: Store) -> Place:
    """The checkout that a run started from may be moved, copied or gone. Then the main one serves."""
    common, checkout = store.root.parent, Path(place.checkout)
    if not (checkout / ".git").exists() and "GIT_DIR" in os.environ:
        with suppress(GitError):  # A detached process has yet to learn that the variable names it.
            locate(checkout)
    if Git(checkout).belongs_to(common):
        return place
    return replace(place, checkout=str(common.parent if common.name == ".git" else common))
