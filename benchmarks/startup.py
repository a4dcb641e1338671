"""What a run costs when its phases do nothing.

The figure is the wall time of the whole `foundry run` process, with its output piped, in a repository of
one file. Each phase is `run = "true"`. Memory is the peak resident size of the largest process, so the
keepers are not added to it. The shell script makes a worktree, runs each command and `git status` after
it, and removes the worktree. It keeps no log or checkpoints, and supervises nothing.

The sandbox's cost is the difference from the same run with `sandbox = "off"`. That for a phase is what
100 more phases add to the difference, over 100.
"""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.measure import interleave, medians, require
from benchmarks.report import Row, duration, times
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
    yield times("`run`, 1 no-op phase", seconds, "imports", baseline, at_most=1.7)
    peak, floor = (median(each.peak_mb for each in side) for side in (runs, imports))
    figures = (f"{peak:.1f} MB", f"imports: {floor:.1f} MB", f"{peak / floor:.2f} x")
    yield Row("`run`, 1 no-op phase, peak memory", *figures, "at most 50 MB", peak <= 50)


def twenty_phases(box: Sandbox, rounds: int) -> Iterator[Row]:
    def plain() -> float:
        script = box.process("sh", "-ec", SHELL)
        require(script.stdout.count("passed") == 20, "the shell script skipped a phase")
        return script.seconds

    box.pipeline("twenty", *no_ops(20))
    run, imports, shell = medians(
        rounds, lambda: box.run("twenty", phases=20).seconds, lambda: box.imports().seconds, plain
    )
    yield times("`run`, 20 no-op phases", run, "imports", imports, at_most=2.5)
    yield times("`run`, 20 no-op phases", run, "shell script", shell)


def sandbox_cost(box: Sandbox, rounds: int) -> Iterator[Row]:
    def run(mode: str, phases: int) -> float:
        box.write(".foundry/config.toml", f'sandbox = "{mode}"\n')
        return box.run(f"of-{phases}", phases=phases).seconds

    for phases in (1, 101):
        box.pipeline(f"of-{phases}", *no_ops(phases))
    # The difference between two short runs is small beside their noise.
    one, one_off = medians(5 * rounds, partial(run, "require", 1), partial(run, "off", 1))
    many, many_off = medians(rounds, partial(run, "require", 101), partial(run, "off", 101))
    for what, added, without, limit_ms in (
        ("a run", one - one_off, one_off, 15),
        ("a phase", (many - many_off - one + one_off) / 100, (many_off - one_off) / 100, 3),
    ):
        figures = (f"{added * 1000:.1f} ms", f"without: {duration(without)}", f"{1 + added / without:.2f} x")
        yield Row(
            f"What the sandbox adds to {what}", *figures, f"at most {limit_ms} ms", added * 1000 <= limit_ms
        )
