"""What a run costs when its phases do nothing.

The figure is the wall time of the whole `foundry run` process, with its output piped, in a repository of
one file. Each phase is `run = "true"`. Memory is the peak resident size of the largest process, so the
keepers are not added to it. The shell script makes a worktree, runs each command and `git status` after
it, and removes the worktree. It keeps no log or checkpoints, and supervises nothing.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks.measure import interleave, medians, require
from benchmarks.report import Row, times
from benchmarks.sandbox import Sandbox, no_ops

SHELL = """
git worktree add --quiet -b plain "$HOME/plain"
(
    cd "$HOME/plain"
    for phase in $(seq 20); do
        sh -c true
        git status --porcelain
        echo passed
    done
)
git worktree remove "$HOME/plain"
git branch --quiet -D plain
"""


def one_phase(box: Sandbox, rounds: int) -> Iterator[Row]:
    box.pipeline("one", *no_ops(1))
    runs, imports = interleave(rounds, lambda: box.run("one"), box.imports)
    seconds, baseline = (median(each.seconds for each in side) for side in (runs, imports))
    yield times("`run`, 1 no-op phase", seconds, "imports", baseline, at_most=1.8)
    peak, floor = (median(each.peak_mb for each in side) for side in (runs, imports))
    figures = (f"{peak:.1f} MB", f"imports: {floor:.1f} MB", f"{peak / floor:.2f} x")
    yield Row("`run`, 1 no-op phase, peak memory", *figures, "at most 60 MB", peak <= 60)


def twenty_phases(box: Sandbox, rounds: int) -> Iterator[Row]:
    def plain() -> float:
        script = box.process("sh", "-ec", SHELL)
        require(script.stdout.count("passed") == 20, "the shell script skipped a phase")
        return script.seconds

    box.pipeline("twenty", *no_ops(20))
    run, imports, shell = medians(
        rounds, lambda: box.run("twenty", phases=20).seconds, lambda: box.imports().seconds, plain
    )
    yield times("`run`, 20 no-op phases", run, "imports", imports, at_most=3.0)
    yield times("`run`, 20 no-op phases", run, "shell script", shell)
