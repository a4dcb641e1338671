"""Taking a moved base into the worktree is safe to repeat, wherever a crash cut it."""

import contextlib
import itertools

import pytest

from foundry.events.spec import Base
from foundry.workspace.git import Git
from tests.support.worktrees import Bench

LINES = "".join(f"{number}\n" for number in range(9))


class Crash(BaseException):
    pass


@contextlib.contextmanager
def crash_after(monkeypatch, commands):
    spawn, count = Git._spawn, itertools.count(1)

    def spawn_then_crash(*arguments):
        done = spawn(*arguments)
        if next(count) == commands:
            raise Crash
        return done

    with monkeypatch.context() as patch:
        patch.setattr(Git, "_spawn", spawn_then_crash)
        yield


def state_of(bench, taken_in):
    checkpoint, conflicts = taken_in
    assert checkpoint == bench.worktree.snapshot() and checkpoint.head == bench.git("rev-parse", "HEAD")
    return {
        "conflicts": conflicts,
        "content": (checkpoint.tree, checkpoint.stat),
        "commit": bench.git("log", "-1", "--format=%T %P %s", bench.place.branch),
        "status": bench.git("status", "--porcelain"),
    }


@pytest.mark.slow
@pytest.mark.parametrize("edits", ["", "echo mine > by_hand; echo more >> apart"], ids=["clean", "edited"])
def test_a_crash_after_any_git_command_changes_nothing(repo, monkeypatch, edits):
    start = repo.commit({"NEWS": "News\n", "apart": LINES, "gone": "old\n", "disputed": "old\n"})
    work = repo.commit({"NEWS": "ours\n", "apart": f"{LINES}ours\n", "disputed": "ours\n", "ours": "ours\n"})
    repo.git("reset", "-q", "--hard", start)
    repo.git("rm", "-q", "gone", "disputed")
    moved = repo.commit({"NEWS": "theirs\n", "apart": f"theirs\n{LINES}", "new/file": "theirs\n"})

    def committed_run(number):
        repo.git("reset", "-q", "--hard", start)
        bench = Bench(repo, f"run_{number}")
        bench.git("merge", "-q", "--ff-only", work)
        bench.sh(edits)
        bench.move_base(Base("main", moved, "main", joins=work))
        return bench, bench.worktree.create()

    whole, _ = committed_run(0)
    expected = state_of(whole, whole.worktree.take_in_base("Merge"))
    assert expected["conflicts"] == ["NEWS", "disputed"] and expected["commit"].endswith(
        f"{work} {moved} Merge"
    )
    assert whole.read("NEWS").count("<<<<<<<") == 1 and whole.git("show", "HEAD:NEWS") == "theirs"
    assert whole.read("apart") == f"theirs\n{LINES}ours\n" + "more\n" * bool(edits)

    for commands in itertools.count(1):
        bench, recorded = committed_run(commands)
        with contextlib.suppress(Crash), crash_after(monkeypatch, commands):
            bench.worktree.take_in_base("Merge")
            break
        bench.worktree.create(recorded)

        assert state_of(bench, bench.worktree.take_in_base("Merge")) == expected, commands
    assert commands > 10
