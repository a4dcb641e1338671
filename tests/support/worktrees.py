"""A run's worktree, with a shell standing in for the agent."""

import subprocess

from msgspec.structs import replace

from foundry.events.spec import Settings
from foundry.rules.boundary import Boundary
from foundry.workspace.repository import Repository
from foundry.workspace.worktree import Worktree
from tests.support.repos import GitRepo

ANYWHERE = Boundary(None)
READ_ONLY = Boundary(())


class Bench(GitRepo):
    def __init__(self, repo, run_id="run_1", start=None, **settings):
        repository = Repository.discover(repo.path)
        self.place = repository.place(run_id, None, "~/worktrees", f"foundry/{run_id}")
        self._arguments = (self.place, Settings(**settings), repository.store, run_id)
        super().__init__(self.worktree.path)
        self.start = self.worktree.create(start)

    @property
    def worktree(self):
        """A new object each time, as after a crash, so that nothing depends on what was in memory."""
        return Worktree(*self._arguments)

    def move_base(self, base):
        self.place = replace(self.place, base=base)
        self._arguments = (self.place, *self._arguments[1:])

    def sh(self, script):
        subprocess.run(["sh", "-ec", script], cwd=self.path, check=True)

    def turn(self, script, boundary=ANYWHERE, written=()):
        before = self.worktree.begin_turn(boundary)
        self.worktree.scratch_git.lend()
        self.sh(script)
        return self.worktree.end_turn(boundary, before, tuple(str(self.path / name) for name in written))

    def commit_work(self, message="Work"):
        before = self.worktree.snapshot()
        done = subprocess.run(self.worktree.prepare_commit(before, message))
        return self.worktree.settle_commit(before, done.returncode == 0)

    def files(self, tree):
        return self.git("ls-tree", "-r", "-z", "--name-only", tree).split("\0")[:-1]

    def blob(self, name):
        return self.git("hash-object", name)

    def reachable(self):
        return self.git("rev-list", "--objects", "--all", "--reflog", "--indexed-objects")

    def stored(self):
        return self.git("cat-file", "--batch-all-objects", "--batch-check")


def kinds(changes):
    return {change.path: change.kind for change in changes}
