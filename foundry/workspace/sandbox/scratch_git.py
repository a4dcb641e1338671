"""A throwaway git folder, which a checkout's `.git` names while an agent or a command works there.

It borrows the repository's objects, and has copies of its refs, settings, hooks and index. So git works as
usual, and nothing that is done to it reaches the repository. Foundry's own git always names the real folder.
"""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from foundry.errors import GitError
from foundry.system.overlap import both
from foundry.workspace import git_config, tool_state
from foundry.workspace.files import Stamp, delete, is_folder, overwrite, stamp
from foundry.workspace.git import SPARSE_PATTERNS, Git, link_to, named_by
from foundry.workspace.git_config import Setting, config_file

# Beside the scratch folder, a link to the git folder that it stands in for.
REAL_LINK = "git-dir"
# These describe how the real folder is stored, or lead back into it.
_NOT_COPIED = re.compile(
    r"extensions\.(refstorage|worktreeconfig|relativeworktrees)|core\.(worktree|bare)"
    r"|lfs\.storage|include(if\..*)?\.path"
)
_NO_DAEMONS = (("core.fsmonitor", "false"), ("gc.auto", "0"), ("maintenance.auto", "false"))
_MADE_BY_HAND = ("refs/heads/", "refs/tags/", "refs/stash", "refs/notes/")


class ScratchGit:
    """`real` is git in the checkout. `scratch` is the folder in `private` that its processes may write."""

    def __init__(self, real: Git, private: Path) -> None:
        assert real.git_dir
        self.scratch = private / "scratch"
        self.guard = private / "git-guard"
        # Apart from the guard, which git reads twice: it complains of a second `receivepack`.
        self.relay = private / "git-relay"
        self.checkout, self.common_dir = real.folder, real.git_dir.parent.parent
        self.inheritance = real.inheritance
        self.modules = real.git_dir / "modules"
        self._real, self._real_dir, self._private = real, real.git_dir, private
        self._folder = self.scratch / "git"
        self._git = replace(real, git_dir=self._folder)
        self._link = real.folder / ".git"
        self._refs_given, self._config_given = private / "refs-given", private / "config-given"
        # How the real folder and this one stood when this was made.
        self._made_from: object = None
        self._as_made: dict[str, Stamp | None] = {}

    @property
    def real(self) -> Git:
        return self._real

    @cached_property
    def settings(self) -> list[tuple[str, Setting]]:
        """The repository's, each after its scope. Those from the user's checkout count as the worktree's."""
        inherited = f"file:{self._real.inherited}"
        entries = (
            (e._replace(scope="worktree") if e.origin == inherited else e)
            for e in git_config.read(self._real)
        )
        return [(each.scope, (each.key, each.value)) for each in entries if each.scope != "command"]

    @property
    def is_lent(self) -> bool:
        if self._link.is_symlink():
            return self._link.resolve() == self._folder.resolve()
        return named_by(self.checkout) == self._folder

    def lend(self, *, to_commit: bool = False) -> None:
        """For a commit the hooks are the repository's own, since many find the project from their path."""
        if self.is_lent:
            return
        source = (to_commit, stamp(self._real_dir / "index"), stamp(self._real_dir / "HEAD"))
        if source != self._made_from or self._stamps() != self._as_made:
            self._make(to_commit)
            self._made_from, self._as_made = source, self._stamps()
        self._point_at(self._folder)

    def take_back(self, *, adopt: bool = False, keep_index: bool = False) -> list[str]:
        """Returns the refs that were made here, and so are in no repository.

        With `adopt`, the real folder takes over HEAD and the index. It takes over the index alone with
        `keep_index`, and if the checkout is sparse: only the index then says which files were deleted.
        """
        if not self.is_lent:
            return []
        made = self._new_refs() if self._stamps() != self._as_made else None
        if made is not None and (adopt or keep_index or self._git.is_sparse):
            self._adopt(head_too=adopt)
        self._point_at(self._real_dir)
        return made or []

    def follow_move(self, named: Path) -> bool:
        """Whether this was lent as `named` when the repository was moved. If so, it is lent again."""
        if named.parts[-2:] != self._folder.parts[-2:] or not (self._folder / "objects/info").is_dir():
            return False
        (self._private / REAL_LINK).unlink(missing_ok=True)
        (self._private / REAL_LINK).symlink_to(self._real_dir)
        alternates = self._folder / "objects/info/alternates"
        if alternates.parent.resolve() == alternates.parent:
            delete(alternates)
            alternates.write_bytes(os.fsencode(f"{self.common_dir / 'objects'}\n"))
        self._point_at(self._folder)
        return True

    def _make(self, to_commit: bool) -> None:
        folder, common = self._folder, self.common_dir
        if self._made_from:
            vars(self).pop("settings", None)
        delete(folder)
        for name in ("objects/info", "refs/heads", "refs/tags", "info"):
            (folder / name).mkdir(parents=True)
        (self._private / REAL_LINK).unlink(missing_ok=True)
        (self._private / REAL_LINK).symlink_to(self._real_dir)
        both(self._copy_settings, self._copy_refs)
        for name in ("shallow", "info/exclude", "info/attributes", "info/grafts"):
            if (common / name).is_file():
                shutil.copyfile(common / name, folder / name)
        if self._real.is_sparse:
            shutil.copyfile(self._real_dir / SPARSE_PATTERNS, folder / SPARSE_PATTERNS)
        _copy_index(self._real_dir, folder)
        tool_state.lend((common, self._real_dir), folder, self.scratch / "tool-state")
        if (self.checkout / ".gitmodules").is_file():
            self.modules.mkdir(exist_ok=True)  # Setup may fill one that the user has left empty.
        # A submodule that is added here must outlast this folder.
        (modules := self.modules if self.modules.is_dir() else self.scratch / "modules").mkdir(exist_ok=True)
        (folder / "modules").symlink_to(modules)
        if to_commit:
            (folder / "hooks").symlink_to(common / "hooks")
        else:
            self._copy_hooks()

    @property
    def _lfs_storage(self) -> Path:
        moved = [value for _, (key, value) in self.settings if key == "lfs.storage" and value]
        return self.common_dir / (moved[-1] if moved else "lfs")

    def _lfs_lender(self) -> list[Path]:
        """LFS borrows from the `lfs` beside each alternate, so a store elsewhere needs an empty one."""
        if self._lfs_storage == self.common_dir / "lfs":
            return []
        (lender := self._folder / "lender").joinpath("objects").mkdir(parents=True)
        (lender / "lfs").symlink_to(self._lfs_storage)
        return [lender]

    def _copy_settings(self) -> None:
        folder, common = self._folder, self.common_dir
        lenders = "".join(f"{each / 'objects'}\n" for each in (common, *self._lfs_lender()))
        (folder / "objects/info/alternates").write_bytes(os.fsencode(lenders))
        own = (each for scope, each in self.settings if scope in ("local", "worktree"))
        copied = [each for each in own if not _NOT_COPIED.fullmatch(each[0])]
        # Those that the worktree has, whichever of them the user has initialised.
        for name in _repositories_in(self.modules):
            copied += [
                (f"submodule.{name}.active", "true"),
                (f"submodule.{name}.gitdir", str(self.modules / name)),
            ]
        copied.append(("core.sparseCheckout", str(self._real.is_sparse)))
        included = [("include.path", str(each)) for each in (self.guard, self.relay)]
        forced = [*_NO_DAEMONS, ("lfs.storage", "lfs"), *included]
        for file in (folder / "config", self._config_given):
            file.write_bytes(config_file([*copied, *forced]))

    def _copy_refs(self) -> None:
        head, packed = "", []
        for row in self._real.lines("for-each-ref", "--format=%(HEAD)%(objectname) %(refname) %(symref)"):
            commit, name, target = row[1:].split(" ")
            head = f"ref: {name}" if row[0] == "*" else head
            if target:
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self._folder / name).write_bytes(os.fsencode(f"ref: {target}\n"))
            elif not name.startswith(("refs/foundry/", "refs/stash")):
                packed.append(f"{commit} {name}\n")
        for file in (self._folder / "packed-refs", self._refs_given):
            file.write_bytes(os.fsencode("".join(packed)))
        head = head or self._real.commit_of("HEAD") or f"ref: {self._real.text('symbolic-ref', 'HEAD')}"
        (self._folder / "HEAD").write_bytes(os.fsencode(f"{head}\n"))

    def _copy_hooks(self) -> None:
        (hooks := self._folder / "hooks").mkdir()
        for hook in (self.common_dir / "hooks").glob("*"):
            if hook.is_symlink() or hook.is_dir():
                (hooks / hook.name).symlink_to(hook.resolve())
            elif hook.suffix != ".sample":
                shutil.copy(hook, hooks)

    def _adopt(self, *, head_too: bool) -> None:
        was = self._real.commit_of("HEAD")
        head = self._git.commit_of("HEAD") if head_too else was
        (self._folder / "index.lock").unlink(missing_ok=True)
        try:
            staged = (
                self._git.text("write-tree", "--missing-ok") if (self._folder / "index").exists() else None
            )
        except GitError:  # The index has conflicts. Their files are on disk all the same.
            staged = None
        wanted = [*filter(None, (head, staged)), *([f"^{was}"] if was else [])]
        revisions = "".join(f"{each}\n" for each in wanted).encode()
        packing = ("pack-objects", "--quiet", "--revs", "--local", "--missing=allow-any", "--stdout")
        pack = self._git.run(*packing, stdin=revisions)
        self._real.run("unpack-objects", "-q", stdin=pack)
        self._adopt_lfs_objects()
        if head and head != was and self._has_history_of(head, was):
            branches = {git.lookup("symbolic-ref", "--quiet", "HEAD") for git in (self._git, self._real)}
            self._real.run("update-ref", *(["--no-deref"] if len(branches) > 1 else []), "HEAD", head)
            self._made_from = None
        if self._git.is_sparse and (self._folder / "index").exists():
            self._adopt_sparse_index()
        if tree := staged or head:
            self._real.run("read-tree", "--reset", tree)

    def _adopt_sparse_index(self) -> None:
        """Only the index itself says which files are left out."""
        given = self._real_dir / SPARSE_PATTERNS
        if not given.exists():
            # The files that were left out here stay so, and later checkouts have them all.
            given.parent.mkdir(exist_ok=True)
            given.write_text("/*\n")
        # `git sparse-checkout` writes its settings to config.worktree, and `add` only the patterns.
        was_changed = (self._folder / "config.worktree").exists() or (
            given.read_bytes() != (self._folder / SPARSE_PATTERNS).read_bytes()
        )
        entries = {} if was_changed else self._git.index_entries()
        if entries and not any(each.skipped for each in entries.values()):
            # `git read-tree` forgets which they are, and has deleted none by that.
            skipped = [
                path for path, each in self._real.index_entries().items() if each.skipped and path in entries
            ]
            self._git.feed(skipped, "update-index", "--skip-worktree", "-z", "--stdin")
        _copy_index(self._folder, self._real_dir)

    def _has_history_of(self, head: str, was: str | None) -> bool:
        """Not after a shallow fetch, whose commits would leave the repository with missing parents."""
        if (self._folder / "shallow").exists():
            try:
                self._real.run("rev-list", "--quiet", head, *([f"^{was}"] if was else []))
            except GitError:
                return False
        return True

    def _adopt_lfs_objects(self) -> None:
        for file in self._folder.glob("lfs/objects/??/??/*"):
            target = self._lfs_storage / file.relative_to(self._folder / "lfs")
            if file.is_file() and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, draft := target.with_suffix(".part"))
                draft.replace(target)

    def _new_refs(self) -> list[str] | None:
        """None if the folder is no repository any more."""
        if not (self._folder / "objects/info/alternates").exists():
            return None
        # Git runs unconfined from here on, and so must not follow settings that were made in the sandbox.
        delete(self._folder / "config")
        shutil.copyfile(self._config_given, self._folder / "config")
        try:
            rows = self._git.lines("for-each-ref", "--format=%(objectname) %(refname)", *_MADE_BY_HAND)
        except GitError:
            return None
        given = set(os.fsdecode(self._refs_given.read_bytes()).splitlines())
        names = [row.partition(" ")[2] for row in rows if row not in given]
        own = self._real.lookup("symbolic-ref", "--quiet", "HEAD") if names else None
        # The filter of git-annex keeps a log on its branch.
        return [name for name in names if name not in (own, "refs/heads/git-annex")]

    def _stamps(self) -> dict[str, Stamp | None]:
        files = (f"{parent}/{name}" for parent, _, names in os.walk(self._folder) for name in names)
        return {file: stamp(file) for file in files}

    def _point_at(self, git_dir: Path) -> None:
        if is_folder(self._link):
            return  # A command made a repository of its own here, which `relink` moves away.
        is_annex = (git_dir / "annex").exists()
        if not is_annex:
            with suppress(OSError):  # A command has put something else in its place.
                overwrite(self._link, link_to(git_dir))
                return
        # `git worktree prune` would forget a worktree that lacked its link for a moment.
        draft = self.checkout.with_name(f"{self.checkout.name}.link")
        draft.unlink(missing_ok=True)
        if is_annex:
            # The files of git-annex are links that lead through `.git`.
            draft.symlink_to(git_dir)
        else:
            draft.write_bytes(link_to(git_dir))
        draft.replace(self._link)


def real_folder(git_dir: Path) -> Path:
    """The git folder that a throwaway one stands in for. Any other stands for itself."""
    link = git_dir.parent.parent / REAL_LINK
    return link.resolve() if link.is_symlink() else git_dir


def _copy_index(source: Path, target: Path) -> None:
    for file in (*source.glob("sharedindex.*"), *source.glob("index")):
        # copy2 keeps the index's own time, which git needs to notice an edit of the same size.
        shutil.copy2(file, draft := target / "index.lock")
        draft.replace(target / file.name)


def _repositories_in(modules: Path) -> list[str]:
    """The names of submodules, which may have slashes."""
    names = []
    for parent, folders, files in os.walk(modules):
        if "HEAD" in files:
            names.append(str(Path(parent).relative_to(modules)))
            folders.clear()
    return names
