"""The git wrapper. It acts the same whatever the user's settings, and never runs a hook."""

import os
import signal
import subprocess
from collections.abc import Iterable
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
    "interpret-trailers",
}

_PREDICTABLE = options(
    f"core.hooksPath={os.devnull}",
    # That path does not stop hooks which are defined in the configuration.
    *(f"hook.{event}.enabled=false" for event in _EVENTS),
    "color.ui=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "diff.suppressBlankEmpty=false",
    "i18n.commitEncoding=UTF-8",
    "log.showSignature=false",
    "submodule.recurse=false",
)

_PLAIN_INDEX = options(
    "core.checkStat=default",
    "core.ignoreStat=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.trustctime=true",
    "core.untrackedCache=false",
)


class MergedTree(NamedTuple):
    """Some conflicts name no file, so only `clean` says that there are none."""

    tree: str
    clean: bool
    conflicts: list[str]


@dataclass(frozen=True)
class Git:
    """Git in one folder. With the run's lock in `pass_fds`, the run is live until its git is gone too.

    Without `plain_index`, the index is kept as the user set it up (sparse or split, for example).
    """

    folder: Path
    pass_fds: tuple[int, ...] = ()
    git_dir: Path | None = None
    index: Path | None = None
    settings: tuple[str, ...] = ()
    plain_index: bool = True
    spare: SpareObjects | None = None

    def inside(self, path: str) -> "Git":
        """Git for the submodule at `path`. It fails there rather than fall back on the parent."""
        return replace(self, folder=self.folder / path, git_dir=self.folder / path / ".git", index=None)

    def configured(self, *settings: str) -> "Git":
        return replace(self, settings=self.settings + settings)

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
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
        environment |= {"GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0"}
        if self.git_dir:
            environment |= {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.folder)}
        if self.index:
            environment["GIT_INDEX_FILE"] = str(self.index)
        index_settings = _PLAIN_INDEX if self.plain_index else ()
        settings = (*NO_DAEMONS, *_PREDICTABLE, *index_settings, *options(*self.settings))
        if _command(arguments) not in _HOOKLESS and _knows_hooks_only_by_name(environment.get("PATH")):
            # Unlike -c, this takes a name with "=" in it.
            environment["FOUNDRY_HOOK_ENABLED"] = "false"
            settings += tuple(f"--config-env={hook}.enabled=FOUNDRY_HOOK_ENABLED" for hook in self._hooks())
        argv = ("git", "-C", str(self.folder), *settings, *arguments)
        spare = self.spare if self.spare and (self.git_dir or self.folder) in self.spare.users else None
        environment |= spare.variables(_command(arguments)) if spare else {}
        try:
            done = cancellable.run(argv, stdin, environment, self.pass_fds)
        except cancellable.Stopped:
            reason = b"it was stopped while it waited, most likely for a filter or a signing program"
            return subprocess.CompletedProcess(argv, -signal.SIGTERM, b"", reason)
        except FileNotFoundError as error:
            raise UsageError("git was not found on PATH. Install git 2.38 or newer.") from error
        if spare and spare.writes(_command(arguments)):
            spare.restore()
        return done

    def _hooks(self) -> set[str]:
        done = self._spawn(("config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$"), b"")
        return {key.removesuffix(".event") for key in os.fsdecode(done.stdout).split("\0")[:-1]}

    def _failure(self, arguments: tuple[str, ...], done: subprocess.CompletedProcess[bytes]) -> GitError:
        words = (done.stderr or done.stdout).decode(errors="replace").strip() or f"status {done.returncode}"
        return GitError(f"git {_command(arguments)} failed in {printable(str(self.folder))}: {words}")


def _command(arguments: tuple[str, ...]) -> str:
    return next((word for word in arguments if not word.startswith("-")), "version")


@cache
def _knows_hooks_only_by_name(_search_path: str | None) -> bool:
    """Git 2.54 has hooks in the configuration, but cannot yet turn off those of a whole event."""
    return Git(Path("/")).text("version").startswith("git version 2.54.")


class StatusEntry(NamedTuple):
    """A tracked path that differs between HEAD, the index and the disk."""

    path: str
    states: str
    submodule: str
    head_mode: str
    index_mode: str
    disk_mode: str

    @property
    def differs_on_disk(self) -> bool:
        """For a submodule, only being on another commit counts."""
        return self.states[1] != "." and not (self.states[1] == "M" and self.submodule.startswith("S."))

    @property
    def has_edits_inside(self) -> bool:
        return self.submodule[2:] != ".."


@dataclass
class Status:
    """`head` is None on an unborn branch. An untracked folder is always a nested repository."""

    head: str | None = None
    branch: str = ""
    tracked: list[StatusEntry] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


def read_status(git: Git, *, refresh_index: bool = True) -> Status:
    """One `git status`, parsed. Paths are relative to the top folder, and a folder's ends in a slash."""
    status = Status()
    for record in git.fields(
        *(() if refresh_index else ("--no-optional-locks",)),
        *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
        *("--untracked-files=all", "--ignored=matching", "--ignore-submodules=none"),
    ):
        tag, rest = record[0], record[2:]
        if tag == "?":
            status.untracked.append(rest)
        elif tag == "!":
            status.ignored.append(rest)
        elif tag in "1u":
            words = rest.split(" ", 7 if tag == "1" else 9)
            status.tracked.append(StatusEntry(words[-1], *words[:5]))
        elif rest.startswith("branch.oid ") and not rest.endswith("(initial)"):
            status.head = rest.removeprefix("branch.oid ")
        elif rest.startswith("branch.head "):
            status.branch = rest.removeprefix("branch.head ")
    return status
