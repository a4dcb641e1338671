"""A checkpoint and boundary check in a repository of 50,000 files.

The files are small, in 500 folders. Each sample edits one of them in a real worktree, under a boundary that
allows it. The first row is `Worktree.end_turn` alone, which finds the edit, checks it and keeps the new
tree. The second is all the git work around one turn: that, the checkpoint before the turn, and lending the
agent its git folder. Without the sandbox, the host also looks at the user's checkout beside each checkpoint.
The baseline is a `git status` process in the same worktree, after such an edit.
"""

import itertools
import subprocess
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.measure import medians, require, timed
from benchmarks.report import Row, times
from benchmarks.sandbox import REQUEST, Sandbox, no_ops
from foundry import Foundry
from foundry.events.values import Checkpoint
from foundry.rules.boundary import Boundary
from foundry.system.overlap import both
from foundry.workspace.git import Git
from foundry.workspace.user_checkout import changed_since, fingerprint
from foundry.workspace.worktree import Worktree

FILES = 50_000
EDITED = "src/0/0.txt"


def large_repository(box: Sandbox, rounds: int) -> Iterator[Row]:
    worktree, boundary = _worktree(box)
    edits = itertools.count()

    def edit() -> None:
        (worktree.path / EDITED).write_text(f"edit {next(edits)}\n")

    git = Git(box.repo)

    def end_turn(before: Checkpoint) -> None:
        writes = worktree.end_turn(boundary, before)
        require([change.path for change in writes.changed] == [EDITED], f"the check found {writes.changed}")

    def begin() -> Checkpoint:
        before = worktree.begin_turn(boundary)
        worktree.scratch_git.lend()
        return before

    def check() -> float:
        before = worktree.begin_turn(boundary)
        edit()
        return timed(lambda: end_turn(before))[0]

    def turn() -> float:
        opening, before = timed(begin)
        edit()
        return opening + timed(lambda: end_turn(before))[0]

    def unconfined_turn() -> float:
        opening, (before, checkout) = timed(lambda: both(begin, partial(fingerprint, git)))
        edit()
        closing, _ = timed(lambda: both(partial(end_turn, before), partial(changed_since, git, checkout)))
        return opening + closing

    def status() -> float:
        edit()
        process = box.process("git", "status", "--porcelain", cwd=worktree.path)
        require(EDITED in process.stdout, "git status did not see the edit")
        return process.seconds

    alone, whole, unconfined, baseline = medians(rounds, check, turn, unconfined_turn, status)
    yield times("Checkpoint and boundary check, 50,000 files", alone, "`git status`", baseline, at_most=3)
    yield times("All git work around one turn, 50,000 files", whole, "`git status`", baseline, at_most=3)
    yield times("The same without the sandbox", unconfined, "`git status`", baseline)


def _worktree(box: Sandbox) -> tuple[Worktree, Boundary]:
    commit = "commit refs/heads/main\ncommitter Bench <bench@example.invalid> 0 +0000\ndata 0\nfrom main^0\n"
    files = (f"M 644 inline src/{n // 100}/{n}.txt\ndata <<END\nfile {n}\nEND\n" for n in range(FILES))
    stream = commit + "".join(files)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=box.repo, input=stream, text=True, check=True)
    box.process("git", "reset", "--hard")
    box.pipeline("one", *no_ops(1))
    foundry = Foundry(box.repo)
    spec, store = foundry.prepare(REQUEST, pipeline="one").spec, foundry.repository.store
    store.open_log().close()
    worktree = Worktree(spec.place, spec.plan.settings, store, spec.id)
    worktree.create()
    # Git rereads every file that is as new as the index, until the index is written in a later second.
    time.sleep(1.1)
    box.process("git", "status")
    return worktree, Boundary(("src/",), spec.plan.settings.protected)
