"""Ten times the work, in at most twelve times the time.

Start-up would hide a cost that grows too fast, so it is left out. For phases, tool calls and output, the
figure is the span between the first and last such event of a real `foundry run`, by the log's clock. That
includes the scripted agent's or the command's own time. For events, it is the time to read a stored run and
fold it into both the summary and the rules' state. Memory is the whole process's peak, and counts as flat
within 10%. The larger output stays below the size at which Foundry stops keeping all of it.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measure import interleave, medians, require, timed
from benchmarks.report import Row, times
from benchmarks.sandbox import Sandbox, no_ops
from foundry.events.phase import CommandFinished, PhaseFinished, PhaseStarted
from foundry.events.session import ToolFinished, ToolStarted
from foundry.rules.machines import replay

LIMIT = 12
LINE = "tests/test_sample.py::test_that_something_works PASSED"


def events(box: Sandbox, rounds: int) -> Iterator[Row]:
    history = box.history

    def read(run: str) -> float:
        seconds, (summary, state) = timed(lambda: (history.summary(run), replay(history.events(run)).run))
        require(summary.status == "accepted" and state.finish, "the replay did not reach the run's finish")
        return seconds

    runs = box.run_tool_calls(2000), box.run_tool_calls(200)
    many, few = (f"{len(history.events(run)):,} events" for run in runs)
    large, small = medians(rounds, *(partial(read, run) for run in runs))
    yield times(f"Replay of {many}", large, few, small, LIMIT)


def phases(box: Sandbox, rounds: int) -> Iterator[Row]:
    def sample(count: int) -> float:
        box.pipeline("many", *no_ops(count))
        box.run("many", phases=count)
        return _span(box, PhaseStarted, PhaseFinished, count)

    large, small = medians(rounds, partial(sample, 200), partial(sample, 20))
    yield times("200 phases", large, "20 phases", small, LIMIT)


def group(box: Sandbox, rounds: int) -> Iterator[Row]:
    """From the start of the first member to the finish of the last, their clean checkouts included."""
    box.write(".foundry/config.toml", '[commands]\nwait = "sleep 2"\n')

    def sample(count: int) -> float:
        box.pipeline("checks", *(f'name = "c{n}"\ncommand = "wait"\ngroup = "all"' for n in range(count)))
        box.run("checks", phases=count)
        return _span(box, PhaseStarted, PhaseFinished, count)

    four, one = medians(rounds, partial(sample, 4), partial(sample, 1))
    row = times("A group of four checks of 2 s each", four, "one check", one)
    yield row._replace(target="under 2.5 s", met=four < 2.5)


def tool_calls(box: Sandbox, rounds: int) -> Iterator[Row]:
    def sample(count: int) -> float:
        box.run_tool_calls(count)
        return _span(box, ToolStarted, ToolFinished, count)

    large, small = medians(rounds, partial(sample, 2000), partial(sample, 200))
    yield times("2,000 tool calls", large, "200 tool calls", small, LIMIT)


def output(box: Sandbox, rounds: int) -> Iterator[Row]:
    def sample(size: int) -> tuple[float, float]:
        box.pipeline("loud", f'name = "loud"\nrun = "yes {LINE} | head -c {size}"')
        process = box.run("loud")
        (finished,) = (r.event for r in box.history.events("last") if isinstance(r.event, CommandFinished))
        kept = Path(finished.output)
        require(kept.stat().st_size >= size, f"{kept.stat().st_size} of {size} bytes of output were kept")
        kept.unlink()
        return _span(box, PhaseStarted, PhaseFinished, 1), process.peak_mb

    sides = interleave(rounds, partial(sample, 90_000_000), partial(sample, 9_000_000))
    (large, peak), (small, floor) = (map(median, zip(*side, strict=True)) for side in sides)
    yield times("90 MB of output", large, "9 MB", small, LIMIT)
    figures = (f"{peak:.1f} MB", f"9 MB of output: {floor:.1f} MB", f"{peak / floor:.2f} x")
    yield Row("90 MB of output, peak memory", *figures, "at most 1.1 x", peak / floor <= 1.1)


def _span(box: Sandbox, opening: type, closing: type, count: int) -> float:
    records = box.history.events("last")
    starts, ends = ([r.at for r in records if isinstance(r.event, kind)] for kind in (opening, closing))
    require(len(starts) == len(ends) == count, f"the run has {len(ends)} of {count} {closing.__name__}")
    return (ends[-1] - starts[0]) / 1000
