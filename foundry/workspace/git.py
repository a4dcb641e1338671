"""The git wrapper. It acts the same whatever the user's settings, and never runs a hook."""

import os
import re
import signal
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from foundry.errors import GitError, UsageError
from foundry.system.process import cancellable
from foundry.text import printable
from foundry.workspace.spare_objects import SpareObjects

# Which repository git acts on, as it sets them for hooks and aliases.
REPOSITORY_VARIABLES = {
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_NAMESPACE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_IMPLICIT_WORK_TREE", "GIT_CONFIG"),
    *("GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_QUARANTINE_PATH"),
}
_NOT_INHERITED = {
    *REPOSITORY_VARIABLES,
    # These would change what git's arguments or output mean.
    *("GIT_DIFF_OPTS", "GIT_EXTERNAL_DIFF", "GIT_OPTIONAL_LOCKS"),
    *("GIT_GLOB_PATHSPECS", "GIT_ICASE_PATHSPECS", "GIT_NOGLOB_PATHSPECS"),
}


SPARSE_PATTERNS = "info/sparse-checkout"


def options(*settings: str) -> tuple[str, ...]:
    return tuple(word for setting in settings for word in ("-c", setting))


NO_DAEMONS = options("core.fsmonitor=", "gc.auto=0", "maintenance.auto=false")

# The hooks that Foundry's commands could set off.
_EVENTS = (
    *("reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc", "post-rewrite"),
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-merge-commit", "post-merge"),
)
# Commands that write neither a ref nor an index, and so set off none.
_HOOKLESS = {
    *("cat-file", "commit-tree", "config", "diff-index", "diff-tree", "for-each-ref", "hash-object", "log"),
    *("ls-files", "ls-tree", "merge-base", "merge-tree", "rev-list", "rev-parse", "var", "version"),
    *("interpret-trailers", "check-attr"),
}
# In a partial clone these would fetch the ignore rules or attributes of a folder that is not checked out.
_NEVER_FETCH = {"status", "ls-files", "update-index", "check-attr", "write-tree", "checkout-index", "reset"}
# Git 2.39 to 2.44 die without such a blob. So an empty one replaces it, for these commands in one worktree.
STAND_INS = "refs/worktree/stand-ins/"
_NOT_FETCHED = re.compile(rb"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b(?=.*promisor)", re.IGNORECASE)

_PREDICTABLE = options(
    f"core.hooksPath={os.devnull}",
    # That path does not stop hooks which are defined in the configuration.
    *(f"hook.{event}.enabled=false" for event in _EVENTS),
    "color.ui=false",
    "color.grep=false",
    "core.preferSymlinkRefs=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "diff.suppressBlankEmpty=false",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    "log.showSignature=false",
    "submodule.recurse=false",
    "trailer.separators=:",
    "worktree.useRelativePaths=false",
)

_PLAIN_INDEX = options(
    "core.checkStat=default",
    "core.ignoreStat=false",
    "core.splitIndex=false",
    "core.trustctime=true",
    "core.untrackedCache=false",
)
# With these, git notices a file that someone has written where the checkout leaves it out.
_SPARSE = options(
    "core.sparseCheckout=true", "index.sparse=false", "sparse.expectFilesOutsideOfPatterns=false"
)

# The git folders of checkouts that only GIT_DIR or core.worktree ties to one. `locate` finds them.
_UNLINKED: dict[Path, Path] = {}


class MergedTree(NamedTuple):
    """Some conflicts name no file, so only `clean` says that there are none."""

    tree: str
    clean: bool
    conflicts: list[str]


class Entry(NamedTuple):
    """A path's row in an index or a tree. Only an index marks one as `skipped`, or left out of a checkout."""

    mode: str
    id: str
    skipped: bool = False


@dataclass(frozen=True)
class Git:
    """Git in one folder. With the run's lock in `pass_fds`, the run is live until its git is gone too.

    Without `plain_index`, the index is kept as the user set it up (sparse or split, for example).
    `inherited` is a file of settings that a linked worktree takes over from the user's checkout.
    """

    folder: Path
    pass_fds: tuple[int, ...] = ()
    git_dir: Path | None = None
    index: Path | None = None
    settings: tuple[str, ...] = ()
    plain_index: bool = True
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    spare: SpareObjects | None = None
    inherited: Path | None = None

    @property
    def is_sparse(self) -> bool:
        """For a git folder that Foundry made, which has patterns only if they apply."""
        return bool(self.git_dir and (self.git_dir / SPARSE_PATTERNS).exists())

    @property
    def may_have_filters(self) -> bool:
        """Besides those of LFS and git-annex. Starts no process."""
        if not self.plain_index:
            return True
        return bool(self.inherited and self.inherited.exists() and b"[filter " in self.inherited.read_bytes())

    @property
    def inheritance(self) -> list[tuple[str, str]]:
        """The setting that includes `inherited`, on a condition which keeps it from submodules."""
        if not (self.inherited and self.git_dir):
            return []
        return [(f"includeIf.gitdir:**/worktrees/{self.git_dir.name}.path", str(self.inherited))]

    def inside(self, path: str) -> "Git":
        """Git for the submodule at `path`. It fails there rather than fall back on the parent."""
        return replace(self, folder=self.folder / path, git_dir=self.folder / path / ".git", index=None)

    def attribute(self, name: str, paths: Iterable[str]) -> dict[str, str]:
        """Its value for each path, or "set", "unset" or "unspecified"."""
        asked = os.fsencode("".join(f"{path}\0" for path in paths))
        fields = os.fsdecode(self.run("check-attr", "-z", "--stdin", name, stdin=asked)).split("\0")
        return dict(zip(fields[::3], fields[2::3], strict=False))

    def without_index(self) -> "Git":
        """For reading trees. Through the index, git would fetch attributes that a partial clone lacks."""
        return replace(self, index=Path("/nonexistent/index"))

    def configured(self, *settings: str) -> "Git":
        return replace(self, settings=self.settings + settings)

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done, replaced = self._spawn(arguments, stdin), set[bytes]()
        while done.returncode != 0 and self._never_fetches(arguments):
            if not (found := _NOT_FETCHED.search(done.stderr)) or found[0] in replaced:
                break
            replaced.add(found[0])
            self.run("update-ref", STAND_INS + found[0].decode(), self.text("hash-object", "-w", "--stdin"))
            done = self._spawn(arguments, stdin)
        if done.returncode != 0:
            raise self._failure(arguments, done)
        return done.stdout

    def text(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).removesuffix("\n")

    def lines(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.run(*arguments)).split("\n")[:-1]

    def fields(self, *arguments: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*arguments)).split("\0")[:-1]

    def index_entries(self, *arguments: str) -> dict[str, Entry]:
        """By path. The arguments are those of `ls-files`."""
        rows = _rows(self.fields("ls-files", "-z", "-t", "--stage", *arguments))
        return {path: Entry(mode, name, tag == "S") for path, (tag, mode, name, _) in rows}

    def tree_entries(self, *arguments: str) -> dict[str, Entry]:
        """By path, from the top of the tree. The arguments are those of `ls-tree`."""
        rows = _rows(self.fields("ls-tree", "-z", "--full-tree", *arguments))
        return {path: Entry(mode, name) for path, (mode, _, name) in rows}

    def feed(self, records: Iterable[str], *arguments: str) -> None:
        """Runs a command on NUL-terminated records, if there are any."""
        if stdin := os.fsencode("".join(f"{record}\0" for record in records)):
            self.run(*arguments, stdin=stdin)

    def lookup(self, *arguments: str) -> str | None:
        """For commands whose exit status 1 means "there is none"."""
        done = self._spawn(arguments, b"")
        if done.returncode not in (0, 1):
            raise self._failure(arguments, done)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def contains(self, commit: str, ancestor: str) -> bool:
        return self.lookup("merge-base", "--is-ancestor", ancestor, commit) is not None

    def merge_trees(self, ours: str, theirs: str) -> MergedTree:
        """Merges two commits without touching an index or a worktree."""
        arguments = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
        done = self._spawn(arguments, b"")
        if done.returncode not in (0, 1) or not done.stdout:
            raise self._failure(arguments, done)
        tree, *conflicts = os.fsdecode(done.stdout).split("\0")[:-1]
        return MergedTree(tree, done.returncode == 0, conflicts)

    def commit_merge(self, tree: str, parents: tuple[str, str], message: str) -> str:
        """A merge commit that is on no branch yet, signed if the user's commits are."""
        sign = ("-S",) if self.lookup("config", "--type=bool", "commit.gpgSign") == "true" else ()
        return self.text("commit-tree", *sign, "-p", parents[0], "-p", parents[1], "-m", message, tree)

    def commit_of(self, ref: str) -> str | None:
        return self.lookup("rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}")

    def tree_of(self, commit: str) -> str:
        return self.text("rev-parse", "--verify", f"{commit}^{{tree}}")

    def belongs_to(self, common_dir: Path) -> bool:
        if self.folder / ".git" == common_dir:
            return True
        done = self._spawn(("rev-parse", "--path-format=absolute", "--git-common-dir"), b"")
        return done.returncode == 0 and Path(os.fsdecode(done.stdout[:-1])).resolve() == common_dir

    def _spawn(self, arguments: tuple[str, ...], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        environment |= {"GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0", **dict(self.variables)}
        command = _command(arguments)
        if git_dir := self.git_dir or _UNLINKED.get(self.folder):
            environment |= {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(self.folder)}
        if self._never_fetches(arguments):
            environment |= {"GIT_NO_LAZY_FETCH": "1", "GIT_REPLACE_REF_BASE": STAND_INS}
            # Git 2.38 lacks that variable, but goes on without what it could not fetch.
            if _version(environment.get("PATH")).startswith("2.38."):
                environment["GIT_ALLOW_PROTOCOL"] = "none"
        if self.index:
            environment["GIT_INDEX_FILE"] = str(self.index)
        inheritance = options(*map("=".join, self.inheritance))
        own = (*NO_DAEMONS, *_PREDICTABLE, *self._index_settings(command))
        settings = (*inheritance, *own, *options(*self.settings))
        # Git 2.54 has hooks in the configuration, but cannot yet turn off those of a whole event.
        if command not in _HOOKLESS and _version(environment.get("PATH")).startswith("2.54."):
            # Unlike -c, this takes a name with "=" in it.
            environment["FOUNDRY_HOOK_ENABLED"] = "false"
            settings += tuple(f"--config-env={hook}.enabled=FOUNDRY_HOOK_ENABLED" for hook in self._hooks())
        argv = ("git", "-C", str(self.folder), *settings, *arguments)
        spare = self.spare if self.spare and (self.git_dir or self.folder) in self.spare.users else None
        environment |= spare.variables(command) if spare else {}
        try:
            done = cancellable.run(argv, stdin, environment, self.pass_fds)
        except cancellable.Stopped:
            reason = b"it was stopped while it waited, most likely for a filter or a signing program"
            return subprocess.CompletedProcess(argv, -signal.SIGTERM, b"", reason)
        except FileNotFoundError as error:
            raise UsageError("git was not found on PATH. Install git 2.38 or newer.") from error
        if spare and spare.writes(command):
            spare.restore()
        return done

    def _never_fetches(self, arguments: tuple[str, ...]) -> bool:
        command = _command(arguments)
        # Only checking out by the patterns can need new blobs.
        reads_known_files = command == "read-tree" and (
            "-u" not in arguments or "--no-sparse-checkout" in arguments
        )
        return (command in _NEVER_FETCH or reads_known_files) and self.is_sparse

    def _index_settings(self, command: str) -> tuple[str, ...]:
        if not self.plain_index:
            return ()
        if not self.is_sparse:
            return (*_PLAIN_INDEX, *options("core.sparseCheckout=false"))
        # Cone mode is quicker to check out. But it reads no attributes outside the cone, such as a filter's.
        cone = () if command == "read-tree" else options("core.sparseCheckoutCone=false")
        return (*_PLAIN_INDEX, *_SPARSE, *cone)

    def _hooks(self) -> set[str]:
        done = self._spawn(("config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$"), b"")
        return {key.removesuffix(".event") for key in os.fsdecode(done.stdout).split("\0")[:-1]}

    def _failure(self, arguments: tuple[str, ...], done: subprocess.CompletedProcess[bytes]) -> GitError:
        words = (done.stderr or done.stdout).decode(errors="replace").strip() or f"status {done.returncode}"
        return GitError(f"git {_command(arguments)} failed in {printable(str(self.folder))}: {words}")


def locate(path: Path) -> tuple[Path, Path]:
    """The top of the checkout that git would use at `path`, and the git folder that its worktrees share.

    GIT_DIR and GIT_WORK_TREE may come from a hook of another repository. So they count only where they name
    the innermost checkout around `path`, or the only one.
    """
    asked = ("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", "--git-dir")
    git_dir, work_tree = (os.environ.get(name) for name in ("GIT_DIR", "GIT_WORK_TREE"))
    top, here = Path(work_tree or ".").resolve(), path.resolve()
    named = Git(top, git_dir=Path(git_dir).resolve()) if git_dir and here.is_relative_to(top) else None
    try:
        found = Git(path).lines(*asked)
    except GitError:
        if not (named and named.git_dir):
            raise
        # Without GIT_WORK_TREE, git goes by core.worktree or else takes the current folder.
        found = named.lines(*asked) if work_tree else Git(top).lines(f"--git-dir={named.git_dir}", *asked)
    else:
        if named and work_tree and top.is_relative_to(Path(found[0]).resolve()):
            with suppress(GitError):
                found = named.lines(*asked)
    checkout, common, own = (Path(each).resolve() for each in found)
    _UNLINKED.pop(checkout, None)
    # A run's worktree always has its link, though that may name a throwaway folder.
    if git_dir_of(checkout).resolve() != own:
        _UNLINKED[checkout] = own
    return checkout, common


def tie(checkout: Path, git_dir: Path) -> None:
    """For a checkout that is known from a run, and may have no `.git`."""
    if not (checkout / ".git").exists():
        _UNLINKED.setdefault(checkout, git_dir)


def git_dir_of(checkout: Path) -> Path:
    """Starts no process. A bare repository is its own git folder."""
    own = checkout / ".git"
    return _UNLINKED.get(checkout) or named_by(checkout) or (own if own.is_dir() else checkout)


def named_by(checkout: Path) -> Path | None:
    """The git folder that a `.git` file names. A crash can leave that file empty."""
    link = checkout / ".git"
    named = link.read_bytes().removeprefix(b"gitdir: ").strip(b"\r\n\0") if link.is_file() else None
    return checkout / os.fsdecode(named) if named else None


def link_to(git_dir: Path) -> bytes:
    """The content of a `.git` file."""
    return os.fsencode(f"gitdir: {git_dir}\n")


def common_dir_of(git_dir: Path) -> Path:
    link = git_dir / "commondir"
    return git_dir / os.fsdecode(link.read_bytes()).rstrip("\r\n") if link.is_file() else git_dir


def _rows(listing: list[str]) -> Iterator[tuple[str, list[str]]]:
    for row in listing:
        header, _, path = row.partition("\t")
        yield path, header.split()


def _command(arguments: tuple[str, ...]) -> str:
    return next((word for word in arguments if not word.startswith("-")), "version")


@cache
def _version(_search_path: str | None) -> str:
    return Git(Path("/")).text("version").removeprefix("git version ")
