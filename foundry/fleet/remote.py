"""The git remote that requests and results travel through.

Each task has one ref. It starts at the commit that holds its batch's requests, and a worker replaces that
with a result only if it is still there. So however often a task is tried, it has one result.
"""

import os
import signal
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

from foundry import FoundryError, UsageError

REQUESTS, RESULT, ERROR = "requests.json", "run.jsonl", "error.txt"
_PATIENCE_S = 600
_NO_UPKEEP = ("-c", "maintenance.auto=false", "-c", "gc.auto=0")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
_PUSH = ("push", "--quiet", "--atomic", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")


class RemoteError(FoundryError):
    """The remote cannot be reached, or has refused."""


class Refused(RemoteError):
    """The remote is there, and its rules forbid the push. Waiting would not help."""


def ref_of(batch: str, number: int | str) -> str:
    return f"refs/foundry/{batch}/{number}"


class Clone:
    """Its git moves no local ref, so any number of tasks may use it at once."""

    def __init__(self, checkout: Path, *, may_prompt: bool = True) -> None:
        self._checkout, self._has_user = checkout, may_prompt
        self._env = os.environ | ({} if may_prompt else {"GIT_TERMINAL_PROMPT": "0"})

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        argv = ("git", "-C", str(self._checkout), *_NO_UPKEEP, *arguments)
        try:
            done = subprocess.run(argv, input=stdin, capture_output=True, env=self._env, timeout=_PATIENCE_S)
        except subprocess.TimeoutExpired:
            raise RemoteError(f"git {arguments[0]} did not end in {_PATIENCE_S} s.") from None
        if done.returncode == -signal.SIGINT and self._has_user:
            raise KeyboardInterrupt
        if done.returncode:
            raise RemoteError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def text(self, *arguments: str, stdin: str = "") -> str:
        return os.fsdecode(self.git(*arguments, stdin=os.fsencode(stdin))).strip()

    def remotes(self) -> list[str]:
        return self.text("remote").split()

    def task_queue(self) -> str:
        """Every clone has the same first commit, whatever it calls its remotes."""
        if self.text("rev-parse", "--is-shallow-repository") == "true":
            raise UsageError(
                "A shallow clone lacks the first commit, by which machines know their repository. "
                "Run `git fetch --unshallow`, or set the same `queue` under [fleet] on every machine."
            )
        return f"foundry-{self.text('rev-list', '--max-parents=0', '--first-parent', 'HEAD', '--')[:12]}"

    def write(self, name: str, content: bytes, parent: str) -> str:
        """A commit that holds this one file."""
        blob = self.git("hash-object", "-w", "--stdin", stdin=content).decode().strip()
        tree = self.text("mktree", stdin=f"100644 blob {blob}\t{name}\n")
        return self.text("commit-tree", "--no-gpg-sign", "-p", parent, "-m", f"Foundry: {name}", tree)

    def read(self, commit: str) -> tuple[str, bytes]:
        name = self.text("ls-tree", "--name-only", commit).partition("\n")[0]
        return name, self.git("cat-file", "blob", f"{commit}:{name}")


class Remote:
    def __init__(self, clone: Clone, name: str) -> None:
        self.clone, self.name = clone, name

    def refs(self, *patterns: str) -> dict[str, str]:
        """The commit of each."""
        rows = (line.split("\t") for line in self._ask("ls-remote", "--", self.name, *patterns).splitlines())
        return {ref: commit for commit, ref in rows}

    def fetch(self, refs: Collection[str]) -> None:
        if refs:
            self._ask(*_FETCH, "--", self.name, *refs)

    def swap(self, expected: Mapping[str, str], commit: str) -> None:
        """Moves all these refs from the commits that they are `expected` at, or none. "" is for no ref."""
        leases = (f"--force-with-lease={ref}:{old}" for ref, old in expected.items())
        try:
            if expected:
                self._ask(*_PUSH, *leases, "--", self.name, *(f"{commit}:{ref}" for ref in expected))
        except RemoteError as error:
            # A remote also rejects the loser of a race.
            if "[remote rejected]" in str(error) and self.refs(*expected) == expected:
                raise Refused(str(error)) from None
            raise

    def require_access(self) -> None:
        """Git signs in to push, even when it only pretends to."""
        self._ask(*_PUSH, "--dry-run", "--", self.name, f":{ref_of('batch', 0)}")

    def has(self, commit: str) -> bool:
        """Whether one of its branches or tags leads to it."""
        tips = {ref: tip for ref, tip in self.refs("refs/heads/*", "refs/tags/*").items() if "^" not in ref}

        def is_reached() -> bool:
            others = "".join(f"^{tip}\n" for tip in tips.values())
            return not self.clone.text("rev-list", "-n1", "--ignore-missing", commit, "--stdin", stdin=others)

        if not is_reached():
            self.fetch(tips)
        return is_reached()

    def _ask(self, *arguments: str) -> str:
        try:
            return self.clone.text(*arguments)
        except RemoteError as error:
            raise RemoteError(f"Cannot use the remote {self.name}. {error}") from None
